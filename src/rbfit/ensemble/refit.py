"""A fitted model on other rows, with its recipe and its calibration held."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import serial_blas
from rbfit.config import Config
from rbfit.ensemble import forward, subjects
from rbfit.ensemble.calibrate import with_deviations
from rbfit.ensemble.novelty import novelty_of
from rbfit.ensemble.solve import solve
from rbfit.ensemble.totals import balanced
from rbfit.ensemble.usual import with_usual
from rbfit.intake.rows import TrainingData
from rbfit.losses.huber import HuberLoss
from rbfit.members.kernel.tuner import WarmKernel
from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.model.recipe import Part
from rbfit.model.targets import Logarithm, LogLink, Target
from rbfit.planning.plan import Columns, Plan, make_plan
from rbfit.planning.problem import Problem
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.planning.targets import task_of
from rbfit.tables.codings import Category, Number
from rbfit.tables.encoder import Encoder
from rbfit.tables.pooling import POOLED
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp

AMPLE_ROWS = 6000  # beyond which widths are learned on a sample, however many there are


def plan_of(model: Model, config: Config, rows: Rows, stream: Stream = IN_MEMORY) -> Plan:
    """For solving the model again on these rows, or on those that they are a sample of."""
    config, link = config.of_model(model.link), model.link
    labels = link.labels if isinstance(link, Classes) else None
    signs = {j: own.sign for j, own in enumerate(model.encoder.codings) if isinstance(own, Number)}
    signs = {column: sign for column, sign in signs.items() if sign}
    columns = replace(Columns.of(rows, {}), signs=signs, offsets=model.encoder.offsets)
    if forecast := model.forecast:
        columns = replace(columns, time=forecast.time, series=forecast.series_columns)
    plan = make_plan(config, rows, columns, labels, stream)
    return replace(plan, task=replace(task_of(config, link), offsets=columns.offsets))


def refitted(
    old: Model, config: Config, rows: Rows, stream: Stream = IN_MEMORY, continues: bool = False
) -> Model:
    """If it `continues` a fit by Nyström's method, it starts from the same prototypes' weights."""
    rows = rows.by_unit() if old.encoder.uses_targets else rows
    rows = rows.by_record() if isinstance(config.method.loss, HuberLoss) else rows
    ends, link, recipe = stream.target_range(rows.y), old.link, old.ensemble.recipe
    model = replace(
        old, link=link.covering(ends) if isinstance(link, Target) else link, bounds=None
    )
    plan = plan_of(model, config, rows, stream)
    with serial_blas:
        target = model.link if isinstance(model.link, Target) else plan.task.target(rows)
        scores = rows.mean(target.observed(plan.task.truth(rows)))
        encoder = old.encoder.with_effects(
            rows.table, plan.task.weighted(rows).total_weight, scores
        )
        if continues and plan.size.route == "nystrom" and len(old.ensemble.terms) == 1:
            (part,), (first,) = recipe.parts, old.kernels
            problem = Problem(rows, plan, encoder, target, first.basis.prototypes)
            warm = WarmKernel(**vars(part.hyperparameters), start=first.weights / part.weight)
            parts = [replace(part, hyperparameters=warm)]
        else:
            problem = Problem(rows, plan, encoder, target)
            parts = [_reaching(part, problem.system.X) for part in recipe.parts]
        ensemble, _ = solve(replace(recipe, parts=tuple(parts)), problem)
        ensemble = replace(ensemble, offset=old.ensemble.offset)
        known = rows, problem.system.X, encoder, ensemble.kernels[-1], plan.resources, plan.seed
        model = replace(model, encoder=encoder, ensemble=ensemble, novelty=novelty_of(*known))
        if old.is_never_negative is not None:
            model = replace(model, is_never_negative=old.is_never_negative & (ends[0] >= 0))
        if old.bounds is not None:
            model = replace(model, bounds=target.bounds(*ends))
        if old.subjects:
            ids = subjects.known(model, old.subjects.column, rows)
            model = replace(model, subjects=replace(old.subjects, known=ids))
        model = with_deviations(balanced(replace(model, forecast=None), problem), problem)
        model = with_usual(model, problem)
        if old.forecast is None:
            return model
        return forward.solved(replace(model, forecast=old.forecast), old.forecast.parts, problem)


def may_be_continued(first: Model, config: Config, is_streamed: bool) -> bool:
    """Local experts spend little of their time on tuning, and two sets may not fit in memory."""
    is_ample = is_streamed or (first.usual is not None and first.usual.n_rows >= AMPLE_ROWS)
    return is_ample and not first.is_local and np.isinf(config.time_budget)


def continued(first: Model, config: Config, data: TrainingData) -> Model | None:
    """On all rows, after a fit to most of them. None if they bring a class, a level or a target
    that the first has no place for."""
    link, rows = first.link, data.rows_for(first.encoder)
    if isinstance(link, Classes):
        suits = data.labels is not None and np.array_equal(data.labels, link.labels)
    else:
        least = data.stream.target_range(rows.y).min()
        takes_zero = isinstance(link, LogLink) and least == 0
        suits = least > 0 or takes_zero or not isinstance(link.transform, Logarithm)
    if not suits or new_levels(first.encoder, rows):
        return None
    if plan_of(first, config, rows, data.stream).size.route == "local":
        return None
    return refitted(first, config, rows, data.stream, continues=True)


def new_levels(encoder: Encoder, rows: Rows) -> dict[int, int]:
    """By column, how many rows have a level that a new fit would give an encoded column."""
    found, table = {}, rows.table
    for column, coding in enumerate(encoder.codings):
        if isinstance(coding, Category) and column in table.levels:
            coding.write(table, column, known := np.empty((len(table), coding.width), bool))
            is_pooled = (table.values[:, column] == 0) & (table.levels[column][:1] == (POOLED,))
            found[column] = int((~is_pooled & ~known.any(axis=1)).sum())
    return {column: count for column, count in found.items() if count}


def _reaching(part: Part, X: Array) -> Part:
    """A rank scaling is level beyond the old rows, where it could not tell new ones apart."""
    if not isinstance(learned := part.hyperparameters, LearnedKernel):
        return part
    components = [
        replace(own, scaler=own.scaler.extended(X.min(axis=0), X.max(axis=0)))
        if isinstance(own.scaler, Warp)
        else own
        for own in learned.components
    ]
    return replace(part, hyperparameters=replace(learned, components=components))
