"""Kernel matrices by the compiled loops, evaluated in tiles."""

from collections.abc import Callable
from functools import partial
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import loops
from rbfit.compute.distances import ABSOLUTE, DTYPES, EXPANDED, SPARSE, distance_method
from rbfit.compute.layout import VECTOR_LENGTH, aligned, profile_of
from rbfit.compute.matrix import FARTHEST, BasisMatrix
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis

ENTRIES_PER_TASK = 2**23  # long enough to hide Python, short enough for Ctrl-C
PANEL_WIDTH = 512


class FusedMatrix(BasisMatrix):
    """A built-in kernel, whose distance, profile and sum are taken while a tile is in cache."""

    def __init__(
        self,
        kernel: Fused,
        basis: Basis,
        resources: Resources,
        precision: str,
        sparse: bool = True,
    ) -> None:
        super().__init__(basis, resources)
        self.dtype = DTYPES[precision]
        self.method = distance_method(kernel, self.centres)
        if self.method == SPARSE and not sparse:
            self.method = ABSOLUTE
        self.width = VECTOR_LENGTH * ceil(self.size / ceil(self.size / PANEL_WIDTH) / VECTOR_LENGTH)
        centres = self.centres
        if self.method == EXPANDED:
            centres = np.c_[-2 * centres, np.ones(self.size), np.square(centres).sum(axis=1)]
        elif self.method == SPARSE:
            parts = np.maximum(centres, 0), np.maximum(-centres, 0), np.abs(centres).sum(axis=1)
            centres = np.column_stack(parts)
        else:
            centres = self._rows(centres)
        self.panels = self._panels(centres)
        # At a distance of 0, the filling would be computed again as cancelled.
        if self.method == EXPANDED:
            self.panels[-1, -1, (self.size - 1) % self.width + 1 :] = FARTHEST
        self.profile = (self.method, *profile_of(kernel, self.dtype))

    def _rows(self, rows: Array) -> Array:
        n, d = rows.shape
        extra = {EXPANDED: 2, SPARSE: 0}.get(self.method, -d % loops.COLUMN_STEP)
        out = np.zeros((n, d + extra), self.dtype)
        out[:, :d] = rows
        if self.method == EXPANDED:
            out[:, d], out[:, d + 1] = np.einsum("ij,ij->i", rows, rows), 1
        return out

    def _panels(self, values: Array) -> Array:
        """(m, t) to (panels, t, width), filled up with zeros."""
        panels = aligned(self.dtype, ceil(self.size / self.width), values.shape[1], self.width)
        for panel, part in zip(panels, row_slices(self.size, self.width), strict=True):
            panel[:, : part.stop - part.start] = values[part].T
        panels[-1, :, part.stop - part.start :] = 0
        return panels

    def _workspace(self, n_outputs: int = 1) -> Array:
        """BLAS wants tall tiles. The loops want theirs to stay in the first-level cache."""
        uses_blas = self.method == EXPANDED or n_outputs > loops.MOST_OUTPUTS_WITHOUT_BLAS
        height = self.resources.rows_that_fit(8 * self.width, most=128 if uses_blas else 8)
        return aligned(self.dtype, height, self.width)

    def fill(self, projected: Array, out: Array) -> None:
        loops.fill_block(self._rows(projected), self.panels, *self.profile, self._workspace(), out)

    def apply(self, X: Array, V: Array) -> Array:
        return self.bound_to(V)(X)

    def bound_to(self, V: Array) -> Callable[[Array], Array]:
        return partial(self._apply_panels, self._panels(V))

    def _apply_panels(self, vectors: Array, X: Array) -> Array:
        out = np.zeros((len(X), vectors.shape[1]))

        def accumulate(part: slice, workspace: Array | None = None) -> None:
            rows = self._rows(self.project(X[part]))
            tile = self._workspace(vectors.shape[1]) if workspace is None else workspace
            loops.add_weighted_sum(rows, self.panels, *self.profile, tile, vectors, out[part])

        if len(X) == 1:
            accumulate(slice(1), np.empty((1, self.width), self.dtype))
            return out
        self.resources.run(accumulate, self._tasks(X))
        return out

    def _tasks(self, X: Array) -> list[slice]:
        most = min(4096, max(512, ENTRIES_PER_TASK // self.size))
        return row_slices(len(X), self.resources.rows_that_fit(32 * (X.shape[1] + 2), most))

    def apply_transposed(self, X: Array, R: Array) -> Array:
        n_outputs, none = R.shape[1], np.empty((len(self.panels), 0, self.width), self.dtype)

        def sums(part: slice) -> Array:
            rows, vectors = (
                self._rows(self.project(X[part])),
                np.ascontiguousarray(R[part], self.dtype),
            )
            mirrored = np.zeros((len(self.panels), n_outputs, self.width))
            shared = (*self.profile, self._workspace(n_outputs))
            loops.add_both_sums(
                rows, self.panels, *shared, none, np.empty((len(rows), 0)), vectors, mirrored
            )
            return mirrored.transpose(0, 2, 1).reshape(-1, n_outputs)[: self.size]

        return sum(self.resources.map(sums, self._tasks(X)), np.zeros((self.size, n_outputs)))

    def apply_among_prototypes(self, V: Array) -> Array:
        """K is symmetric here, so each tile above the diagonal also serves for its mirror image."""
        vectors, out = self._panels(V), np.zeros(V.shape)

        def strip(part: slice) -> tuple[Array, Array]:
            rows, workspace = self._rows(self.centres[part]), self._workspace(V.shape[1])
            after = part.start // self.width + 1
            own, later = slice(after - 1, after), slice(after, None)
            sums, mirrored = np.zeros((len(rows), V.shape[1])), np.zeros(vectors[later].shape)
            shared = (*self.profile, workspace)
            loops.add_weighted_sum(rows, self.panels[own], *shared, vectors[own], sums)
            own_vectors = np.ascontiguousarray(V[part], self.dtype)
            loops.add_both_sums(
                rows, self.panels[later], *shared, vectors[later], sums, own_vectors, mirrored
            )
            return sums, mirrored.transpose(0, 2, 1).reshape(-1, V.shape[1])

        parts = row_slices(self.size, self.width)
        for part, (sums, mirrored) in zip(parts, self.resources.map(strip, parts), strict=True):
            out[part] += sums
            out[part.stop :] += mirrored[: self.size - part.stop]
        return out

    def pull_back(self, projected: Array, G: Array) -> tuple[float, Array]:
        """Σᵢⱼ Gᵢⱼ·k(uᵢ, cⱼ) for projected rows u, and its gradient by them."""
        assert G.shape == (len(projected), self.size)
        gradient, G = np.zeros(projected.shape), np.ascontiguousarray(G, self.dtype)
        rows, workspace = self._rows(projected), self._workspace()
        return loops.pull_back(rows, self.panels, *self.profile, workspace, G, gradient), gradient
