"""What every backend's kernel matrix can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels.basis import Basis

Parts = Sequence[tuple[float, Basis]]  # amplitudes and bases of a sum of kernels

ENTRIES_PER_BLOCK = 2**19  # held at once by one thread
FARTHEST = 1e15  # squares stay finite in single precision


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
    def fill(self, projected: Array, out: Array) -> None: ...

    def new_block(self, projected: Array) -> Array:
        out = np.empty((len(projected), self.size))
        self.fill(projected, out)
        return out

    def blocks_of(self, X: Array) -> list[slice]:
        most = max(16, ENTRIES_PER_BLOCK // self.size)
        return row_slices(len(X), self.resources.rows_that_fit(16 * self.size, most))

    def block(self, X: Array, dtype: type[np.floating] = np.float64) -> Array:
        """K itself, (n, m)."""
        U, out = self.project(X), np.empty((len(X), self.size), dtype)
        self.resources.run(lambda rows: self.fill(U[rows], out[rows]), self.blocks_of(X))
        return out

    def reduce(self, X: Array, summary: Callable[[Array], Array]) -> Array:
        """The summary of each block of K's rows, joined."""
        U = self.project(X)
        parts = self.resources.map(lambda rows: summary(self.new_block(U[rows])), self.blocks_of(X))
        return np.concatenate(list(parts))

    def apply(self, X: Array, V: Array) -> Array:
        """K·V, (n, t), for V of (m, t)."""
        return self.reduce(X, lambda block: block @ V)

    def bound_to(self, V: Array) -> Callable[[Array], Array]:
        """X ↦ K·V, with the work that needs no X done once."""
        return lambda X: self.apply(X, V)

    def apply_among_prototypes(self, V: Array) -> Array:
        return self.apply(self.prototypes, V)

    def apply_transposed(self, X: Array, R: Array) -> Array:
        """Kᵀ·R, (m, t), for R of (n, t)."""
        parts = self.resources.map(
            lambda rows: self.new_block(self.project(X[rows])).T @ R[rows], self.blocks_of(X)
        )
        return sum(parts, np.zeros((self.size, R.shape[1])))

    def apply_both_ways(
        self, X: Array, V: Array, offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The scores K·V + offsets, and Kᵀ·diag(weights)·scores."""
        scores = self.apply(X, V) + offsets
        return scores, self.apply_transposed(X, weights[:, None] * scores)


class BasisMatrix(KernelMatrix):
    def __init__(self, basis: Basis, resources: Resources) -> None:
        super().__init__(basis.prototypes, resources)
        self.basis = basis
        centres, self.origin = basis.centres()
        self.centres = np.clip(centres, -FARTHEST, FARTHEST)

    def _scaled(self, X: Array) -> Array:
        return self.basis.scaler(X)

    def project(self, X: Array) -> Array:
        """Centred in double precision, before any cast."""
        scaled = self._scaled(X)
        stretched = self.basis.stretch(np.subtract(scaled, self.origin, out=scaled))
        return np.minimum(np.maximum(stretched, -FARTHEST, out=stretched), FARTHEST, out=stretched)
