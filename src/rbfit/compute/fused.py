"""Kernel matrices by compiled routines, from tiles that stay in registers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import neighbours, piecewise, products
from rbfit.compute.distances import DTYPES, is_sparse
from rbfit.compute.matrix import FARTHEST, BasisMatrix, BoundRows
from rbfit.compute.pulls import pulls
from rbfit.compute.resources import Resources, row_slices
from rbfit.compute.starting import work
from rbfit.compute.tiles import Tile, aligned, from_strips
from rbfit.kernels import Decaying, Fused
from rbfit.kernels.basis import Basis

WORK_PER_TASK = 2**27  # long enough to hide Python, short enough for Ctrl-C
MIN_PANELS_TO_SKIP = 8  # fewer have boxes so large that most rows are near them all
MIN_LEVEL = 0.5  # so that no value grows when it is taken off
SYMMETRIC_ROWS = 512  # of a task
KEPT_ROWS = 32  # whose tiles wait for the second half of a normal product
PULLING_CENTRES = 2048  # at once, so that their slopes stay in cache


class Sorted(NamedTuple):
    """The centres, sorted by place where far panels can be skipped."""

    order: Array | slice
    strips: Array
    boxes: Array | None  # (panels, 2, d)
    reach: float


@dataclass(frozen=True, eq=False)
class Rows:
    cells: Array
    places: Array | None
    columns: Array | None  # the points in strips, to be tested against the boxes

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values() if array is not None)


class FusedMatrix(BasisMatrix):
    """A built-in kernel, whose distance, profile and sum are taken in one pass."""

    def __init__(self, kernel: Fused, basis: Basis, resources: Resources, precision: str) -> None:
        super().__init__(basis, resources)
        dtype = DTYPES[precision]
        self.tile = Tile.of(kernel, dtype, is_sparse(kernel, self.centres, dtype))
        self.strips = self.tile.centres(self.centres)
        self.panel = products.panel_size(self.strips)

    def _scaled(self, X: Array) -> Array:
        return piecewise.applied(self.basis.scaler, X)

    def project(self, X: Array, dtype: type[np.floating] = np.float64) -> Array:
        scaler, metric = self.basis.scaler, self.basis.metric
        if metric.ndim == 1:
            return piecewise.scaled(scaler, X, self.origin, metric, FARTHEST, dtype)
        return super().project(X)

    @cached_property
    def _sorted(self) -> Sorted:
        tile, kernel, width = self.tile, self.tile.kernel, self.panel * self.tile.lanes
        may_skip = tile.dtype == np.float32 and self.size >= MIN_PANELS_TO_SKIP * width
        if may_skip and isinstance(kernel, Decaying) and neighbours.is_narrow(kernel, self.centres):
            centres = self.centres[order := neighbours.order_by_place(self.centres, width)]
            starts = np.arange(0, self.size, width)
            ends = [end.reduceat(centres, starts) for end in (np.minimum, np.maximum)]
            boxes = np.stack(ends, axis=1).astype(tile.dtype)
            return Sorted(order, tile.centres(centres), boxes, neighbours.reach_of(kernel))
        return Sorted(slice(None), self.strips, None, 0.0)

    def _rows(self, points: Array) -> Rows:
        columns = None if self._sorted.boxes is None else self.tile.in_strips(points)
        return Rows(*self.tile.rows(points), columns)

    def prepare(self, X: Array) -> Rows:
        return self._rows(self.project(X, np.float64 if self.tile.is_sparse else self.tile.dtype))

    def fill(self, projected: Array, out: Array) -> None:
        out[:] = 0
        self.add(projected, 1.0, out)

    def add(self, projected: Array, amplitude: float, out: Array, first: int | None = None) -> None:
        rows, first = self.tile.rows(projected), -len(out) if first is None else first
        products.add_block(self.tile, *rows, self.strips, self.panel, float(amplitude), first, out)

    @cached_property
    def _level(self) -> float | None:
        """A broad kernel's usual value. Sums of weights that cancel round less without it."""
        if self.tile.dtype != np.float32 or not isinstance(kernel := self.tile.kernel, Decaying):
            return None
        level = np.float32(neighbours.usual_value(kernel, self.centres))
        return float(level) if level > MIN_LEVEL and self._sorted.boxes is None else None

    def product(self, rows: BoundRows, V: Array) -> Array:
        return self._product_with(V)(rows)

    def bound_to(self, V: Array) -> Callable[[Array], Array]:
        product = self._product_with(V)
        return lambda X: product(self.bind(X))

    def _product_with(self, V: Array) -> Callable[[BoundRows], Array]:
        vectors, level = self.tile.in_strips(V[self._sorted.order]), self._level
        of_level = 0.0 if level is None else level * V.sum(axis=0)

        def sums(rows: BoundRows, part: slice) -> Array:
            return self._sums(rows[part], vectors, level=level)[0] + of_level

        def product(rows: BoundRows) -> Array:
            if len(rows.X) <= 1:
                return sums(rows, slice(1))
            return np.concatenate(
                list(self.resources.map(partial(sums, rows), self._tasks(rows.X)))
            )

        return product

    def _sums(
        self,
        rows: Rows,
        vectors: Array,
        R: Array | None = None,
        strips: slice = slice(0, None),
        level: float | None = None,
    ) -> tuple[Array, Array]:
        """K·V, and Kᵀ·R in strips, for a range of the sorted strips that starts with a panel."""
        (_, centres, boxes, reach), tile, n = self._sorted, self.tile, len(rows.cells)
        centres, vectors, t = centres[strips], vectors[strips], vectors.shape[1]
        out, sums = np.zeros((n, t)), np.zeros((t, tile.height, tile.register), tile.dtype)
        near = recent = mirrored = None
        if boxes is not None:
            boxes, near = boxes[strips.start // self.panel :], np.empty(n, np.int32)
        if R is not None:
            R, recent = (
                R.astype(tile.dtype),
                aligned(tile.dtype, self.panel, R.shape[1], tile.lanes),
            )
            mirrored = np.zeros((len(centres), R.shape[1], tile.lanes))
        given = tile, rows.cells, rows.places, centres, self.panel, level, vectors, sums, out
        products.add_sums(*given, rows.columns, boxes, reach, near, R, recent, mirrored)
        return out, out[:0] if mirrored is None else mirrored

    def _tasks(self, X: Array) -> list[slice]:
        most = min(4096, max(512, int(WORK_PER_TASK / work(self.size, X.shape[1]))))
        return row_slices(len(X), self.resources.rows_that_fit(32 * (X.shape[1] + 2), most))

    def _in_given_order(self, values: Array) -> Array:
        out = np.empty(values.shape)
        out[self._sorted.order] = values
        return out

    def transposed_product(self, rows: BoundRows, R: Array) -> Array:
        none = self.strips[:, :0]
        parts = self.resources.map(
            lambda part: self._sums(rows[part], none, R[part])[1], self._tasks(rows.X)
        )
        total = sum(parts, np.zeros((len(none), R.shape[1], self.tile.lanes)))
        return self._in_given_order(from_strips(total, self.size))

    @cached_property
    def _own_rows(self) -> list[tuple[slice, Rows]]:
        centres, width = self.centres[self._sorted.order], self.panel * self.tile.lanes
        parts = row_slices(self.size, width * max(1, SYMMETRIC_ROWS // width))
        return [(part, self._rows(centres[part])) for part in parts]

    def symmetric_product(self, V: Array) -> Array:
        """K is symmetric here, so each tile above the diagonal also serves for its mirror image."""
        V, lanes = V[self._sorted.order], self.tile.lanes
        vectors, out = self.tile.in_strips(V), np.zeros(V.shape)
        total = np.zeros(vectors.shape)

        def band(task: tuple[slice, Rows]) -> Array:
            (part, rows), after = task, -(-task[0].stop // lanes)
            out[part] = self._sums(rows, vectors, strips=slice(part.start // lanes, after))[0]
            later, mirrored = self._sums(rows, vectors, V[part], slice(after, None))
            out[part] += later
            return mirrored

        for mirrored in self.resources.map(band, self._own_rows):
            total[len(total) - len(mirrored) :] += mirrored
        return self._in_given_order(out + from_strips(total, self.size))

    def normal_product(
        self, rows: BoundRows, V: Array, offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        tile, scores, weights = self.tile, np.array(offsets, float), np.array(weights, float)
        vectors, height = tile.in_strips(V), self.resources.rows_that_fit(8 * self.size, KEPT_ROWS)

        def sums(part: slice) -> Array:
            own, mirrored = rows[part], np.zeros(vectors.shape)
            sums = np.zeros((V.shape[1], tile.height, tile.register), tile.dtype)
            kept = (
                aligned(tile.dtype, len(vectors), height, tile.lanes),
                np.empty(height, tile.dtype),
            )
            given = tile, own.cells, own.places, self.strips, self.panel, vectors, sums
            products.add_normal_sums(*given, scores[part], weights[part], *kept, mirrored)
            return mirrored

        total = sum(self.resources.map(sums, self._tasks(rows.X)), np.zeros(vectors.shape))
        return scores, from_strips(total, self.size)

    def gradient(self, projected: Array, left: Array, right: Array) -> Array:
        """The gradient of Σᵢⱼ ⟨leftᵢ, rightⱼ⟩·k(uᵢ, cⱼ) by the projected rows u."""
        tile = replace(self.tile, is_sparse=False)
        strips, out = tile.centres(projected), np.zeros(projected.shape)
        for part in row_slices(self.size, PULLING_CENTRES):
            centres = self.centres[part]
            out += pulls(
                tile, strips, tile.rows(centres), (left, right[part]), (projected, centres)
            ).plain.T
        return out
