"""The user's settings to a plan. This is the only place where "auto" is resolved."""

from dataclasses import replace
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.kernels import Monomials
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm
from rbfit.model.trend import TRENDS
from rbfit.prototypes import SELECTIONS
from rbfit.tables.codings import Unused
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import SCALINGS
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tuning import options, scoring
from rbfit.tuning.method import Method
from rbfit.tuning.plan import Plan
from rbfit.tuning.planner import choices, lineup, sizing
from rbfit.tuning.planner.choices import Settings, chosen, is_auto
from rbfit.tuning.recipes import Recipe
from rbfit.tuning.searches import SEARCHES, learned, local
from rbfit.tuning.splits import Folds
from rbfit.tuning.stream import IN_MEMORY, Stream
from rbfit.tuning.tasks import Classification, Regression, Task

VALIDATION_ROWS = {"learned": 1000, "searched": 2000}  # by how σ and λ are found
FEWEST_ROWS_TO_TRY_LOG = 20
SKEW_THAT_SUGGESTS_LOG = 1.0
PLACEHOLDER = (1.0,)  # the candidates for a σ or λ that the model does not have


def make_plan(
    settings: Settings,
    rows: Rows,
    unused: dict[int, Unused],
    labels: Array | None,
    most_levels: int,
    stream: Stream = IN_MEMORY,
) -> Plan:
    grouped = rows.group is not None
    sigmas = options.candidates("sigma", settings["sigma"])
    alphas = options.candidates("alpha", settings["alpha"])
    kernel = choices.kernel(settings)
    method = choices.method(settings, kernel)
    selection = choices.selection(settings, kernel, SELECTIONS)
    scorer = scoring.scorer(settings["scoring"])
    widths = lineup.widths(settings, kernel, rows.n_units)
    scale = chosen(settings, "scale", SCALINGS)
    resources = plan_resources(settings)
    if isinstance(kernel, Monomials):
        sigmas = PLACEHOLDER
    task: Task
    if labels is None:
        least = stream.target_range(rows.y).min()
        if options.is_word(settings["target_transform"], "log"):
            Logarithm.learn(np.array([[least]]))  # the sample may have missed it
        task, rival_task = _regression(settings["target_transform"], rows, not sigmas and least > 0)
        if options.is_word(settings["target_transform"], "log") and _extrapolates(settings):
            task = replace(task, transform=Logarithm.learn(rows.y, capped=False))
    else:
        task, rival_task = Classification(labels, is_auto(settings, "loss"), method.loss), None

    room = sizing.Room(len(rows), method, resources.memory, stream)
    if isinstance(kernel, Monomials):
        y = rows.mean(task.truth(rows))
        encoder = Encoder.learn(rows.table, rows.total_weight, unused, y, most_levels)
        n_columns = len(encoder.sources)
        degrees = lineup.degrees(kernel, n_columns)
        size = sizing.of_monomials(degrees[-1].size(n_columns), room)
        recipes = tuple(Recipe(degree, SCALINGS[scale or "standard"]) for degree in degrees)
    else:
        asked = settings["prototypes"]
        size = sizing.of_prototypes(
            asked, bool(selection), choices.wants_every_row(settings), rows.table, room
        )
        # A count of prototypes is a total, and one σ cannot suit kernels with different distances.
        blends = kernel is None and size.every_row and not (sigmas or method.is_sparse)
        blends &= isinstance(asked, str) and size.route != "nystrom"
        shape = len(rows), sizing.encoded_width(rows.table, most_levels)
        recipes = lineup.recipes(
            kernel, blends, widths, scale, shape, labels is not None, size.route == "cells"
        )

    learns, name = widths != "shared", chosen(settings, "search", SEARCHES)
    left_to_us = not (name or sigmas or alphas or grouped or scorer) and is_auto(settings, "cv")
    is_kernel_ridge = size.every_row and method.is_ridge and method.has_dual
    trusts_learning = learns and left_to_us and is_kernel_ridge
    closed_form = method.is_ridge and selection != "greedy"
    n_rows, width = len(rows) * stream.growth, sizing.encoded_width(rows.table)
    return Plan(
        task=task,
        rival_task=rival_task,
        scorer=scorer,
        unused=unused,
        most_levels=most_levels,
        recipes=recipes,
        trend=chosen(settings, "trend", TRENDS) or "constant",
        method=method,
        route=size.route,
        stream=stream,
        every_row=size.every_row,
        n_prototypes=size.n_prototypes,
        own_prototypes=size.own_prototypes,
        selection=selection or "random",
        sigmas=sigmas,
        alphas=alphas if method.has_alpha else PLACEHOLDER,
        search=SEARCHES[name] if name else learned.search if trusts_learning else local.search,
        cv=_cv(settings["cv"], grouped, learns, closed_form, rows.n_units),
        tuning_rows=len(rows) if trusts_learning else size.tuning_rows,
        dense_rows=size.dense_rows,
        cell_rows=size.cell_rows,
        local_rows=size.local_rows,
        kept_share=sizing.kept_share(size, n_rows, width, len(recipes), resources.memory),
        rechecks=not alphas and isinstance(settings["cv"], str | Integral),
        bounded=kernel is None and not _extrapolates(settings),
        precision=choices.precision(settings, kernel),
        resources=resources,
        seed=options.seed(settings["random_state"]),
    )


def cheapest(plan: Plan) -> Plan:
    """The quickest fit that still has the user's kernel, penalty and values."""
    first = plan.recipes[0]
    return replace(
        plan, recipes=(Recipe(first.kernel, first.scaling),), search=local.search, rival_task=None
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
    method = plan.method if plan.method.is_ridge else Method("squared", "l2")
    cv = _cv("auto", grouped, learns=False, closed_form=True, n_rows=0)
    alphas = plan.alphas if plan.method.is_ridge else None
    return replace(
        plan,
        recipes=(recipe,),
        method=method,
        alphas=alphas,
        selection="random",
        cv=cv,
        stream=IN_MEMORY,
    )


def plan_resources(settings: Settings) -> Resources:
    threads, memory = options.threads(settings["n_jobs"]), options.memory(settings["memory_budget"])
    return Resources(threads, memory, device=options.backend(settings["backend"]).device)


def _extrapolates(settings: Settings) -> bool:
    return any(options.is_word(settings[name], "linear") for name in ("trend", "kernel"))


def _regression(transform: Any, rows: Rows, may_try_log: bool) -> tuple[Regression, Task | None]:
    if isinstance(transform, ExpTarget):
        return Regression(Exponential.learn(rows.y, float(transform.tau)), standardizes=True), None
    options.choice("target_transform", transform, ["auto", "standard", "log", "none"])
    if transform == "log":
        return Regression(Logarithm.learn(rows.y), standardizes=True), None
    rival = None
    if transform == "auto" and may_try_log and rows.n_units >= FEWEST_ROWS_TO_TRY_LOG:
        mean, deviation = mean_and_deviation(rows.y, rows.weight)
        cubes = ((rows.y - mean) / np.where(deviation > 0, deviation, 1)) ** 3
        if np.average(cubes, axis=0, weights=rows.weight).min() > SKEW_THAT_SUGGESTS_LOG:
            rival = Regression(Logarithm.learn(rows.y), standardizes=True)
    return Regression(Identity(), standardizes=transform != "none"), rival


def _cv(cv: Any, grouped: bool, learns: bool, closed_form: bool, n_rows: int) -> Any:
    if options.is_word(cv, "auto"):
        if grouped or (closed_form and not learns):
            return Folds(5, used=5) if grouped else "loo"
        wanted = VALIDATION_ROWS["learned" if learns else "searched"]
        count = 5 if n_rows < 15 * wanted else 10
        return Folds(count, used=ceil(wanted * count / n_rows))
    if options.is_word(cv, "loo"):
        if not closed_form:
            raise InputError(
                "cv='loo' has a closed form only for the squared loss with the kernel or l2 "
                "penalty and no greedy selection. Use folds, or LeaveOneOut() for real refits."
            )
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
