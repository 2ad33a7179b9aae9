"""Random rows: as prototypes, and as the sample from which other selections choose."""

import numpy as np

from rbfit.arrays import Array
from rbfit.solvers.system import System

ROWS_PER_PROTOTYPE = 10  # so that a selection has a choice
MIN_SAMPLED_ROWS = 5000  # fewer would save no time worth having
MAX_SAMPLED_ENTRIES = 4e7  # rows times prototypes


def random_rows(X: Array, count: int, seed: int) -> Array:
    """`count` rows of X in their order there, or all of them if there are no more."""
    return X[np.sort(np.random.default_rng(seed).choice(len(X), min(count, len(X)), False))]


def sample_to_choose_from(system: System, count: int, seed: int) -> System:
    size = min(max(MIN_SAMPLED_ROWS, ROWS_PER_PROTOTYPE * count), MAX_SAMPLED_ENTRIES / count)
    return system.take(random_rows(np.arange(len(system)), max(2 * count, int(size)), seed))
