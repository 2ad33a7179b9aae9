"""A weighted sum of kernel values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isnan
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.gated import gated_gradient, gated_product
from rbfit.compute.gradient import by_rows
from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.kernels import Fused, Linear, Monomials, Polynomial
from rbfit.kernels.basis import Basis
from rbfit.kernels.gate import Gate
from rbfit.model.prepared import prepared
from rbfit.model.terms.term import Term
from rbfit.shapley.game import Estimate, Game
from rbfit.tables.encoder import Encoder


@dataclass(frozen=True, eq=False)
class KernelTerm(Term, tag="kernel"):
    """Σⱼ wⱼ·k(x, cⱼ). With a gate, each local expert's level and its part of that sum count by the
    row's share in it. `sigma` and `alpha` only describe the term."""

    basis: Basis
    weights: Array  # (m, t)
    precision: str
    sigma: float  # NaN where the kernel has none
    alpha: float  # NaN where the method has none
    gate: Gate | None = None  # of local experts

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

    def times(self, factor: Array | float) -> "KernelTerm":
        gate = self.gate and replace(self.gate, levels=factor * self.gate.levels)
        return replace(self, weights=factor * self.weights, gate=gate)

    def gradient(self, X: Array, resources: Resources) -> Array:
        resources = replace(resources, device=None)
        if not len(self.weights):
            return np.zeros((len(X), 1, X.shape[1]))
        if self.gate is not None:
            return gated_gradient(self.basis, self.gate, self.weights, X, resources)
        return by_rows(self.basis, self.weights, X, resources)

    def summary(self) -> dict[str, Any]:
        return {
            "kernel": self.basis.kernel.name,
            "sigma": None if isnan(self.sigma) else self.sigma,
            "alpha": None if isnan(self.alpha) else self.alpha,
            "prototypes": self.n_prototypes,
            "precision": self.precision,
        }

    def describe(self, encoder: Encoder) -> str:
        kernel, values = self.basis.kernel, {"sigma": self.sigma, "alpha": self.alpha}
        facts = [f"degree {kernel.degree}"] if isinstance(kernel, Polynomial) else []
        facts += [f"{name} {value:.4g}" for name, value in values.items() if not isnan(value)]
        things = "features" if isinstance(kernel, Monomials) else "prototypes"
        facts.append(f"{len(self.weights):,} {things} in {self.precision} precision")
        if self.gate is not None:
            facts.append(f"in {len(self.gate.levels):,} local experts")
        return f"{kernel.name}: {', '.join(facts)}"

    def shapley(self, game: Game) -> Callable[[Array], Array] | Estimate | None:
        from rbfit.shapley.mixtures import Euclidean  # Numba is slow to import
        from rbfit.shapley.products import Mixture, Product

        basis, kernel = self.basis, self.basis.kernel

        def scores(X: Array) -> Array:
            return self(X, game.resources)

        if not len(self.weights):
            return lambda X: np.zeros(1)
        if isinstance(kernel, Linear):
            slopes = basis.prototypes.T @ self.weights
            return game.of_sum(basis.scaler, np.arange(len(slopes)), slopes)
        if self.gate is not None:
            return None
        mixture = Mixture.exactly(basis, self.precision)
        if mixture and (product := Product(game, basis, self.weights, mixture)).is_usable:
            return Estimate(product, is_slow=False)
        if isinstance(kernel, Fused) and kernel.distance != "l1":
            euclidean = Euclidean(game, scores, basis, self.weights)
            return Estimate(euclidean, is_slow=euclidean.product is None)
        return None

    def to_onnx(self, X: Any) -> Any:
        from rbfit.onnx.bases import features  # onnx is optional
        from rbfit.onnx.tracing import Traced

        if self.gate is not None:
            raise InputError("Local experts cannot be exported. Compress the model first.")
        if not len(self.weights):  # the output still needs a row for each row
            return X @ np.zeros((len(self.basis.metric), self.weights.shape[1]))
        return Traced(X.graph, features(X.graph, X.name, self.basis)) @ self.weights
