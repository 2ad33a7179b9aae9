"""Pooling the rare levels of high-cardinality columns, since they may identify a person.

A level of one row is always pooled there. Those of two rows stay if they predict the target."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.personal import look_personal
from rbfit.tables.residuals import ROUNDING, unexplained
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

MANY_LEVELS = 64  # fewer are taken for a set of categories, and not for people
MIN_EVIDENCE = 3.0  # in standard errors
POOLED = "\0"  # replaces every rare level in training, and is encoded as an unknown level


def common_levels(rows: Rows, column: int) -> Array:
    """(levels,) False for the levels to pool."""
    levels = rows.table.levels[column]
    counts = np.bincount(rows.table.codes(column), rows.counts, len(levels) + 1)[:-1]
    if np.count_nonzero(counts) <= MANY_LEVELS:
        return np.ones(len(levels), bool)
    paired = np.flatnonzero(counts == 2)
    may_stay = not look_personal([levels[code] for code in paired])
    return counts >= (2 if may_stay and _pairs_agree(rows.by_record(), column, paired) else 3)


def _pairs_agree(records: Rows, column: int, paired: Array) -> bool:
    """Whether the two rows of each `paired` level have correlated residuals, after a fit of the
    other columns. That amounts to leave-one-out validation of those levels."""
    codes = records.table.codes(column)
    members = np.flatnonzero(np.isin(codes, paired))
    pairs = members[np.argsort(codes[members], kind="stable")].reshape(-1, 2)
    if (groups := records.row_groups) is not None:  # a group is held out whole
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    if len(pairs) <= MIN_EVIDENCE**2:  # n pairs give at most √n standard errors
        return False
    residuals = unexplained(records, {column})[pairs]
    residuals -= residuals.mean(axis=(0, 1))
    limit = residuals.std(axis=(0, 1))  # so that outliers neither make nor hide a gain
    gains = residuals.clip(-limit, limit).prod(axis=1).sum(axis=1)
    return bool(gains.sum() > MIN_EVIDENCE * np.linalg.norm(gains) + ROUNDING)


def pooled_rows(
    table: Table, y: Array, weights: Array, groups: Array | None, merged: Rows | None = None
) -> Rows:
    """`Rows.merge` with rare levels pooled. Pass the unpooled result as `merged` to reuse it."""
    rows = merged or Rows.merge(table, y, weights, groups)
    common = {j: common_levels(rows, j) for j in table.categories}
    if not (common := {j: kept for j, kept in common.items() if not kept.all()}):
        return rows
    values, levels = table.values.copy(), dict(table.levels)
    for j, kept in common.items():
        kept &= np.array([level != POOLED for level in levels[j]])
        values[:, j] = np.r_[np.cumsum(kept) * kept, np.nan][table.codes(j)]
        levels[j] = (POOLED, *(level for level, keep in zip(levels[j], kept, strict=True) if keep))
    return Rows.merge(replace(table, values=values, levels=levels), y, weights, groups)
