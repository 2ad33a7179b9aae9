"""Pooling the rare levels of high-cardinality columns, since they may identify a person.

A level of one row is always pooled there. Those of two rows stay if they predict the target."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.personal import look_personal
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

MANY_LEVELS = 64
MIN_EVIDENCE = 3.0  # in standard errors
MAX_RIVALS = 100  # numeric columns, or classes
ROUNDING = 1e-12
POOLED = "\0"  # replaces every rare level in training, and is encoded as an unknown level


def common_levels(rows: Rows, column: int) -> Array:
    """(levels,) False for the levels to pool."""
    levels = rows.table.levels[column]
    seen = np.bincount(_codes(rows.table, column), rows.counts, len(levels) + 1)[:-1]
    if np.count_nonzero(seen) <= MANY_LEVELS:
        return np.ones(len(levels), bool)
    paired = np.flatnonzero(seen == 2)
    may_stay = not look_personal([levels[code] for code in paired])
    return seen >= (2 if may_stay and _pairs_agree(rows.by_record(), column, paired) else 3)


def _codes(table: Table, column: int) -> Array:
    """Each row's level, or their count for a gap."""
    return np.nan_to_num(table.values[:, column], nan=len(table.levels[column])).astype(np.intp)


def _pairs_agree(records: Rows, column: int, paired: Array) -> bool:
    """Whether, in these levels of two rows, either row predicts what the other columns leave of
    the other's target. This is validation that leaves one row out."""
    codes = _codes(records.table, column)
    members = np.flatnonzero(np.isin(codes, paired))
    pairs = members[np.argsort(codes[members], kind="stable")].reshape(-1, 2)
    if (groups := records.row_groups) is not None:  # a group is held out whole
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    if len(pairs) <= MIN_EVIDENCE**2:  # too few to reach it
        return False
    residuals = _residuals(records, column)[pairs]
    residuals -= residuals.mean(axis=(0, 1))
    limit = residuals.std(axis=(0, 1))  # so that a few large ones neither make nor hide a gain
    gains = residuals.clip(-limit, limit).prod(axis=1).sum(axis=1)
    return bool(gains.sum() > MIN_EVIDENCE * np.linalg.norm(gains) + ROUNDING)


def _residuals(records: Rows, column: int) -> Array:
    """(n, t) standardized targets, less a linear fit of the numbers and the mean effects of the
    other categories' common levels."""
    table, y, weights = records.table, records.y, records.total_weight
    if y.dtype.kind != "f":
        y = 1.0 * (y == np.argsort(-np.bincount(y[:, 0]), kind="stable")[:MAX_RIVALS])
    y = _standardized(records.mean(y), weights)
    numbers = [j for j in range(table.n_columns) if j not in table.levels][:MAX_RIVALS]
    X = _standardized(table.values[:, numbers], weights)
    weighted = X.T * weights / weights.mean()
    y -= X @ np.linalg.solve(weighted @ X + np.eye(len(numbers)), weighted @ y)
    for codes in (_codes(table, j) for j in table.categories if j != column):
        is_common = np.bincount(codes)[codes] > 2
        totals = np.bincount(codes, weights)[codes]
        for target in y.T:
            target -= is_common * np.bincount(codes, weights * target)[codes] / totals
    return y


def _standardized(values: Array, weights: Array) -> Array:
    """With 0 for a gap."""
    known, shares = ~np.isnan(values), weights / weights.sum()
    values = np.where(known, values, 0)
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)  # squares stay in range
    values = known * (values - shares @ values / np.maximum(shares @ known, 1e-300))
    return values / np.maximum(np.sqrt(shares @ np.square(values)), ROUNDING)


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
        codes = np.r_[np.cumsum(kept) * kept, np.nan]
        values[:, j] = codes[np.nan_to_num(values[:, j], nan=-1).astype(np.intp)]
        levels[j] = (POOLED, *(level for level, keep in zip(levels[j], kept, strict=True) if keep))
    return Rows.merge(replace(table, values=values, levels=levels), y, weights, groups)
