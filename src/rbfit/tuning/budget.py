"""Fitting against the clock."""

from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from rbfit.compute.resources import OutOfTime
from rbfit.errors import warn
from rbfit.tuning.progress import Progress

Fitted = TypeVar("Fitted")

FIRST_ROWS = 500
LEAST_GROWTH = 2
MOST_GROWTH = 8


def within(
    deadline: float, n_rows: int, fit: Callable[[int, bool], Fitted], progress: Progress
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
        # Time grows about as the square of the rows at worst. Aim to use half of what is left.
        now = monotonic()
        growth = (max(0, deadline - now) / (2 * (now - start) + 1e-9)) ** 0.5
        size = min(n_rows, int(size * min(max(growth, LEAST_GROWTH), MOST_GROWTH)))
    if not complete:
        warn(
            f"time_budget ended the fit early. The model uses {used:,} of {n_rows:,} distinct rows."
        )
    return best
