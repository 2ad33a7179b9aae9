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

FIRST_ROWS = {True: 30_000, False: 500}  # by whether there are trees, to make a quick first model
MIN_GROWTH = 2
AIM = 0.7  # of the time that is left


def within(
    deadline: float,
    first_rows: int,
    n_rows: int,
    cost: Callable[[int], float],
    fits: Callable[[int, bool], Iterator[tuple[Fitted, bool]]],
    progress: Progress,
) -> Fitted:
    """The last model to be finished, on ever more rows. `cost(rows)` may be in any unit.

    `fits(rows, is_first)` gives ever better models, each with whether it is all that a fit without
    a budget would do. They heed the deadline, but for the first of all."""
    used = size = min(n_rows, first_rows)
    progress(f"A first model, on {size:,} rows")
    models = fits(size, True)
    (best, is_complete), start = next(models), monotonic()
    with suppress(OutOfTime):
        while start < deadline:
            for found in models:
                (best, is_complete), used = found, size
                if is_complete and size < n_rows:
                    break
            if size == n_rows:
                break
            now = monotonic()
            affordable = cost(size) * AIM * (deadline - now) / (now - start + 1e-9)
            sizes = np.geomspace(size, n_rows, 200).round().astype(int).tolist()
            most = max((rows for rows in sizes if cost(rows) <= affordable), default=0)
            size, start = min(n_rows, max(MIN_GROWTH * size, most)), now
            progress(f"A model on {size:,} of {n_rows:,} rows, with {deadline - now:.1f} s left")
            models = fits(size, False)
    if used < n_rows:
        warn(
            f"time_budget ended the fit early. The model uses {used:,} of {n_rows:,} distinct rows."
        )
    elif not is_complete:
        warn("time_budget ended the fit early. More time may give a better model.")
    return best
