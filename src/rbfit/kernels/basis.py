"""A kernel placed on prototypes."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Kernel
from rbfit.tables.scaling import Affine, Scaler

ROWS_FOR_AN_ORIGIN = 200


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions x ↦ k(scaler(x)·metric, scaler(cⱼ)·metric), one for each prototype cⱼ."""

    kernel: Kernel
    prototypes: Array  # (m, D) encoded rows, or the exponents of monomials
    scaler: Scaler
    metric: Array  # (D,) one over each column's width, or a matrix of D rows

    @classmethod
    def on_points(cls, kernel: Kernel, points: Array) -> "Basis":
        """For points that already lie in the space where σ is 1."""
        ones = np.ones(points.shape[1])
        return cls(kernel, points, Affine(0 * ones, ones), ones)

    def stretch(self, scaled: Array) -> Array:
        """Scaled rows in the space where the kernel's σ is 1."""
        return scaled * self.metric if self.metric.ndim == 1 else scaled @ self.metric

    def centres(self, scaled: Array | None = None) -> tuple[Array, Array]:
        """The centred and stretched prototypes, and their median in scaled columns."""
        scaled = self.scaler(self.prototypes) if scaled is None else scaled
        # With most rows near 0, sparse distances have little to correct and squares cancel less.
        origin = np.median(scaled[:: 1 + len(scaled) // ROWS_FOR_AN_ORIGIN], axis=0)
        return self.stretch(scaled - origin), origin


def inverse_widths(metric: Array) -> Array:
    """(D,) how far a metric stretches each column."""
    return np.linalg.norm(metric.reshape(len(metric), -1), axis=1)


def mean_width(metric: Array) -> float:
    """The geometric mean of the widths, over the columns whose width is finite."""
    lengths = inverse_widths(metric)
    return float(np.exp(-np.log(lengths[lengths > 0]).mean())) if lengths.any() else 1.0
