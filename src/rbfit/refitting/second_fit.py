"""A fit to all rows that follows one to most of them, and holds its tuning where it may."""

import numpy as np

from rbfit.arrays import Array
from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.model.targets import Logarithm, LogLink
from rbfit.planning.choices import Settings
from rbfit.planning.stream import Stream
from rbfit.refitting.new_rows import refitted
from rbfit.refitting.recovery import plan_of
from rbfit.tables.codings import Category
from rbfit.tables.encoder import Encoder
from rbfit.tables.pooling import POOLED
from rbfit.tables.rows import Rows

AMPLE_ROWS = 6000  # beyond which widths are learned on a sample, however many there are


def may_be_continued(first: Model, settings: Settings, is_streamed: bool) -> bool:
    """Local models spend little of their time on tuning, and two of them may not fit in memory."""
    is_ample = is_streamed or (first.usual is not None and first.usual.n_rows >= AMPLE_ROWS)
    return is_ample and not first.is_local and settings["time_budget"] is None


def continued(
    first: Model, settings: Settings, rows: Rows, labels: Array | None, stream: Stream
) -> Model | None:
    """None if the new rows bring a class, a level or a target that the first has no place for."""
    link = first.link
    if isinstance(link, Classes):
        suits = labels is not None and np.array_equal(labels, link.labels)
    else:
        least, is_logged = stream.target_range(rows.y).min(), isinstance(link.transform, Logarithm)
        suits = least > 0 or not is_logged or (isinstance(link, LogLink) and least == 0)
    if not suits or new_levels(first.encoder, rows):
        return None
    if plan_of(first, settings, rows, stream).route == "cells":
        return None
    return refitted(first, settings, rows, stream, holds_prototypes=True)


def new_levels(encoder: Encoder, rows: Rows) -> dict[int, int]:
    """By column, how many rows have a level that a new fit would give an encoded column."""
    found, table = {}, rows.table
    for column, coding in enumerate(encoder.codings):
        if isinstance(coding, Category) and column in table.levels:
            coding.write(table, column, known := np.empty((len(table), coding.width), bool))
            is_pooled = (table.values[:, column] == 0) & (table.levels[column][:1] == (POOLED,))
            found[column] = int((~is_pooled & ~known.any(axis=1)).sum())
    return {column: count for column, count in found.items() if count}
