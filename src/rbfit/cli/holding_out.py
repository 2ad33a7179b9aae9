"""Which rows of a file measure the model."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.cli.datasets import Dataset
from rbfit.errors import InputError
from rbfit.tables.frames import from_columns, text_column
from rbfit.tables.hashing import row_hashes
from rbfit.tables.rows import Rows
from rbfit.tuning.splits import own_folds

PARTS = 5  # one row in five is held out
FEWEST_ROWS = 2 * PARTS
TARGET_BINS = 10
MANY_ROWS = 5000


def hold_out(data: Dataset, regresses: bool, seed: int) -> tuple[Dataset, Dataset]:
    """The latest rows if they have an order. Otherwise an even share of each class or range of
    the target, with copies and groups kept whole."""
    rows = Rows.merge(data.table, data.y, data.weights)
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"Measuring a model takes at least {FEWEST_ROWS} distinct rows, not {len(rows)}."
        )
    if data.times is not None:
        late = later_than(data.times, 1 - 1 / PARTS)
        return data.take(~late), data.take(late)
    strata = np.unique(rows.y, return_inverse=True)[1]
    if regresses:
        strata = TARGET_BINS * rankdata(strata, "min") // (len(strata) + 1)
    train, test = own_folds(rows, PARTS, data.groups, strata, seed)[0]
    return data.take(rows.position[train]), data.take(rows.position[test])


def streamed_rule(sample: Dataset, share: float, seed: int) -> Callable[[Dataset], Array]:
    """Which rows of any piece are held out: the latest, or by a hash of the group or the inputs."""
    if sample.times is not None:
        return partial(_is_after, sample.times[~later_than(sample.times, 1 - share)].max())
    return partial(_hashes_low, share, seed)


def _is_after(time: float, data: Dataset) -> Array:
    assert data.times is not None
    return data.times > time


def _hashes_low(share: float, seed: int, data: Dataset) -> Array:
    table = (
        data.table if data.groups is None else from_columns([text_column(list(data.groups))], None)
    )
    return row_hashes(table, seed=seed + 1) < share * 2**64


def later_than(times: Array, share: float) -> Array:
    """Rows of one time stay together."""
    moments = np.unique(times)
    if len(moments) < 2:
        raise InputError("--order-by needs a column with enough different values to split on.")
    return times > min(np.quantile(times, share, method="lower"), moments[-2])


def forward_splits(times: Array) -> list[Any]:
    """For tuning: each part is judged by a fit to the rows before it."""
    ends = [0.8, 1] if len(times) > MANY_ROWS else [0.55, 0.7, 0.85, 1]
    later = [later_than(times, share) for share in ends[:-1]] + [np.zeros(len(times), bool)]
    return [
        (np.flatnonzero(~start), np.flatnonzero(start & ~end)) for start, end in pairwise(later)
    ]
