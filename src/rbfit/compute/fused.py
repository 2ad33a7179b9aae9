"""Kernel matrices by the compiled loops, evaluated in tiles."""

from collections.abc import Callable
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import loops, neighbours
from rbfit.compute.distance_steps import BY_METHOD, COLUMN_STEP, near_box
from rbfit.compute.distances import ABSOLUTE, DTYPES, EXPANDED, SPARSE, distance_method
from rbfit.compute.layout import VECTOR_LENGTH, aligned, profile_of
from rbfit.compute.matrix import FARTHEST, BasisMatrix, BoundRows
from rbfit.compute.product_steps import MAX_OUTPUTS_WITHOUT_BLAS, product_step, transposed_step
from rbfit.compute.profile_steps import profile_step, slopes_step
from rbfit.compute.resources import Resources, row_slices
from rbfit.compute.starting import work
from rbfit.compute.warp_loop import warped
from rbfit.kernels import Decaying, Fused
from rbfit.kernels.basis import Basis
from rbfit.tables.scaling import Warp

WORK_PER_TASK = 2**27  # long enough to hide Python, short enough for Ctrl-C
PANEL_WIDTH = 512  # so that a tile stays in the first-level cache
TILE_HEIGHTS = (8, 256)  # by whether BLAS is used
MIN_PANELS_TO_SKIP = 8  # fewer have boxes so large that most rows are near them all


class Panels(NamedTuple):
    """The centres in panels, sorted by place where far panels can be skipped."""

    order: Array | slice
    centres: Array  # (p, d, width)
    boxes: Array  # (p, 2, d) around each panel's; with no columns if none is ever skipped
    reach: float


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
        self.kernel, self.profile = kernel, profile_of(kernel, self.dtype)
        self.panels = self._centre_panels(self.centres)

    def _steps(self, last: Callable[..., int] = profile_step) -> tuple[int, bool, int, bool, Array]:
        """The loops' arguments for the distance step and the `last` step, by default a profile."""
        distances, absolute = BY_METHOD[self.method](self.dtype), self.kernel.distance == "l1"
        return distances, absolute, last(self.kernel, self.dtype), *self.profile

    def _products(self, n_outputs: int, n_mirrored: int) -> tuple[int, int]:
        transposed = n_mirrored and transposed_step(n_mirrored, self.dtype)
        return product_step(n_outputs, self.dtype), transposed

    def _scaled(self, X: Array) -> Array:
        scaler = self.basis.scaler
        return warped(scaler, X) if isinstance(scaler, Warp) else scaler(X)

    def _centre_panels(self, centres: Array) -> Array:
        if self.method == SPARSE:
            parts = np.maximum(centres, 0), np.maximum(-centres, 0), np.abs(centres).sum(axis=1)
            return self.in_panels(np.column_stack(parts))
        if self.method != EXPANDED:
            return self.in_panels(self._rows(centres))
        squares = np.square(centres).sum(axis=1)
        panels = self.in_panels(np.c_[-2 * centres, np.ones(self.size), squares])
        # At a distance of 0, the filling would be computed again as cancelled.
        panels[-1, -1, (self.size - 1) % self.width + 1 :] = FARTHEST
        return panels

    @cached_property
    def _by_place(self) -> Panels:
        kernel, count = self.kernel, len(self.panels)
        may_skip = self.dtype == np.float32 and count >= MIN_PANELS_TO_SKIP
        if may_skip and isinstance(kernel, Decaying) and neighbours.is_narrow(kernel, self.centres):
            centres = self.centres[order := neighbours.order_by_place(self.centres, self.width)]
            parts = (centres[part] for part in row_slices(self.size, self.width))
            boxes = np.array([(part.min(axis=0), part.max(axis=0)) for part in parts], self.dtype)
            return Panels(order, self._centre_panels(centres), boxes, neighbours.reach_of(kernel))
        return Panels(slice(None), self.panels, np.empty((count, 2, 0), self.dtype), 0.0)

    def _rows(self, rows: Array) -> Array:
        n, d = rows.shape
        extra = {EXPANDED: 2, SPARSE: 0}.get(self.method, -d % COLUMN_STEP)
        out = np.zeros((n, d + extra), self.dtype)
        out[:, :d] = rows
        if self.method == EXPANDED:
            out[:, d], out[:, d + 1] = np.einsum("ij,ij->i", rows, rows), 1
        return out

    def in_panels(self, values: Array) -> Array:
        """(m, t) to (panels, t, width), filled up with zeros."""
        panels = aligned(self.dtype, ceil(self.size / self.width), values.shape[1], self.width)
        for panel, part in zip(panels, row_slices(self.size, self.width), strict=True):
            panel[:, : part.stop - part.start] = values[part].T
        panels[-1, :, part.stop - part.start :] = 0
        return panels

    def _tile_height(self, n_outputs: int, n_tiles: int = 1) -> int:
        """BLAS wants tall tiles. The loops want theirs to stay in the first-level cache."""
        uses_blas = self.method == EXPANDED or n_outputs > MAX_OUTPUTS_WITHOUT_BLAS
        return self.resources.rows_that_fit(8 * self.width * n_tiles, most=TILE_HEIGHTS[uses_blas])

    def _workspace(self, n_outputs: int = 1) -> Array:
        return aligned(self.dtype, self._tile_height(n_outputs), self.width)

    def prepare(self, X: Array) -> Array:
        return self._rows(self.project(X))

    def fill(self, projected: Array, out: Array) -> None:
        loops.fill_block(self._rows(projected), self.panels, *self._steps(), self._workspace(), out)

    def product(self, rows: BoundRows, V: Array) -> Array:
        return self._product(rows, self.in_panels(V[self._by_place.order]))

    def bound_to(self, V: Array) -> Callable[[Array], Array]:
        vectors = self.in_panels(V[self._by_place.order])
        return lambda X: self._product(self.bind(X), vectors)

    def _product(self, rows: BoundRows, vectors: Array) -> Array:
        def sums(part: slice) -> Array:
            return self._sums(rows[part], vectors)[0]

        if len(rows.X) <= 1:
            return sums(slice(1))
        return np.concatenate(list(self.resources.map(sums, self._tasks(rows.X))))

    def _sums(
        self, rows: Array, vectors: Array, R: Array | None = None, panels: slice = slice(None)
    ) -> tuple[Array, Array]:
        """K·V, and Kᵀ·R in panels, for prepared rows and a range of the sorted panels."""
        _, centres, boxes, reach = self._by_place
        n, vectors = len(rows), vectors[panels]
        R = np.empty((n, 0), self.dtype) if R is None else np.ascontiguousarray(R, self.dtype)
        out = np.zeros((n, vectors.shape[1]))
        mirrored = np.zeros((len(vectors), R.shape[1], self.width))
        if n == 1:
            workspace = np.empty((1, self.width), self.dtype)
        else:
            workspace = self._workspace(max(out.shape[1], R.shape[1]))
        finder = near_box(self.dtype) if reach else 0
        given = rows, centres[panels], boxes[panels], reach, finder, *self._steps()
        products = self._products(out.shape[1], R.shape[1])
        loops.add_sums(*given, *products, workspace, vectors, out, R, mirrored)
        return out, mirrored

    def _tasks(self, X: Array) -> list[slice]:
        most = min(4096, max(512, int(WORK_PER_TASK / work(self.size, X.shape[1]))))
        return row_slices(len(X), self.resources.rows_that_fit(32 * (X.shape[1] + 2), most))

    def _in_given_order(self, values: Array) -> Array:
        out = np.empty((self.size, values.shape[1]))
        out[self._by_place.order] = values[: self.size]
        return out

    def transposed_product(self, rows: BoundRows, R: Array) -> Array:
        none = np.empty((len(self.panels), 0, self.width), self.dtype)
        parts = self.resources.map(
            lambda part: self._sums(rows[part], none, R[part])[1], self._tasks(rows.X)
        )
        total = sum(parts, np.zeros((len(self.panels), R.shape[1], self.width)))
        return self._in_given_order(_from_panels(total))

    def symmetric_product(self, V: Array) -> Array:
        """K is symmetric here, so each tile above the diagonal also serves for its mirror image."""
        centres, V = self.centres[self._by_place.order], V[self._by_place.order]
        vectors, out = self.in_panels(V), np.zeros(V.shape)

        def strip(part: slice) -> tuple[Array, Array]:
            rows, after = self._rows(centres[part]), part.start // self.width + 1
            diagonal = self._sums(rows, vectors, panels=slice(after - 1, after))[0]
            later, mirrored = self._sums(rows, vectors, V[part], slice(after, None))
            return diagonal + later, _from_panels(mirrored)

        parts = row_slices(self.size, self.width)
        for part, (sums, mirrored) in zip(parts, self.resources.map(strip, parts), strict=True):
            out[part] += sums
            out[part.stop :] += mirrored[: self.size - part.stop]
        return self._in_given_order(out)

    def normal_product(
        self, rows: BoundRows, V: Array, offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        vectors, scores = self.in_panels(V), np.array(offsets, float, order="C")
        n_panels, weights = len(self.panels), np.array(weights, float)
        steps = *self._steps(), *self._products(V.shape[1], V.shape[1])

        def sums(part: slice) -> Array:
            height, mirrored = self._tile_height(V.shape[1], n_panels), np.zeros(vectors.shape)
            given = rows[part], self.panels, *steps
            workspace = aligned(self.dtype, n_panels, height, self.width)
            loops.add_normal_sums(*given, workspace, vectors, weights[part], scores[part], mirrored)
            return mirrored

        total = sum(self.resources.map(sums, self._tasks(rows.X)), np.zeros(vectors.shape))
        return scores, _from_panels(total)[: self.size]

    def backward(self, projected: Array, G: Array) -> tuple[float, Array]:
        """Σᵢⱼ Gᵢⱼ·k(uᵢ, cⱼ) for projected rows u, and its gradient by them."""
        assert G.shape == (len(projected), self.size)
        gradient, G = np.zeros(projected.shape), np.ascontiguousarray(G, self.dtype)
        given = self._rows(projected), self.panels, self.method, *self._steps(slopes_step)
        return loops.backward(*given, self._workspace(), G, gradient), gradient


def _from_panels(panels: Array) -> Array:
    return panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])
