"""Choosing centres."""

import numpy as np

from rbfit.arrays import Array


def random_rows(X: Array, count: int, seed: int) -> Array:
    """`count` rows of X in their order there, or all of them if there are no more."""
    return X[np.sort(np.random.default_rng(seed).permutation(len(X))[:count])]
