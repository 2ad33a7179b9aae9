"""What every way of fitting ends in: an encoder, terms, a trend and a link."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.compute.resources import Resources, row_slices, serial_blas
from rbfit.kernels.basis import Basis
from rbfit.model.classes import Classes
from rbfit.model.targets import Target
from rbfit.model.trend import Trend
from rbfit.tables.encoder import Encoder
from rbfit.tables.scaling import Scaler
from rbfit.tables.table import Table

CELLS_PER_BATCH = 2**22


@dataclass(frozen=True, eq=False)
class Term:
    """Σⱼ wⱼ·k(scaler(x), cⱼ), on encoded rows."""

    scaler: Scaler
    basis: Basis
    weights: Array  # (m, t)
    precision: str
    sigma: float
    alpha: float

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or len(self.weights) != len(self.basis.prototypes):
            raise ValueError("a term needs one row of weights for each prototype")


@dataclass(frozen=True, eq=False)
class Model:
    encoder: Encoder
    terms: tuple[Term, ...]
    trend: Trend
    link: Target | Classes

    @property
    def n_prototypes(self) -> int:
        return sum(len(term.weights) for term in self.terms)

    def scores(self, table: Table, resources: Resources) -> Array:
        """(n, t) before the link."""
        out = np.empty((len(table), len(self.trend.intercept)))
        matrices = [kernel_matrix(term.basis, resources, term.precision) for term in self.terms]
        width = len(self.encoder.sources) + out.shape[1]
        step = resources.rows_that_fit(16 * width, most=CELLS_PER_BATCH // width)
        with serial_blas:
            for rows in row_slices(len(table), step):
                X = self.encoder.encode(table.take(rows))
                out[rows] = self.trend(X)
                for term, matrix in zip(self.terms, matrices, strict=True):
                    out[rows] += matrix.apply(term.scaler(X), term.weights)
        return out
