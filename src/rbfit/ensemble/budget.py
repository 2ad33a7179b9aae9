"""Fitting against the clock."""

from collections.abc import Callable
from time import monotonic
from typing import TypeVar

import numpy as np

from rbfit.compute.resources import OutOfTime
from rbfit.errors import warn
from rbfit.progress import Progress

Fitted = TypeVar("Fitted")

FIRST_ROWS = 500
MIN_GROWTH = 2
AIM = 0.7  # of the time that is left


def within(
    deadline: float,
    n_rows: int,
    cost: Callable[[int], float],
    fit: Callable[[int, bool], Fitted],
    progress: Progress,
) -> Fitted:
    """The last of ever larger fits to finish. `fit(rows, cheapest)` heeds the deadline, unless it
    is asked for the cheapest valid model. `cost(rows)` may be in any unit."""
    used = size = min(n_rows, FIRST_ROWS)
    progress(f"A first model, on {size:,} rows with one width")
    best, complete = fit(size, True), False
    while not complete and (start := monotonic()) < deadline:
        progress(f"A model on {size:,} of {n_rows:,} rows, with {deadline - start:.1f} s left")
        try:
            best = fit(size, False)
        except OutOfTime:
            break
        used, complete = size, size == n_rows
        now = monotonic()
        affordable = cost(size) * AIM * (deadline - now) / (now - start + 1e-9)
        sizes = np.geomspace(size, n_rows, 200).round().astype(int).tolist()
        most = max((rows for rows in sizes if cost(rows) <= affordable), default=0)
        size = min(n_rows, max(MIN_GROWTH * size, most))
    if not complete:
        warn(
            f"time_budget ended the fit early. The model uses {used:,} of {n_rows:,} distinct rows."
        )
    return best
