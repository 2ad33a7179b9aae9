"""How the distances of a built-in kernel are found."""

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Fused

DTYPES: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}

MAX_SPARSE_SHARE = 0.6  # of cells that are not 0
# Of ‖c‖₁, since a sparse distance is off by its rounding.
MAX_SPARSE_REACH: dict[type[np.floating], float] = {np.float32: 300, np.float64: 3000}


def is_sparse(kernel: Fused, centres: Array, dtype: type[np.floating]) -> bool:
    """Whether a distance is ‖x‖₁ + ‖c‖₁ less what they share, so that a 0 costs nothing."""
    if kernel.distance != "l1" or np.count_nonzero(centres) >= MAX_SPARSE_SHARE * centres.size:
        return False
    return bool(np.abs(centres).sum(axis=1).max() < MAX_SPARSE_REACH[dtype])
