"""A kernel among some points, and the gradient of a weighted sum of its values by them.

The points lie in the space where σ is 1. As in `dense`, a symmetric matrix is in Fortran order,
and only its lower triangle is read.
"""

from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense, profiles, starting
from rbfit.compute.layout import VECTOR_LENGTH, aligned, profile_of
from rbfit.kernels import Fused

MAX_PLAIN_WORK = 400_000  # up to which NumPy is as fast as the compiled loops
ROWS_FOR_AN_ORIGIN = 32  # enough to find a column's commonest cell, and quick to sort


def are_few(n_points: int, n_columns: int) -> bool:
    return starting.work(n_points**2, n_columns) <= MAX_PLAIN_WORK


class PlainPairs:
    """The kernel among a few points, in NumPy and double precision."""

    rounding: Array | float = 1.0

    def __init__(self, kernel: Fused, points: Array) -> None:
        self.kernel, self.points = kernel, points
        self.sums = profiles.sums(kernel, points, points)
        self.K = profiles.values(kernel, self.sums)

    def add_to(self, A: Array, amplitude: float) -> None:
        A += amplitude * self.K.T

    def backward(self, G: Array) -> tuple[float, Array]:
        """Σᵢⱼ Gᵢⱼ·k(uᵢ, uⱼ), and its (n, d) gradient by the points."""
        dense.mirror(G)
        slopes, U = profiles.with_slopes(self.kernel, self.sums, G.T)[1], self.points
        if self.kernel.distance == "l1":
            gradients = np.einsum("ij,kij->ik", slopes, np.sign(U.T[:, :, None] - U.T[:, None]))
        else:
            gradients = 2 * (slopes.sum(axis=1)[:, None] * U - slopes @ U)
        return float(np.vdot(G.T, self.K)), 2 * gradients  # a point stands on both sides of K


class CompiledPairs:
    """The kernel among points, by compiled loops. The distances are kept for the gradient."""

    rounding: Array | float = 1.0  # of the kernel values in each point's row, in machine epsilons

    def __init__(self, kernel: Fused, points: Array, dtype: type[np.floating], tied: bool) -> None:
        """Where equal cells of a column are `tied` together, one may get all their gradient."""
        from rbfit.compute import pair_loops  # Numba is slow to import

        self.kernel, self.profile, self.dtype = kernel, profile_of(kernel, dtype), dtype
        n, d = points.shape
        self.sums = aligned(dtype, n, VECTOR_LENGTH * ceil(n / VECTOR_LENGTH))
        # An origin among the cells makes many of them 0, and keeps the others small.
        some = np.sort(points[:: 1 + n // ROWS_FOR_AN_ORIGIN], axis=0)
        is_l1, middle = kernel.distance == "l1", some[len(some) // 2]
        self.points = points - (points.min(axis=0) - 1 if is_l1 and not tied else middle)
        self.points = U = self.points.astype(dtype)
        if is_l1:
            self.columns = self._columns(np.maximum(U, 0), np.maximum(-U, 0))
            norms, nonzero = self.columns.sum(axis=0), np.empty(2 * d + 4, np.intp)
            pair_loops.absolute_sums(self.columns, norms, nonzero, self.sums)
            self.rounding = 1 + norms[:n]
        else:
            pair_loops.squared_sums(self._columns(U)[: d + d % 2], self.sums)

    def _columns(self, *parts: Array) -> Array:
        """Side by side and transposed, with one more of zeros."""
        joined = np.hstack(parts).T
        columns = aligned(self.dtype, len(joined) + 1, self.sums.shape[1])
        columns[:] = 0
        columns[:-1, : len(self.sums)] = joined
        return columns

    def add_to(self, A: Array, amplitude: float) -> None:
        from rbfit.compute import loops, profile_steps

        line = aligned(self.dtype, len(A))
        step = profile_steps.profile_step(self.kernel, self.dtype)
        loops.add_upper_kernel(self.sums, step, *self.profile, float(amplitude), line, A.T)

    def backward(self, G: Array) -> tuple[float, Array]:
        """Σᵢⱼ Gᵢⱼ·k(uᵢ, uⱼ), and its (n, d) gradient by the points. It can be asked once."""
        from rbfit.compute import loops, profile_steps

        step = profile_steps.slopes_step(self.kernel, self.dtype)
        upper = loops.to_upper_slopes(self.sums, step, *self.profile, G.T, VECTOR_LENGTH)
        diagonal = profiles.values(self.kernel, np.zeros(1))[0] * np.trace(G, dtype=float)
        gradients = (
            self._absolute_gradients()
            if self.kernel.distance == "l1"
            else self._squared_gradients()
        )
        return 2 * upper - diagonal, 2 * gradients

    def _squared_gradients(self) -> Array:
        U, n = self.points, len(self.points)
        extended = np.ones((n, U.shape[1] + 1), self.dtype, order="F")
        extended[:, 1:] = U
        sums = dense.symmetric_product(self.sums[:, :n].T, extended).astype(float)
        return 2 * (sums[:, :1] * U - sums[:, 1:])

    def _absolute_gradients(self) -> Array:
        from rbfit.compute import pair_loops

        U, (n, d) = self.points, self.points.shape
        out = self._columns(np.zeros((n, 2 * d), self.dtype))
        pair_loops.add_absolute_gradients(self.columns[:-1], self.sums, out[-1], out[:-1])
        split = (out[:-1, :n] + out[-1, :n]).T.astype(float)
        gradients = split[:, :d] * (U > 0) - split[:, d:] * (U < 0)
        # Moving a whole column changes nothing, which gives the gradient by its cells of 0.
        gradients[np.abs(U).argmin(axis=0), np.arange(d)] -= gradients.sum(axis=0)
        return gradients


Pairs = PlainPairs | CompiledPairs
