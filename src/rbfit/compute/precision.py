"""How far rounding can move a weighted sum of kernel values."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.distances import DTYPES, EXPANDED, SPARSE, distance_method
from rbfit.kernels import Algebraic, Fused
from rbfit.kernels.basis import Basis


def rounding_bound(basis: Basis, weights: Array, precision: str) -> Array:
    """A probabilistic bound on the error of Σⱼ wⱼ·k(x, cⱼ), one for each output.

    A kernel value is at most 1, unless it grows. It is off by a few roundings, and by those of cⱼ's
    coordinates, or of the norm of cⱼ where a distance starts from it. The errors add in squares.
    """
    reach = np.zeros(len(weights))
    if isinstance(basis.kernel, Fused):
        centres = basis.centres()[0]
        method = distance_method(basis.kernel, centres)
        reach = np.linalg.norm(centres, 1 if method == SPARSE else 2, axis=1)
        if method == EXPANDED:
            reach = np.square(reach)
        if isinstance(basis.kernel, Algebraic) and basis.kernel.power > 0:
            radii = np.linalg.norm(centres, axis=1)
            largest = (radii + radii.mean()) ** basis.kernel.power + (basis.kernel.power == 1)
            reach, weights = 0 * reach, largest[:, None] * weights
    return np.finfo(DTYPES[precision]).eps * np.linalg.norm((3 + reach[:, None]) * weights, axis=0)
