"""Fitting against the clock."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic
from typing import TypeVar

import numpy as np

from rbfit.compute.resources import OutOfTime
from rbfit.errors import warn
from rbfit.progress import Progress

Fitted = TypeVar("Fitted")

FIRST_ROWS = {True: 30_000, False: 500}  # for a quick first model, with trees and without
MIN_GROWTH = 2  # the least factor between the sizes of successive samples
AIM = 0.7  # the share of the remaining time that the next sample should take


def within(
    deadline: float,
    first_rows: int,
    n_rows: int,
    cost: Callable[[int], float],
    fits: Callable[[int, bool], Iterator[tuple[Fitted, bool]]],
    progress: Progress,
) -> Fitted:
    """Fit ever larger samples until the deadline, and return the last model that was finished.

    `fits(rows, is_first)` yields ever better models, each with whether a fit without a budget would
    have ended by then. Only the very first ignores the deadline. `cost(rows)` has any unit."""
    used = size = min(n_rows, first_rows)
    progress(f"Making a quick first model on {size:,} rows")
    models = fits(size, True)
    (best, is_complete), start = next(models), monotonic()
    with suppress(OutOfTime):
        while start < deadline:
            for result in models:
                (best, is_complete), used = result, size
                if is_complete and size < n_rows:
                    break
            if size == n_rows:
                break
            now = monotonic()
            affordable = cost(size) * AIM * (deadline - now) / (now - start + 1e-9)
            sizes = np.geomspace(size, n_rows, 200).round().astype(int).tolist()
            largest = max((rows for rows in sizes if cost(rows) <= affordable), default=0)
            size, start = min(n_rows, max(MIN_GROWTH * size, largest)), now
            progress(f"Starting again on {size:,} of {n_rows:,} rows ({deadline - now:.1f} s left)")
            models = fits(size, False)
    if used < n_rows:
        warn(
            f"time_budget ended the fit early. The model uses {used:,} of {n_rows:,} distinct rows."
        )
    elif not is_complete:
        warn("time_budget ended the fit early. More time may give a better model.")
    return best
