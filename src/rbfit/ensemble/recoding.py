"""An earlier model's codings and widths, carried over to rows with other levels and ranges."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, Outgrown
from rbfit.kernels import Matching
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import Component, LearnedKernel
from rbfit.planning.plan import Columns
from rbfit.planning.problem import Problem
from rbfit.tables import calendar
from rbfit.tables.codings import (
    MAX_REPLICATED_LEVELS,
    Category,
    Coding,
    Number,
    Ordinal,
    learn_coding,
)
from rbfit.tables.encoder import Encoder
from rbfit.tables.profile import ROUNDING
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp
from rbfit.tables.table import Table

MAX_UNMARKED_GAPS = 0.05  # the share of gaps that a column may gain without a 0/1 mark for them


def encoder_for(old: Model, rows: Rows, columns: Columns) -> Encoder:
    """The old codings, with the levels that these rows have."""
    encoder, table = old.encoder, rows.table
    signs = {j: sign for j, c in enumerate(encoder.codings) if (sign := getattr(c, "sign", 0))}
    if signs != columns.signs or set(encoder.offsets) != set(columns.offsets):
        raise Outgrown("The model was fitted with another monotonic_cst, offset or exposure")
    codings = list(encoder.codings)
    for position, column in enumerate(encoder.used):
        was_constant = False
        if old.usual is not None:
            low, high = old.usual.ends[:, position]
            was_constant = np.isfinite(high - low) and high - low <= 3 * ROUNDING * abs(high)
        if change := _unforeseen(codings[column], table.values[:, column], was_constant):
            raise Outgrown(f"Column {encoder.name(column)!r} {change}")
        if isinstance(coding := codings[column], Ordinal) and coding.sign:
            _require_known_order(coding, table, column)
        elif isinstance(coding, Category | Ordinal):
            arguments = replace(table, orders={}), rows.total_weight, None, MAX_REPLICATED_LEVELS
            levels = learn_coding(*arguments, False, column, table.values[:, column])
            assert isinstance(levels, Category)
            is_ordered = isinstance(coding, Ordinal)
            codings[column] = replace(coding, levels=levels.levels) if is_ordered else levels
    return replace(encoder, codings=tuple(codings))


def _require_known_order(coding: Ordinal, table: Table, column: int) -> None:
    levels = (table.levels[column][int(code)] for code in np.unique(table.observed(column)))
    if new := [level for level in levels if level not in coding.order]:
        raise InputError(
            f"Column {table.name(column)!r} has a constraint, and the model's order of its levels "
            f"has no place for {new[0][:60]!r}. Fit anew."
        )


def _unforeseen(coding: Coding, values: Array, was_constant: bool) -> str | None:
    """Describe a change in a column that its old coding or widths cannot represent, if any."""
    gaps = np.isnan(values)
    if isinstance(coding, Category | Ordinal):
        if (count := len(np.unique(values))) > MAX_REPLICATED_LEVELS:
            return f"has grown to {count:,} levels"
        return (
            "had one level, and now has more"
            if len(coding.levels) == 1 < count and not getattr(coding, "sign", 0)
            else None
        )
    if not isinstance(coding, Number) or gaps.all():
        return None
    if was_constant and np.ptp(values[~gaps]) > ROUNDING * np.abs(values[~gaps]).max():
        return "was constant, and now varies"
    if gaps.mean() > MAX_UNMARKED_GAPS and not coding.marks_gaps:
        return "had no gaps, and now has many"
    dates = np.unique(values[~gaps]) if coding.months else ()
    periods = np.unique(calendar.period_start(np.array(dates), coding.months or 1))
    if len(periods) < 0.9 * len(dates):
        return "now has several dates in each period"
    return None


def kernel_for(learned: LearnedKernel, old: Encoder, problem: Problem) -> LearnedKernel:
    """Adapt a learned kernel to the problem's encoding. A new level gets a sibling's width."""
    components = learned.components
    new = problem.encoder
    if old.sources.shape != new.sources.shape or _levels(old) != _levels(new):
        is_matching = isinstance(learned.kernel, Matching)
        components = [_recoded(c, old, new, is_matching) for c in components]
    # A rank scaling is flat beyond the old range, so it is extended to tell new rows apart.
    ends = problem.system.X.min(axis=0), problem.system.X.max(axis=0)
    components = [
        replace(c, scaler=c.scaler.extended(*ends)) if isinstance(c.scaler, Warp) else c
        for c in components
    ]
    return replace(learned, components=components)


def _levels(encoder: Encoder) -> list[tuple[str, ...]]:
    return [coding.levels for coding in encoder.codings if isinstance(coding, Category | Ordinal)]


def _recoded(component: Component, old: Encoder, new: Encoder, is_matching: bool) -> Component:
    metric, scaler = component.metric, component.scaler
    sizes = np.linalg.norm(metric.reshape(len(metric), -1), axis=1)
    origins, is_new = list[int](), list[bool]()
    for column, (before, now) in enumerate(zip(old.codings, new.codings, strict=True)):
        indices = np.flatnonzero(old.sources == column).tolist()
        if (
            isinstance(before, Category | Ordinal)
            and isinstance(now, Category | Ordinal)
            and before.levels
        ):
            if isinstance(before, Ordinal):  # its position comes first
                origins, is_new = [*origins, indices.pop(0)], [*is_new, False]
            index_of = dict(zip(before.levels, indices, strict=True))
            sibling = indices[np.argmax((sizes * scaler.mean_slopes())[indices])]
            origins += [index_of.get(level, sibling) for level in now.levels]
            is_new += [level not in index_of for level in now.levels]
        else:
            origins, is_new = origins + indices, is_new + [False] * len(indices)
    metric, is_old = metric[origins], ~np.array(is_new)
    if is_matching:  # each level of a category is a number of its own
        metric = (metric != 0) * np.arange(1.0, len(metric) + 1)[:, None]
    elif metric.ndim == 2:  # a new level gets a direction of its own
        metric = np.where(np.outer(is_old, is_old), metric[:, origins], 0)
        metric += np.diag(sizes[origins] * ~is_old)
    return replace(component, scaler=scaler.take(np.array(origins)), metric=metric)
