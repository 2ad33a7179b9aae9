"""Dividing rows into compact cells."""

from math import ceil

import numpy as np

from rbfit.arrays import Array

POWER_STEPS = 8


def cells(points: Array, size: int) -> list[Array]:
    """Row numbers in near-equal cells of at most `size`, each cut across its longest direction."""
    found, pending = [], [np.arange(len(points))]
    while pending:
        rows = pending.pop()
        n_cells = ceil(len(rows) / size)
        if n_cells == 1:
            found.append(rows)
            continue
        centred = points[rows] - points[rows].mean(axis=0)
        along = centred[:, centred.var(axis=0).argmax()]
        for _ in range(POWER_STEPS):
            along = centred @ (along @ centred)
            along /= np.abs(along).max() or 1
        order = rows[np.argsort(along, kind="stable")]
        pending += np.split(order, [len(rows) * (n_cells // 2) // n_cells])
    return found
