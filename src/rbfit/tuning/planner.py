"""The user's settings to a plan. This is the only place where "auto" is resolved."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.kernels import KERNELS, Kernel, Radial
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm
from rbfit.model.trend import TRENDS
from rbfit.tables.codings import MOST_LEVELS, Unused
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import SCALINGS, softened, standard
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tuning import options, sizing
from rbfit.tuning.plan import Plan
from rbfit.tuning.recipes import Recipe
from rbfit.tuning.searches import SEARCHES, learned, local
from rbfit.tuning.splits import Folds
from rbfit.tuning.tasks import Classification, Regression, Task

FEWEST_ROWS_TO_LEARN_WIDTHS = 20
# With fewer rows, bends, a full metric and a leave-one-out criterion all fit the noise.
MANY_ROWS = 1500
MOST_COLUMNS_TO_MIX = 200
VALIDATION_ROWS = 1000
SKEW_THAT_SUGGESTS_LOG = 1.0


def make_plan(
    settings: Mapping[str, Any],
    rows: Rows,
    unused: dict[int, Unused],
    labels: Array | None,
    grouped: bool,
) -> Plan:
    """`settings` are an estimator's parameters."""

    def chosen(name: str, choices: Iterable[str]) -> str | None:
        value = options.choice(name, settings[name], ["auto", *choices])
        return None if value == "auto" else value

    sigmas = options.candidates("sigma", settings["sigma"])
    alphas = options.candidates("alpha", settings["alpha"])
    kernel: Kernel | None = settings["kernel"]
    if not isinstance(kernel, Radial):
        kernel = KERNELS.get(chosen("kernel", KERNELS) or "")
    penalty = _penalty(chosen("penalty", ["kernel", "l2"]), kernel)
    precision = chosen("precision", ["single", "double"])
    if isinstance(kernel, Radial):
        if precision == "single":
            raise InputError("precision='single' needs a built-in kernel, not a Radial.")
        precision = "double"

    resources = plan_resources(settings)
    size = sizing.size(settings["prototypes"], len(rows), penalty, resources.memory)
    widths = _widths(
        chosen("widths", ["shared", "per_column", "full"]), kernel, settings, len(rows)
    )
    # A count of prototypes is a total, and one σ cannot suit kernels with different distances.
    blends = kernel is None and size.every_row and not sigmas
    blends &= options.is_word(settings["prototypes"], "auto") or options.is_word(
        settings["prototypes"], "all"
    )
    recipes = _recipes(kernel, blends, widths, chosen("scale", SCALINGS), rows, labels is not None)
    learns = widths != "shared"

    name = chosen("search", SEARCHES)
    left_to_us = not (name or sigmas or alphas or grouped) and options.is_word(
        settings["cv"], "auto"
    )
    trusts_learning = learns and left_to_us and size.every_row and penalty == "kernel"
    task: Task
    if labels is None:
        task, rival_task = _regression(settings["target_transform"], rows, may_vary=not sigmas)
    else:
        task, rival_task = Classification(labels, chosen("loss", ["squared"]) is None), None
    return Plan(
        task=task,
        rival_task=rival_task,
        unused=unused,
        recipes=recipes,
        trend=chosen("trend", TRENDS) or "constant",
        penalty=penalty,
        n_prototypes=size.n_prototypes,
        own_prototypes=size.own_prototypes,
        sigmas=sigmas,
        alphas=alphas,
        search=SEARCHES[name] if name else learned.search if trusts_learning else local.search,
        cv=_cv(settings["cv"], grouped, learns, len(rows)),
        tuning_rows=len(rows) if trusts_learning else size.tuning_rows,
        dense_rows=size.dense_rows,
        cell_rows=size.cell_rows,
        precision=precision,
        resources=resources,
        seed=options.seed(settings["random_state"]),
    )


def cheapest(plan: Plan) -> Plan:
    """The quickest fit that still has the user's kernel, penalty and values."""
    first = plan.recipes[0]
    search = local.search if plan.search is learned.search else plan.search
    return replace(
        plan, recipes=(Recipe(first.kernel, first.scaling),), search=search, rival_task=None
    )


def trial(plan: Plan, grouped: bool) -> Plan:
    """A quick fit on a sample, to compare transforms of the target by. It flatters them alike."""
    recipe = replace(
        plan.recipes[-1],
        bend_freedom=0.0,
        mixing_freedom=0.0,
        criteria=("likelihood", "likelihood"),
        two_scales=False,
    )
    return replace(plan, recipes=(recipe,), cv=_cv("auto", grouped, learns=False, n_rows=0))


def plan_resources(settings: Mapping[str, Any]) -> Resources:
    return Resources(options.threads(settings["n_jobs"]), options.memory(settings["memory_budget"]))


def _penalty(penalty: str | None, kernel: Kernel | None) -> str:
    definite = kernel is None or kernel.positive_definite
    if penalty == "kernel" and not definite:
        raise InputError(
            "penalty='kernel' needs a positive definite kernel. Use penalty='l2', or "
            "Radial(..., positive_definite=True) if yours is."
        )
    return penalty or ("kernel" if definite else "l2")


def _widths(
    widths: str | None, kernel: Kernel | None, settings: Mapping[str, Any], n_rows: int
) -> str:
    obstacle = None
    if isinstance(kernel, Radial):
        obstacle = "needs the gradient of a built-in kernel, and a Radial has none"
    elif options.is_word(settings["cv"], "loo"):
        obstacle = "learns from every row, so cv='loo' would flatter it. Use folds"
    if obstacle and widths not in (None, "shared"):
        raise InputError(f"widths={widths!r} {obstacle}.")
    learnable = n_rows >= FEWEST_ROWS_TO_LEARN_WIDTHS and options.is_word(settings["sigma"], "auto")
    return widths or ("auto" if learnable and not obstacle else "shared")


def _recipes(
    kernel: Kernel | None,
    blends: bool,
    widths: str,
    scale: str | None,
    rows: Rows,
    classifies: bool,
) -> tuple[Recipe, ...]:
    many = len(rows) >= MANY_ROWS
    criterion = ("log_loss" if classifies else "squared_error") if many else "likelihood"
    n_columns = rows.table.n_columns + sum(
        min(MOST_LEVELS, len(levels)) for levels in rows.table.levels.values()
    )
    mixes = widths == "full" or (
        widths == "auto" and kernel is None and many and n_columns <= MOST_COLUMNS_TO_MIX
    )
    mixing = (0.5 if many else 0.25) * mixes
    if kernel is not None:
        recipes = [Recipe(kernel, standard, 0.5, 0.0, mixing, (criterion, criterion))]
    else:
        smooth = Recipe(
            KERNELS["matern32"],
            softened(0.5),
            width_freedom=0.5 if many else 0.25,
            bend_freedom=0.3 * many,
            mixing_freedom=mixing,
            criteria=(criterion, criterion),
        )
        # Its L1 distance makes it a product over the columns, and its broad part all but a sum.
        rough = Recipe(
            KERNELS["laplace"],
            softened(0.7),
            width_freedom=0.5,
            bend_freedom=0.5 * many,
            criteria=("likelihood", criterion),
            two_scales=True,
        )
        recipes = [smooth, rough] if blends else [smooth]
    if scale is not None:
        recipes = [replace(r, scaling=SCALINGS[scale], bend_freedom=0.0) for r in recipes]
    if widths == "shared":
        recipes = [Recipe(r.kernel, r.scaling) for r in recipes]
    return tuple(recipes)


def _regression(transform: Any, rows: Rows, may_vary: bool) -> tuple[Task, Task | None]:
    if isinstance(transform, ExpTarget):
        return Regression(Exponential.learn(rows.y, float(transform.tau)), standardizes=True), None
    options.choice("target_transform", transform, ["auto", "standard", "log", "none"])
    if transform == "log":
        return Regression(Logarithm.learn(rows.y), standardizes=True), None
    rival = None
    if (
        transform == "auto"
        and may_vary
        and rows.y.min() > 0
        and len(rows) >= FEWEST_ROWS_TO_LEARN_WIDTHS
    ):
        mean, deviation = mean_and_deviation(rows.y, rows.weight)
        cubes = ((rows.y - mean) / np.where(deviation > 0, deviation, 1)) ** 3
        if np.average(cubes, axis=0, weights=rows.weight).min() > SKEW_THAT_SUGGESTS_LOG:
            rival = Regression(Logarithm.learn(rows.y), standardizes=True)
    return Regression(Identity(), standardizes=transform != "none"), rival


def _cv(cv: Any, grouped: bool, learns: bool, n_rows: int) -> Any:
    if options.is_word(cv, "auto"):
        if grouped or not learns:
            return Folds(5, used=5) if grouped else "loo"
        count = 5 if n_rows < 15 * VALIDATION_ROWS else 10
        return Folds(count, used=ceil(VALIDATION_ROWS * count / n_rows))
    if options.is_word(cv, "loo"):
        if grouped:
            raise InputError(
                "cv='loo' would validate a row on the rest of its group. With groups, use "
                "cv='auto', a count or a splitter such as LeaveOneGroupOut()."
            )
        return cv
    if options.is_count(cv) and cv >= 2:
        return Folds(cv, used=cv)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(
            f"cv must be 'auto', 'loo', a count from 2, a splitter or a list of splits, not {cv!r}."
        )
    return cv
