"""Weighted sums of kernel values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.gated import gated_product
from rbfit.compute.resources import Resources
from rbfit.kernels import Monomials
from rbfit.kernels.basis import Basis
from rbfit.kernels.gate import Gate

# Laying out the prototypes costs more than predicting a row. Kept apart, it stays out of pickles.
_PREPARED: WeakKeyDictionary[object, tuple[Resources, Any]] = WeakKeyDictionary()
Prepared = TypeVar("Prepared")


def prepared(owner: object, resources: Resources, make: Callable[[], Prepared]) -> Prepared:
    """`make()`, kept while `owner` lives. It must not hold `owner`, or neither is ever freed."""
    found = _PREPARED.get(owner)
    if found is None or found[0] != resources:
        found = _PREPARED[owner] = resources, make()
    return found[1]


@dataclass(frozen=True)
class Origin:
    """Terms of one member were solved together. Their weights hold the factors already."""

    member: int = 0
    share: float = 1.0  # of the blend
    amplitude: float = 1.0  # within the member's kernel
    scale: float = 1.0  # that makes the scores of classes comparable among members


@dataclass(frozen=True, eq=False)
class Term:
    """Σⱼ wⱼ·k(x, cⱼ), on encoded rows."""

    basis: Basis
    weights: Array  # (m, t)
    precision: str
    sigma: float
    alpha: float
    origin: Origin = Origin()
    gate: Gate | None = None  # of local models

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or len(self.weights) != len(self.basis.prototypes):
            raise ValueError("a term needs one row of weights for each prototype")
        if self.precision not in ("single", "double"):
            raise ValueError("a term's precision is single or double")

    @property
    def n_prototypes(self) -> int:
        return 0 if isinstance(self.basis.kernel, Monomials) else len(self.weights)

    def __call__(self, X: Array, resources: Resources) -> Array:
        if not len(self.weights):  # a sparse penalty may keep nothing
            return np.zeros((len(X), self.weights.shape[1]))
        if self.gate is not None:
            return gated_product(self.basis, self.gate, self.weights, X, resources, self.precision)
        return prepared(self, resources, lambda: self._product(resources))(X)

    def _product(self, resources: Resources) -> Callable[[Array], Array]:
        return kernel_matrix(self.basis, resources, self.precision).bound_to(self.weights)
