"""Arguments in the form that the compiled loops want."""

from math import prod

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Algebraic, Fused

VECTOR_LENGTH = 64  # what LLVM takes in one turn of a loop
CACHE_LINE = 64


def aligned(dtype: type[np.floating], *shape: int) -> Array:
    """An empty array whose vector loads do not straddle cache lines."""
    size = np.dtype(dtype).itemsize * prod(shape)
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def profile_of(kernel: Fused, dtype: type[np.floating]) -> tuple[bool, Array]:
    """Whether a root is taken of the sum over columns, and the shape of what follows."""
    if isinstance(kernel, Algebraic):
        return False, np.array([kernel.power], dtype)
    shape = [kernel.rate, kernel.linear, kernel.quadratic]
    return kernel.distance == "l2", np.array(shape, dtype)
