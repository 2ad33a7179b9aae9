"""The members without prototypes: validated on the kernels' folds, and fitted to all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.losses import LOSSES
from rbfit.members.column_member import ColumnMember, Job, Trial
from rbfit.model.column_terms import ColumnTerm
from rbfit.planning.plan import Plan
from rbfit.planning.tasks import Classification, OutOfFold
from rbfit.training import all_rows
from rbfit.training.problem import Problem
from rbfit.training.progress import Progress
from rbfit.training.tuner import TunedMember
from rbfit.training.validation import Fold

USUAL_FOLD = 0.8  # of the rows, to train on


@dataclass(frozen=True, eq=False)
class TunedColumnMember:
    member: ColumnMember
    validated: OutOfFold
    n_rows: int  # that it and the kernels were fitted to, to be validated

    def discount(self, n_rows: float) -> float:
        """Kernels gain more from rows than such a member does, which a sample cannot show."""
        return float(min(1, self.n_rows / (USUAL_FOLD * n_rows)) ** 0.5)

    def solve(self, problem: Problem, share: float, scale: float) -> ColumnTerm:
        everything = all_rows.all_rows(problem, final=True)
        term = self.member.fit(problem.encoded, everything, job_of(problem.plan))
        return term.weighed(share, scale)

    def __str__(self) -> str:
        return str(self.member)


def job_of(plan: Plan) -> Job:
    loss = LOSSES["logistic"] if isinstance(plan.task, Classification) else plan.method.loss
    return Job(loss, plan.resources, plan.seed)


def tune_column_members(
    folds: Sequence[Fold], kernels: Sequence[TunedMember], plan: Plan, progress: Progress
) -> list[TunedColumnMember]:
    """Those that may earn a share beside these kernels."""
    if not plan.lineup.column_members or not np.ptp(folds[0].problem.rows.y, axis=0).any():
        return []
    trials, judged = [fold.trial() for fold in folds], kernels[0].validated.rows
    loss = plan.task.loss
    constant = loss(kernels[0].constant) or 1
    rival, members = min(loss(k.validated) for k in kernels) / constant, plan.lineup.column_members
    validate, cluster = partial(_validated, trials, job_of(plan), rival), plan.stream.cluster
    n_rows = min(plan.tuning_rows, max(len(fold.problem.rows) for fold in folds))

    def tune(number: int, say: Callable[[str], None]) -> TunedColumnMember | None:
        say(f"Trying {(member := members[number])}")
        if cluster is None:
            found = validate(member, plan.resources)
        else:
            (found,) = cluster.map("validate", validate, [member], 1, plan.resources)
        if found is None:
            say("  It would not help")
            return None
        parts = zip(folds, found[1], strict=True)
        scores = np.vstack([fold.problem.target.transformed(own) for fold, own in parts])
        validated = OutOfFold(judged, scores)
        say(f"  validation loss {loss(validated) / constant / (rival or 1):.3f} of the kernels'")
        return TunedColumnMember(found[0], validated, n_rows)

    tuned = progress.each(tune, [f"try {member}" for member in members], cluster)
    return [member for member in tuned if member is not None]


def _validated(
    trials: Sequence[Trial], job: Job, rival: float, member: ColumnMember, resources: Resources
) -> tuple[ColumnMember, list[Array]] | None:
    return member.validate(trials, replace(job, resources=resources), rival)
