"""Fitting against the clock."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TypeVar

from rbfit.compute.resources import OutOfTime
from rbfit.errors import warn
from rbfit.tuning.progress import Progress

Fitted = TypeVar("Fitted")

FIRST_ROWS = 500
LEAST_GROWTH = 2
AIM = 0.7  # of the time that is left


def _cost(n_rows: int, learns: bool) -> float:
    """In any unit. Learning widths sees a bounded sample, so it levels off; a solve does not."""
    return min(n_rows / 500, 6) + (n_rows / 8000) ** 2 if learns else n_rows**2


def within(
    deadline: float,
    n_rows: int,
    learns: bool,
    fit: Callable[[int, bool], Fitted],
    progress: Progress,
) -> Fitted:
    """The last of ever larger fits to finish. `fit(rows, cheapest)` heeds the deadline, unless it
    is asked for the cheapest valid model."""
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
        affordable = _cost(size, learns) * AIM * (deadline - now) / (now - start + 1e-9)
        most = bisect_right(range(n_rows), affordable, key=partial(_cost, learns=learns))
        size = min(n_rows, max(LEAST_GROWTH * size, most))
    if not complete:
        warn(
            f"time_budget ended the fit early. The model uses {used:,} of {n_rows:,} distinct rows."
        )
    return best
