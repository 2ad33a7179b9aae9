"""The user's settings to a plan. This is the only place where "auto" is resolved."""

from dataclasses import replace
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import starting
from rbfit.errors import InputError, warn
from rbfit.kernels import Monomials, trend_degree
from rbfit.losses import LOSSES
from rbfit.planning import choices, options, regressions, scoring, sizing
from rbfit.planning.choices import Settings, chosen, is_auto
from rbfit.planning.default_model import Lineup, Situation, suits_matching, very_smooth
from rbfit.planning.member import Member
from rbfit.planning.method import Method
from rbfit.planning.plan import Plan
from rbfit.planning.splits import Folds
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.planning.tasks import Classification, Task
from rbfit.prototypes import SELECTIONS
from rbfit.searches import SEARCHES, learned, local
from rbfit.searches.space import Search
from rbfit.tables.codings import Unused, level_counts
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import SCALINGS

VALIDATION_ROWS = {"learned": 1000, "searched": 2000}  # by how σ and λ are found
RARE_ROWS, MOST_FOLDS_FOR_RARE_ROWS = 100, 3  # to validate on, beside the most common class
SOLVES_OF_A_SEARCH = 10  # for each one that follows learned widths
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
    selection = choices.selection(settings, kernel, ["random", *SELECTIONS])
    scorer = scoring.scorer(settings["scoring"], rows, stream.coder.class_weights)
    widths = choices.widths(settings, kernel, rows.n_units)
    scale = chosen(settings, "scale", SCALINGS)
    trend, blends = choices.trend(settings), False
    resources = options.resources(settings)
    if isinstance(kernel, Monomials):
        sigmas = PLACEHOLDER
    task: Task
    if labels is None:
        ends = stream.target_range(rows.y)
        task = regressions.asked_for(settings, method.loss, rows, ends, _extrapolates(settings))
        may_try_log = regressions.may_try_log(settings, method.loss, ends)
        rival_task = regressions.logged(rows) if may_try_log and not sigmas else None
    else:
        by_log_loss, may_try_log = method.loss.solver != "ridge", False
        task, rival_task = Classification(labels, is_auto(settings, "loss"), by_log_loss), None

    budget = options.memory(settings["memory_budget"])
    capacity = sizing.Capacity(len(rows), method, resources.memory, stream, budget)
    if isinstance(kernel, Monomials):
        y = rows.mean(task.truth(rows))
        encoder = Encoder.learn(rows.table, rows.total_weight, unused, y, most_levels)
        n_columns = len(encoder.sources)
        degrees = choices.degrees(kernel, n_columns)
        size = capacity.for_monomials(degrees[-1].size(n_columns))
        members = tuple(Member(degree, SCALINGS[scale or "standard"]) for degree in degrees)
        lineup = Lineup(members, quickest=members[0], for_trials=members[-1])
    else:
        asked, may_cut = settings["prototypes"], choices.wants_every_row(settings)
        if kernel is not None and trend_degree(kernel) >= 0 and method.penalty == "kernel":
            size = capacity.for_projection(choices.name(kernel))
        else:
            size = capacity.for_prototypes(asked, bool(selection), may_cut, rows.table)
        # A count of prototypes is a total, and one σ cannot suit kernels with different distances.
        blends = kernel is None and size.every_row and not (sigmas or method.is_sparse)
        blends &= isinstance(asked, str) and size.route != "nystrom"
        width, is_local = sizing.encoded_width(rows.table, most_levels), size.route == "cells"
        situation = Situation(
            len(rows), width, labels is not None, is_local, widths, scale, stream.growth
        )
        lineup = Lineup.of(kernel, blends, situation)

    learns, name = widths != "shared", chosen(settings, "search", SEARCHES)
    left_to_us = not (name or sigmas or alphas or grouped or scorer) and is_auto(settings, "cv")
    is_kernel_ridge = size.every_row and method.is_ridge and method.has_dual
    if alphas and not alphas[0]:
        _require_interpolation(is_kernel_ridge and size.route != "nystrom", rows, alphas)
    trusts_learning = learns and left_to_us and is_kernel_ridge
    search: Search = learned.search if trusts_learning else local.search
    # The losses that only a regression has are the default model with another likelihood.
    has_own_likelihood = method.is_like_ridge and not method.is_ridge
    if learns and left_to_us and has_own_likelihood and size.every_row and method.has_dual:
        search = learned.search_alpha
    is_default = blends and learns and not alphas and trend == "constant"
    if (
        is_default
        and (is_auto(settings, "loss") or has_own_likelihood)
        and is_auto(settings, "penalty")
    ):
        matches = not is_local and suits_matching(level_counts(rows.table), most_levels, len(rows))
        lineup = lineup.completed(rows.n_units, task.truth(rows).shape[1], matches)
    if blends and labels is None and size.route == "dense" and _may_be_noiseless(settings, method):
        lineup = replace(lineup, hopeful=very_smooth(situation))
    closed_form = method.is_ridge and selection != "greedy"
    n_rows, width = len(rows) * stream.growth, sizing.encoded_width(rows.table)
    solves = 1 if method.is_ridge and learns else SOLVES_OF_A_SEARCH
    if (precision := choices.precision(settings, kernel)) != "single":  # which NumPy's path lacks
        resources = starting.for_fitting(resources, solves * starting.cells(n_rows**2, width))
    return Plan(
        **vars(replace(size, tuning_rows=len(rows)) if trusts_learning else size),
        task=task,
        rival_task=rival_task,
        scorer=scorer,
        unused=unused,
        most_levels=most_levels,
        lineup=lineup,
        trend=trend,
        method=method,
        stream=stream,
        selection=selection or "random",
        sigmas=sigmas,
        alphas=alphas if method.has_alpha else PLACEHOLDER,
        search=SEARCHES[name] if name else search,
        cv=_cv(settings["cv"], grouped, learns, closed_form, rows.n_units, _rarity(rows, task)),
        kept_share=sizing.kept_share(size, n_rows, width, len(lineup.members), resources.memory),
        rechecks=not alphas and isinstance(settings["cv"], str | Integral),
        may_try_log=may_try_log,
        floor=None if labels is not None else regressions.floor(settings, rows, ends[0]),
        bounded=kernel is None and not _extrapolates(settings),
        precision=precision,
        resources=resources,
        seed=options.seed(settings["random_state"]),
    )


def cheapest(plan: Plan) -> Plan:
    """The quickest fit that still has the user's kernel, penalty and values."""
    lineup = Lineup.alone(replace(plan.lineup.quickest, priors=None))
    return replace(plan, lineup=lineup, search=local.search, rival_task=None)


def trial(plan: Plan, grouped: bool) -> Plan:
    """A quick fit on a sample, to compare transforms of the target by. It flatters them alike."""
    method = plan.method if plan.method.is_ridge else Method(LOSSES["squared"], "l2")
    cv = _cv("auto", grouped, learns=False, closed_form=True, n_rows=0)
    alphas = plan.alphas if plan.method.is_ridge else None
    plan = replace(plan, lineup=Lineup.alone(plan.lineup.for_trials.simplified()), stream=IN_MEMORY)
    return replace(plan, method=method, alphas=alphas, selection="random", cv=cv)


def _may_be_noiseless(settings: Settings, method: Method) -> bool:
    """Whether the user has left open all that the very smooth member needs."""
    return (
        method.is_ridge
        and method.has_dual
        and all(is_auto(settings, name) for name in ("widths", "scale", "search"))
        and options.candidates("alpha", settings["alpha"]) in (None, (0,))
        and not options.is_word(settings["cv"], "loo")
        and not options.is_word(settings["precision"], "single")
    )


def _extrapolates(settings: Settings) -> bool:
    return choices.has_sloped_trend(settings) or options.is_word(settings["kernel"], "linear")


def _require_interpolation(is_kernel_ridge: bool, rows: Rows, alphas: tuple[float, ...]) -> None:
    if not is_kernel_ridge:
        raise InputError(
            "alpha=0 interpolates, which needs the squared loss, penalty='kernel' and every row as "
            "a prototype. For least squares with next to no penalty, use alpha=1e-9."
        )
    first = np.empty((len(rows), rows.y.shape[1]))
    first[rows.owner] = rows.y
    if len(alphas) == 1 and (first[rows.owner] != rows.y).any():
        warn("Some rows have equal inputs and different targets. alpha=0 fits their mean.")


def _rarity(rows: Rows, task: Task) -> float:
    """The share of the observations that are not of the most common class."""
    if (classes := task.strata(rows)) is None:
        return 1.0
    return max(1 - np.bincount(classes).max() / len(classes), 1e-9)


def _cv(
    cv: Any, grouped: bool, learns: bool, closed_form: bool, n_rows: int, rarity: float = 1.0
) -> Any:
    if options.is_word(cv, "auto"):
        if grouped or (closed_form and not learns):
            return Folds(5, used=5) if grouped else "loo"
        wanted = VALIDATION_ROWS["learned" if learns else "searched"]
        count = 5 if n_rows < 15 * wanted else 10
        for_rare = min(MOST_FOLDS_FOR_RARE_ROWS, ceil(RARE_ROWS / rarity * count / n_rows))
        return Folds(count, used=max(ceil(wanted * count / n_rows), for_rare))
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
