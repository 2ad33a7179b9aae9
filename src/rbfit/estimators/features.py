"""The transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.estimators.base import TableEstimator
from rbfit.kernels import Linear, Monomials, Polynomial, Radial
from rbfit.kernels.basis import Basis
from rbfit.model.trend import TRENDS
from rbfit.prototypes import random_rows
from rbfit.tables.columns import as_table
from rbfit.tables.encoder import Encoder, leave_out_columns
from rbfit.tables.scaling import SCALINGS
from rbfit.tuning import options
from rbfit.tuning.planner.sizing import MOST_LEAST_SQUARES_PROTOTYPES
from rbfit.tuning.problem import encode_prototypes


class RBFFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Z[i, j] = k(xᵢ, cⱼ), followed by the trend's columns.

    Parameters
    ----------
    kernel : "gaussian", "laplace", "exponential", "matern32", "matern52", "box", Radial,
        "linear" (⟨x, c⟩) or a Polynomial with its degree (its monomials; no prototypes)
    sigma : the kernel's width in scaled columns
    prototypes : "all" (the rows of `fit` as given), a count of distinct rows, or your own rows
    trend : "none", "constant" (a column of ones) or "linear" (that, and the scaled inputs)
    scale : "none", "standard" or "rank"
    random_state : seeds the choice of a count of prototypes

    Attributes
    ----------
    n_prototypes_ : int
    """

    def __init__(
        self,
        *,
        kernel: str | Radial | Polynomial = "gaussian",
        sigma: float = 1.0,
        prototypes: Any = "all",
        trend: str = "none",
        scale: str = "none",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.prototypes = prototypes
        self.trend = trend
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        kernel = options.kernel(self.kernel)
        trend = options.choice("trend", self.trend, TRENDS)
        scaling = SCALINGS[options.choice("scale", self.scale, SCALINGS)]
        seed = options.seed(self.random_state)
        if not options.is_positive(self.sigma):
            raise InputError(f"sigma must be a positive number, not {self.sigma!r}.")

        if isinstance(kernel, Monomials) and self.sigma != 1:
            raise InputError(f"kernel={kernel.name!r} has no width, so it takes no sigma.")

        table = as_table(X)
        distinct, owner = table.distinct()
        counts = np.bincount(owner).astype(float)
        encoder = Encoder.learn(distinct, counts, leave_out_columns(distinct))
        encoded = encoder.encode(distinct)
        n_inputs = encoded.shape[1]
        if isinstance(kernel, Polynomial):
            prototypes = self._exponents(kernel, n_inputs)
        elif options.is_word(self.prototypes, "all"):
            prototypes = encoded[owner]
        elif options.is_rows(self.prototypes):
            prototypes = encode_prototypes(encoder, encoder.table(self.prototypes))
        else:
            prototypes = random_rows(encoded, options.prototype_count(self.prototypes), seed)

        scaler = scaling(encoded, counts, encoder.is_number)
        self._basis = Basis(kernel, prototypes, scaler, np.full(n_inputs, 1 / self.sigma))
        self.n_prototypes_ = 0 if isinstance(kernel, Polynomial) else len(prototypes)
        self._n_trend_columns = {"none": 0, "constant": 1, "linear": 1 + n_inputs}[trend]
        self._n_features_out = len(prototypes) + self._n_trend_columns
        self._remember_columns(encoder)
        return self

    def _exponents(self, kernel: Polynomial, n_inputs: int) -> Array:
        if kernel.degree is None or not options.is_word(self.prototypes, "all"):
            raise InputError(
                "Polynomial features take a degree, as in Polynomial(degree=2), and no prototypes."
            )
        if (size := kernel.size(n_inputs)) > MOST_LEAST_SQUARES_PROTOTYPES:
            raise InputError(
                f"Degree {kernel.degree} in {n_inputs} columns makes {size:,} monomials. The limit "
                f"is {MOST_LEAST_SQUARES_PROTOTYPES:,}."
            )
        return kernel.exponents(n_inputs)

    def transform(self, X: Any) -> Array:
        table = self._table(X)
        inputs = self._encoder.encode(table)
        basis = self._basis
        if isinstance(basis.kernel, Linear):
            Z = basis.scaler(inputs) @ basis.scaler(basis.prototypes).T
        else:
            Z = kernel_matrix(basis, Resources(options.threads(None))).block(inputs)
        if not self._n_trend_columns:
            return Z
        return np.c_[Z, np.ones(len(Z)), basis.scaler(inputs)[:, : self._n_trend_columns - 1]]
