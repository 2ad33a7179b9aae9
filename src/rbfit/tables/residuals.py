"""The residuals of a quick additive fit, on which guesses about a column are tested."""

from collections.abc import Container

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.rows import Rows

MAX_FITTED = 100  # numeric columns, or outputs
ROUNDING = 1e-12  # a spread or a gain below this is none
TAIL = 0.01  # the share of targets clipped at each end, so that no outlier decides a test


def unexplained(rows: Rows, left_out: Container[int] = ()) -> Array:
    """(n, t) residuals of the standardized targets or class indicators, after a linear fit of the
    numeric columns and the mean effects of common levels. Columns in `left_out` are not fitted."""
    table, y, weights = rows.table, rows.y[:, :MAX_FITTED], rows.total_weight
    if y.dtype.kind == "f":
        low = np.quantile(y, TAIL, axis=0, method="higher")
        y = y.clip(low, np.maximum(low, np.quantile(y, 1 - TAIL, axis=0, method="lower")))
    else:
        y = 1.0 * (y == np.argsort(-np.bincount(y[:, 0]), kind="stable")[:MAX_FITTED])
    y = _standardized(rows.mean(y), weights)
    numbers = [j for j in range(table.n_columns) if j not in table.levels and j not in left_out]
    X = _standardized(table.values[:, numbers[:MAX_FITTED]], weights)
    weighted = X.T * weights / weights.mean()
    y -= X @ np.linalg.solve(weighted @ X + np.eye(X.shape[1]), weighted @ y)
    for codes in (table.codes(j) for j in table.categories if j not in left_out):
        is_common = np.bincount(codes)[codes] > 2
        totals = np.bincount(codes, weights)[codes]
        for target in y.T:
            target -= is_common * np.bincount(codes, weights * target)[codes] / totals
    return y


def _standardized(values: Array, weights: Array) -> Array:
    """The columns scaled to weighted mean 0 and variance 1, with 0 for a gap."""
    known, shares = ~np.isnan(values), weights / weights.sum()
    values = np.where(known, values, 0)
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)  # squares stay in range
    values = known * (values - shares @ values / np.maximum(shares @ known, 1e-300))
    return values / np.maximum(np.sqrt(shares @ np.square(values)), ROUNDING)
