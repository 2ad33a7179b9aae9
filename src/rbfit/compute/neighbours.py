"""Which prototypes a row needs of a kernel that decays."""

from functools import cache

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.kernels import Decaying

# In single precision, smaller kernel values may count as 0. That is within `rounding_bound`.
NEGLIGIBLE = 1e-6
PROBES = 64  # centres, whose pairs stand for all
MAX_NEEDED_SHARE = 0.8  # of the pairs. Above it, finding the near rows costs what it saves.


@cache
def reach_of(kernel: Decaying) -> float:
    """The sum over the columns beyond which the kernel is negligible."""
    sums = np.geomspace(1, 1e4, 1000)
    return float(sums[np.argmax(profiles.values(kernel, sums) < NEGLIGIBLE)])


def _probed_sums(kernel: Decaying, centres: Array) -> Array:
    some = centres[:: 1 + len(centres) // PROBES]
    return profiles.sums(kernel, some, some)


def is_narrow(kernel: Decaying, centres: Array) -> bool:
    """Whether enough pairs are out of reach for skipping them to pay."""
    return bool(np.mean(_probed_sums(kernel, centres) < reach_of(kernel)) < MAX_NEEDED_SHARE)


def usual_value(kernel: Decaying, centres: Array) -> float:
    return float(profiles.values(kernel, _probed_sums(kernel, centres)).mean())


def order_by_place(centres: Array, width: int) -> Array:
    """An order in which each run of `width` centres fills a small box: the leaves of a k-d tree."""
    leaves, pending = [], [np.arange(len(centres))]
    while pending:
        if len(rows := pending.pop()) <= width:
            leaves.append(rows)
            continue
        column = centres[rows[:: 1 + len(rows) // width]].var(axis=0).argmax()
        cut = (len(rows) + width - 1) // width // 2 * width
        rows = rows[np.argpartition(centres[rows, column], cut)]
        pending += [rows[cut:], rows[:cut]]
    return np.concatenate(leaves)
