"""Columns that all but give the target away."""

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.tables.hashing import row_hashes
from rbfit.tables.table import Table

FEWEST_ROWS = 30
MOST_ROWS = 10_000
# What a column may leave unexplained, of the variance of the ranks or of the classes' disorder.
LEAK = {"regression": 0.002, "classification": 0.01}


def leak_warnings(table: Table, y: Array, columns: list[int], task: str) -> list[str]:
    """With the rows sorted by a leaking column, neighbours have all but the same target."""
    distinct = np.unique(row_hashes(table), return_index=True)[1]
    rows = np.random.default_rng(0).permutation(distinct)[:MOST_ROWS]
    if len(rows) < FEWEST_ROWS or len(columns) < 2 or len(np.unique(y[rows])) < 2:
        return []
    codes = np.unique(y[rows], return_inverse=True)[1]
    ranks, shares = rankdata(codes), np.bincount(codes) / len(rows)

    def unexplained(column: int) -> float:
        order = np.argsort(table.values[rows, column], kind="stable")
        if task == "regression":
            return float(np.square(np.diff(ranks[order])).mean() / (2 * ranks.var()))
        changes = int(np.count_nonzero(np.diff(codes[order]))) - (len(shares) - 1)
        by_chance = len(rows) * float(1 - shares @ shares)
        return changes / by_chance if by_chance > 3 * len(shares) else 1.0

    return [
        f"Column {table.name(column)!r} alone all but gives the target away. If it is not known "
        "when you predict, leave it out."
        for column in columns
        if unexplained(column) < LEAK[task]
    ]
