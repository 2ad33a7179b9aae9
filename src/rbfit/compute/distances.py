"""How the distances of a built-in kernel are found, and how far it reaches."""

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Fused

DTYPES: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}

# Column by column; as ‖x‖² − 2⟨x, c⟩ + ‖c‖² by BLAS; or as ‖x‖₁ + ‖c‖₁ less what they share.
ABSOLUTE, SQUARED, EXPANDED, SPARSE = range(4)
MAX_COLUMNS_WITHOUT_BLAS = 32  # beyond it, a matrix product is quicker than the loops
MAX_SPARSE_SHARE = 0.6  # of cells that are not 0
MAX_SPARSE_REACH = 300  # ‖c‖₁, since a sparse distance is off by its rounding
# Below this share of ‖x‖², the expanded square has lost three digits and is computed again.
CANCELLATION = 1e-3
# exp(−50) is 2e-22. Beyond it the kernel is exactly 0, which keeps slow subnormals away.
CUTOFF = 50.0


def distance_method(kernel: Fused, centres: Array) -> int:
    if kernel.distance != "l1":
        return SQUARED if centres.shape[1] <= MAX_COLUMNS_WITHOUT_BLAS else EXPANDED
    sparse = np.count_nonzero(centres) < MAX_SPARSE_SHARE * centres.size
    near = sparse and np.abs(centres).sum(axis=1).max() < MAX_SPARSE_REACH
    return SPARSE if near else ABSOLUTE
