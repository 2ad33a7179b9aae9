"""How far a prediction may be off, and how unusual a row is."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.errors import warn
from rbfit.kernels.basis import Basis
from rbfit.model.prepared import prepared
from rbfit.model.terms import KernelTerm


@dataclass(frozen=True, eq=False)
class Conformal:
    """The nonconformity scores of n validation rows, as weighted quantiles at 1/n, 2/n, … 1."""

    misses: Array  # (n, t) |error| over the `Spread`, or 1 − the true class's probability

    def threshold(self, level: float) -> Array:
        """The bound that a new row's nonconformity score stays within with probability `level`."""
        n = len(self.misses)
        rank = ceil(level * (n + 1) - 1e-9)
        if rank <= n:
            return self.misses[max(rank, 1) - 1]
        warn(f"{n} validation rows are too few to rule anything out at the level {level:g}.")
        return np.full(self.misses.shape[1:], np.inf)


@dataclass(frozen=True, eq=False)
class Spread:
    """The typical size of a score's error: max(intercept + term(x, scores), floor)²."""

    term: KernelTerm  # on the encoded row followed by its scores
    intercept: Array  # (t,)
    floor: Array  # (t,)

    def __call__(self, X: Array, scores: Array, resources: Resources) -> Array:
        return self.from_roots(self.intercept + self.term(np.c_[X, scores], resources))

    def from_roots(self, roots: Array) -> Array:
        return np.square(np.maximum(roots, self.floor))


@dataclass(frozen=True, eq=False)
class Novelty:
    """How unusual a row is: the share of `similarities` above its largest kernel value.

    The prototypes, with their `weights`, are also the background of `explain`.
    """

    basis: Basis  # a broad kernel, whose largest value tells the nearest prototype
    similarities: Array  # of training rows to their nearest other prototype, sorted
    weights: Array | None = None  # of the prototypes; None if all are equal
    is_synthetic: bool = False  # if False, its prototypes and the spread's are training rows

    def __call__(self, X: Array, resources: Resources) -> Array:
        matrix = prepared(self, resources, lambda: kernel_matrix(self.basis, resources))
        nearest = matrix.reduce(X, lambda K: K.max(axis=1))
        return 1 - np.searchsorted(self.similarities, nearest + 1e-12) / len(self.similarities)
