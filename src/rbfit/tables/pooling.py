"""Pooling the rare levels of high-cardinality columns, since they may identify a person."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

MANY_LEVELS = 64
MIN_ROWS_OF_A_LEVEL = 3
POOLED = "\0"  # replaces every rare level in training, and is encoded as an unknown level


def common_levels(table: Table, column: int, counts: Array | None = None) -> Array:
    """(levels,) False for the levels to pool. `counts` is the number of observations per row."""
    n_levels = len(table.levels[column])
    codes = np.nan_to_num(table.values[:, column], nan=n_levels).astype(np.intp)
    seen = np.bincount(codes, counts, n_levels + 1)[:n_levels]
    return (seen >= MIN_ROWS_OF_A_LEVEL) | (np.count_nonzero(seen) <= MANY_LEVELS)


def pooled_rows(
    table: Table, y: Array, weights: Array, groups: Array | None, merged: Rows | None = None
) -> Rows:
    """`Rows.merge` with rare levels pooled. Pass the unpooled result as `merged` to reuse it."""
    rows = merged or Rows.merge(table, y, weights, groups)
    common = {j: common_levels(rows.table, j, rows.counts) for j in table.categories}
    if not (common := {j: kept for j, kept in common.items() if not kept.all()}):
        return rows
    values, levels = table.values.copy(), dict(table.levels)
    for j, kept in common.items():
        kept &= np.array([level != POOLED for level in levels[j]])
        codes = np.r_[np.cumsum(kept) * kept, np.nan]
        values[:, j] = codes[np.nan_to_num(values[:, j], nan=-1).astype(np.intp)]
        levels[j] = (POOLED, *(level for level, keep in zip(levels[j], kept, strict=True) if keep))
    return Rows.merge(replace(table, values=values, levels=levels), y, weights, groups)
