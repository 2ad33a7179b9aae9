"""Kernel matrices on the CPU, evaluated in tiles."""

from abc import ABC, abstractmethod
from math import ceil

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.compute import loops
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels import Decaying, Radial
from rbfit.kernels.basis import Basis
from rbfit.kernels.radial import SCIPY_DISTANCES

DTYPES: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}

ENTRIES_PER_BLOCK = 2**19  # held at once by one thread
ENTRIES_PER_TASK = 2**23  # long enough to hide Python, short enough for Ctrl-C
PANEL_WIDTH = 512
VECTOR_LENGTH = 64  # what LLVM takes in one turn of a loop
CACHE_LINE = 64
MOST_COLUMNS_WITHOUT_BLAS = 24
FARTHEST = 1e15  # squares stay finite in single precision


class KernelMatrix(ABC):
    """K[i, j] = k(xᵢ, cⱼ) for a basis's m prototypes and any rows X."""

    def __init__(self, basis: Basis, resources: Resources) -> None:
        self.basis = basis
        self.resources = resources
        self.size = len(basis.prototypes)
        self.origin = basis.prototypes.mean(axis=0)
        self.centres = self.project(basis.prototypes)

    def project(self, X: Array) -> Array:
        """Centred in double precision, before any cast."""
        return np.clip(self.basis.project(X - self.origin), -FARTHEST, FARTHEST)

    @abstractmethod
    def _fill(self, X: Array, out: Array) -> None: ...

    def _block(self, X: Array) -> Array:
        out = np.empty((len(X), self.size))
        self._fill(X, out)
        return out

    def _blocks_of(self, X: Array) -> list[slice]:
        most = max(16, ENTRIES_PER_BLOCK // self.size)
        return row_slices(len(X), self.resources.rows_that_fit(8 * self.size, most))

    def block(self, X: Array) -> Array:
        """K itself, (n, m), in double-precision storage."""
        out = np.empty((len(X), self.size))
        self.resources.run(lambda rows: self._fill(X[rows], out[rows]), self._blocks_of(X))
        return out

    def apply(self, X: Array, V: Array) -> Array:
        """K·V, (n, t), for V of (m, t)."""
        products = self.resources.map(lambda rows: self._block(X[rows]) @ V, self._blocks_of(X))
        return np.concatenate(list(products))

    def apply_normal(
        self, X: Array, V: Array, weights: Array, offset: Array
    ) -> tuple[Array, Array]:
        """Kᵀ·R and R, for R = weights·(K·V + offset). Each entry of K is evaluated once."""
        inner = np.empty_like(offset)

        def both_ways(rows: slice) -> Array:
            block = self._block(X[rows])
            inner[rows] = weights[rows, None] * (block @ V + offset[rows])
            return block.T @ inner[rows]

        return sum(self.resources.map(both_ways, self._blocks_of(X)), np.zeros_like(V)), inner


class RadialMatrix(KernelMatrix):
    """The user's profile, in NumPy and double precision."""

    def __init__(self, kernel: Radial, basis: Basis, resources: Resources) -> None:
        super().__init__(basis, resources)
        self.kernel = kernel

    def _fill(self, X: Array, out: Array) -> None:
        distance = SCIPY_DISTANCES[self.kernel.distance]
        out[:] = self.kernel(cdist(self.project(X), self.centres, distance))


class FusedMatrix(KernelMatrix):
    """A built-in kernel, whose distance, profile and sum are taken while a tile is in cache."""

    def __init__(
        self, kernel: Decaying, basis: Basis, resources: Resources, precision: str
    ) -> None:
        super().__init__(basis, resources)
        self.dtype = DTYPES[precision]
        self.method = distance_method(kernel, self.centres.shape[1])
        expanded = self.method == loops.EXPANDED
        self.width = VECTOR_LENGTH * ceil(self.size / ceil(self.size / PANEL_WIDTH) / VECTOR_LENGTH)
        # BLAS wants tall tiles. The loops want theirs to stay in the first-level cache.
        self.height = resources.rows_that_fit(8 * self.width, most=256 if expanded else 8)
        centres = self.centres
        if expanded:
            centres = np.c_[-2 * centres, np.ones(self.size), np.square(centres).sum(axis=1)]
        shape = np.array([kernel.rate, kernel.linear, kernel.quadratic], self.dtype)
        panels = self._panels(self._padded(centres))
        if expanded:  # at a distance of 0, the filling would be computed again as cancelled
            panels[-1, -1, (self.size - 1) % self.width + 1 :] = FARTHEST
        self.arguments = (panels, self.method, kernel.distance == "l2", shape)

    def _padded(self, points: Array) -> Array:
        n_columns = points.shape[1]
        if self.method != loops.EXPANDED:
            n_columns += -n_columns % loops.COLUMN_STEP
        padded = np.zeros((len(points), n_columns), self.dtype)
        padded[:, : points.shape[1]] = points
        return padded

    def _rows(self, X: Array) -> Array:
        rows = self.project(X)
        if self.method == loops.EXPANDED:
            rows = np.c_[rows, np.square(rows).sum(axis=1), np.ones(len(rows))]
        return self._padded(rows)

    def _panels(self, values: Array) -> Array:
        """(m, t) to (panels, t, width), filled up with zeros."""
        panels = self._aligned(ceil(self.size / self.width), values.shape[1], self.width)
        for panel, part in zip(panels, row_slices(self.size, self.width), strict=True):
            panel[:, : part.stop - part.start] = values[part].T
        panels[-1, :, part.stop - part.start :] = 0
        return panels

    def _aligned(self, *shape: int) -> Array:
        """An empty array whose vector loads do not straddle cache lines."""
        size = np.dtype(self.dtype).itemsize * int(np.prod(shape))
        raw = np.empty(size + CACHE_LINE, np.uint8)
        start = -raw.ctypes.data % CACHE_LINE
        return raw[start : start + size].view(self.dtype).reshape(shape)

    def _fill(self, X: Array, out: Array) -> None:
        workspace = self._aligned(self.height, self.width)
        loops.fill_block(self._rows(X), *self.arguments, workspace, out)

    def apply(self, X: Array, V: Array) -> Array:
        vectors = self._panels(V)
        out = np.zeros((len(X), V.shape[1]))

        def accumulate(rows: slice) -> None:
            workspace = self._aligned(self.height, self.width)
            loops.add_weighted_sum(
                self._rows(X[rows]), *self.arguments, workspace, vectors, out[rows]
            )

        most = min(4096, max(self.height, ENTRIES_PER_TASK // self.size))
        step = self.resources.rows_that_fit(32 * (X.shape[1] + 2), most)
        self.resources.run(accumulate, row_slices(len(X), step))
        return out


def distance_method(kernel: Decaying, n_columns: int) -> int:
    if kernel.distance == "l1":
        return loops.ABSOLUTE
    return loops.SQUARED if n_columns <= MOST_COLUMNS_WITHOUT_BLAS else loops.EXPANDED


def kernel_matrix(basis: Basis, resources: Resources, precision: str = "double") -> KernelMatrix:
    if isinstance(basis.kernel, Radial):
        return RadialMatrix(basis.kernel, basis, resources)
    return FusedMatrix(basis.kernel, basis, resources, precision)
