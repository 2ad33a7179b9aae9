"""The members without prototypes: validated on the kernels' folds, and fitted to all rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.losses import LOSSES
from rbfit.members.column_member import ColumnMember, Job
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
    rival, tuned = min(loss(kernel.validated) for kernel in kernels) / constant, []
    for member in plan.lineup.column_members:
        progress(f"Trying {member}")
        found = member.validate(trials, job_of(plan), rival)
        progress.ended(f"try {member}")
        if found is None:
            progress("  It would not help")
            continue
        parts = zip(folds, found[1], strict=True)
        scores = np.vstack([fold.problem.target.transformed(own) for fold, own in parts])
        validated = OutOfFold(judged, scores)
        progress(
            f"  validation loss {loss(validated) / constant / (rival or 1):.3f} of the kernels'"
        )
        n_rows = min(plan.tuning_rows, max(len(fold.problem.rows) for fold in folds))
        tuned.append(TunedColumnMember(found[0], validated, n_rows))
    return tuned
