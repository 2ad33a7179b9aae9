"""Each member of a plan, with its kernel learned and its σ and λ validated."""

from collections.abc import Callable, Sequence
from functools import partial

from rbfit.compute.resources import Resources
from rbfit.planning.member import Member
from rbfit.planning.plan import Plan
from rbfit.planning.sizing import MOST_TUNING_ROWS
from rbfit.planning.splits import Split
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import constant_columns
from rbfit.training.column_members import TunedColumnMember, tune_column_members
from rbfit.training.problem import Problem
from rbfit.training.progress import Progress
from rbfit.training.tuner import TunedMember, Tuner
from rbfit.training.validation import Fold, Validation
from rbfit.widths.learned_kernel import LearnedKernel
from rbfit.widths.learning import BLOCK_ROWS

# A fold with this many of the rows learns widths as well as all of them would.
AMPLE_ROWS = 2000
AMPLE_SHARE = 0.75


def tune_members(
    rows: Rows,
    splits: list[Split] | None,
    plan: Plan,
    progress: Progress,
    suffice: Callable[[list[TunedMember]], bool] = lambda kernels: False,
) -> tuple[Problem, list[TunedMember], list[TunedColumnMember]]:
    """The problem on all rows, and each member ready to be solved on it.

    The column members are not tried if the kernels `suffice`."""
    learns = plan.learns_widths
    most = max(plan.tuning_rows, MOST_TUNING_ROWS * learns)
    parts = ((rows.observations(train), rows.observations(test)) for train, test in splits or ())
    folds = [
        Fold(Problem(train.sample(most, plan.seed), plan), test)
        for train, test in ([(rows, None)] if splits is None else parts)
    ]
    problems = [fold.problem for fold in folds]
    largest = max(problems, key=lambda problem: len(problem.rows))
    ample = len(largest.rows) >= max(AMPLE_ROWS, min(most, AMPLE_SHARE * len(rows)))
    if learns and ample and _shows_every_column(largest.rows, rows):
        whole, teacher = Problem(rows, plan, largest.encoder), problems.index(largest)
    else:
        whole, teacher = Problem(rows, plan), len(problems)
        problems.append(whole)

    method = "leave-one-out" if splits is None else f"{len(splits)} split(s)"

    def tune(number: int, say: Callable[[str], None]) -> TunedMember:
        member = plan.members[number]
        say(f"Trying {number + 1} of {len(plan.members)}: {member}, validated by {method}")
        kernels = _learn(problems, member, plan)
        validation = Validation(folds, kernels[: len(folds)], kernels[teacher])
        return Tuner(validation.thinned(plan.tuning_rows), plan, say).tune(member)

    stages = [f"try {member}" for member in plan.members]
    tuned = progress.each(tune, stages, plan.stream.cluster)
    return whole, tuned, [] if suffice(tuned) else tune_column_members(folds, tuned, plan, progress)


def _shows_every_column(sample: Rows, rows: Rows) -> bool:
    hidden = constant_columns(sample.table.values)
    return bool(constant_columns(rows.table.values[:, hidden]).all())


def _learn(problems: Sequence[Problem], member: Member, plan: Plan) -> list[LearnedKernel]:
    """Problems take a thread each. Large ones that would leave some idle share out their blocks."""
    resources, cluster = plan.resources, plan.stream.cluster
    if cluster is not None and member.priors:
        sent = (problem.detached(resources) for problem in problems[::-1])
        return cluster.map("learn", partial(_learned, member), sent, len(problems), resources)[::-1]
    if len(problems[0].rows) > 2 * BLOCK_ROWS and len(problems) % resources.threads:
        return [problem.learn(member, resources) for problem in problems]
    alone = resources.serial
    # The last, on all rows, takes the longest, so it starts first.
    return list(resources.map(lambda problem: problem.learn(member, alone), problems[::-1]))[::-1]


def _learned(member: Member, problem: Problem, resources: Resources) -> LearnedKernel:
    return problem.learn(member, resources)
