"""What a backend gives: one kernel on its prototypes, evaluated at any rows.

A backend must `project` and `fill`, and the products then follow from those. To be faster it
overrides the products, and `prepare` to hold the rows in a layout or on a device that suits them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels.basis import Basis

Parts = Sequence[tuple[float, Basis]]  # amplitudes and bases of a sum of kernels

ENTRIES_PER_BLOCK = 2**19  # held at once by one thread
FARTHEST = 1e15  # squares stay finite in single precision


class BoundRows:
    """Encoded rows, whose slices come as a backend has prepared them. Up to `room` bytes of those
    are kept for later products."""

    def __init__(self, X: Array, prepare: Callable[[Array], Any], room: float) -> None:
        self.X, self.prepare, self.room = X, prepare, room
        self._kept: dict[tuple[int, int], Any] = {}

    def __getitem__(self, rows: slice) -> Any:
        if (prepared := self._kept.get((rows.start, rows.stop))) is None:
            prepared = self.prepare(self.X[rows])
            if prepared.nbytes <= self.room:
                self.room -= prepared.nbytes
                self._kept[rows.start, rows.stop] = prepared
        return prepared


class KernelMatrix(ABC):
    """K[i, j] = k(xᵢ, cⱼ) for m prototypes and any encoded rows X."""

    def __init__(self, prototypes: Array, resources: Resources) -> None:
        self.prototypes = prototypes
        self.resources = resources
        self.size = len(prototypes)

    @abstractmethod
    def project(self, X: Array) -> Array:
        """Rows in the space where the kernel's σ is 1."""

    @abstractmethod
    def fill(self, projected: Array, out: Array) -> None:
        """Writes K's rows for these projected rows to `out`."""

    def add(self, projected: Array, amplitude: float, out: Array, first: int | None = None) -> None:
        """out += amplitude·K. If the rows are prototypes from the `first` on, the columns before a
        row's own may be left out."""
        out += amplitude * self.new_block(projected)

    def prepare(self, X: Array) -> Any:
        """Rows as this backend's products take them."""
        return self.project(X)

    def bind(self, X: Array, room: float = 0) -> BoundRows:
        return BoundRows(X, self.prepare, room)

    def new_block(self, projected: Array) -> Array:
        out = np.empty((len(projected), self.size))
        self.fill(projected, out)
        return out

    def blocks_of(self, X: Array) -> list[slice]:
        most = max(16, ENTRIES_PER_BLOCK // self.size)
        return row_slices(len(X), self.resources.rows_that_fit(16 * self.size, most))

    def block(self, X: Array) -> Array:
        """K itself, (n, m)."""
        U, out = self.project(X), np.empty((len(X), self.size))
        self.resources.run(lambda rows: self.fill(U[rows], out[rows]), self.blocks_of(X))
        return out

    def reduce(self, X: Array, summary: Callable[[Array], Array]) -> Array:
        """Applies `summary` to blocks of K's rows, and joins the results."""
        U = self.project(X)
        parts = self.resources.map(lambda rows: summary(self.new_block(U[rows])), self.blocks_of(X))
        return np.concatenate(list(parts))

    def apply(self, X: Array, V: Array) -> Array:
        """K·V, for rows that are used once."""
        return self.product(self.bind(X), V)

    def bound_to(self, V: Array) -> Callable[[Array], Array]:
        """X ↦ K·V, with the work that needs no X done once."""
        return lambda X: self.apply(X, V)

    def product(self, rows: BoundRows, V: Array) -> Array:
        """K·V, (n, t), for V of (m, t)."""
        U = rows[:]
        parts = self.resources.map(lambda part: self.new_block(U[part]) @ V, self.blocks_of(U))
        return np.concatenate(list(parts))

    def symmetric_product(self, V: Array) -> Array:
        """K·V, with the prototypes as the rows."""
        return self.apply(self.prototypes, V)

    def transposed_product(self, rows: BoundRows, R: Array) -> Array:
        """Kᵀ·R, (m, t), for R of (n, t)."""
        parts = self.resources.map(
            lambda part: self.new_block(rows[part]).T @ R[part], self.blocks_of(rows.X)
        )
        return sum(parts, np.zeros((self.size, R.shape[1])))

    def normal_product(
        self, rows: BoundRows, V: Array, offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The scores K·V + offsets, and Kᵀ·diag(weights)·scores."""
        scores = self.product(rows, V) + offsets
        return scores, self.transposed_product(rows, weights[:, None] * scores)


class BasisMatrix(KernelMatrix):
    def __init__(self, basis: Basis, resources: Resources) -> None:
        super().__init__(basis.prototypes, resources)
        self.basis = basis
        centres, self.origin = basis.centres(self._scaled(basis.prototypes))
        self.centres = np.clip(centres, -FARTHEST, FARTHEST)

    def _scaled(self, X: Array) -> Array:
        return self.basis.scaler(X)

    def project(self, X: Array) -> Array:
        """Centred in double precision, before any cast."""
        scaled = self._scaled(X)
        stretched = self.basis.stretch(np.subtract(scaled, self.origin, out=scaled))
        return np.minimum(np.maximum(stretched, -FARTHEST, out=stretched), FARTHEST, out=stretched)
