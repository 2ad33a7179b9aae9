"""Each recipe of a plan, with its widths learned and its σ and λ validated."""

from collections.abc import Sequence

from rbfit.compute.resources import Resources
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import constant_columns
from rbfit.tuning.plan import Plan
from rbfit.tuning.planner.sizing import MOST_TUNING_ROWS
from rbfit.tuning.problem import Problem
from rbfit.tuning.progress import Progress
from rbfit.tuning.recipes import Recipe, Shape
from rbfit.tuning.splits import Split
from rbfit.tuning.tuner import Member, Tuner
from rbfit.tuning.validation import Fold, Validation
from rbfit.tuning.widths.learning import BLOCK_ROWS

# A fold with this many of the rows learns widths as well as all of them would.
AMPLE_ROWS = 2000
AMPLE_SHARE = 0.75


def develop(
    rows: Rows, splits: list[Split] | None, plan: Plan, progress: Progress
) -> tuple[Problem, list[Member]]:
    """The problem on all rows, and a member for each recipe."""
    learns = plan.recipes[0].learns
    most = max(plan.tuning_rows, MOST_TUNING_ROWS * learns)
    if splits is None:
        folds = [Fold(Problem(rows.sample(most, plan.seed), plan))]
    else:
        folds = [
            Fold(
                Problem(rows.observations(train).sample(most, plan.seed), plan),
                rows.observations(test),
            )
            for train, test in splits
        ]
    problems = [fold.problem for fold in folds]
    largest = max(problems, key=lambda problem: len(problem.rows))
    ample = len(largest.rows) >= max(AMPLE_ROWS, min(most, AMPLE_SHARE * len(rows)))
    if learns and ample and _shows_every_column(largest.rows, rows):
        whole, teacher = Problem(rows, plan, largest.encoder), problems.index(largest)
    else:
        whole, teacher = Problem(rows, plan), len(problems)
        problems.append(whole)

    members = []
    for number, recipe in enumerate(plan.recipes, start=1):
        method = "leave-one-out" if splits is None else f"{len(splits)} split(s)"
        progress(f"Trying {number} of {len(plan.recipes)}: {recipe}, validated by {method}")
        shapes = _shapes(problems, recipe, plan.resources)
        validation = Validation(folds, shapes[: len(folds)], shapes[teacher])
        members.append(Tuner(validation.thinned(plan.tuning_rows), plan, progress).tune(recipe))
    return whole, members


def _shows_every_column(sample: Rows, rows: Rows) -> bool:
    hidden = constant_columns(sample.table.values)
    return bool(constant_columns(rows.table.values[:, hidden]).all())


def _shapes(problems: Sequence[Problem], recipe: Recipe, resources: Resources) -> list[Shape]:
    """Small problems take a thread each. A large one shares its blocks among them."""
    if len(problems[0].rows) > 2 * BLOCK_ROWS:
        return [problem.shape(recipe, resources) for problem in problems]
    alone = resources.serial
    # The last, on all rows, takes the longest, so it starts first.
    return list(resources.map(lambda problem: problem.shape(recipe, alone), problems[::-1]))[::-1]
