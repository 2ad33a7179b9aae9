"""How a kernel matrix answers to moving its rows."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import loops
from rbfit.compute.cpu import profile_shape
from rbfit.kernels import Decaying


def pull_back(kernel: Decaying, U: Array, G: Array) -> tuple[float, Array]:
    """Σᵢⱼ Gᵢⱼ·k(uᵢ, uⱼ) for a symmetric G, and its (n, d) gradient by U, in single precision."""
    n_rows, n_columns = U.shape
    assert G.shape == (n_rows, n_rows)
    rows = np.zeros((n_rows, n_columns + -n_columns % loops.COLUMN_STEP), np.float32)
    rows[:, :n_columns] = U - U.mean(axis=0)
    gradient = np.empty(U.shape)
    total = loops.pull_back(
        rows,
        np.ascontiguousarray(rows.T),
        loops.ABSOLUTE if kernel.distance == "l1" else loops.SQUARED,
        kernel.distance == "l2",
        profile_shape(kernel, np.float32),
        np.ascontiguousarray(G.T if G.flags.f_contiguous else G, np.float32),
        gradient,
    )
    return total, gradient
