"""The learned map from a row to the space where a kernel's σ is 1, and its derivatives."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Decaying, Kernel
from rbfit.kernels.basis import mean_width
from rbfit.tables.scaling import Scaler
from rbfit.widths.learned_kernel import Component, Priors, typical_distance


def snapped(values: Array) -> Array:
    """Values of about 1, rounded. A descent magnifies their last bits, which differ with units."""
    return np.round(values * 2.0**24) / 2.0**24


@dataclass(frozen=True, eq=False)
class Position:
    """A component's parameters, each in units of its prior deviation."""

    log_width: Array  # (1,) common to all columns
    widths: Array  # one for each of the user's columns, and for each mark of gaps
    mixing: Array  # (D·D,), or none


class Geometry:
    """u = (z·w)·(I + M), where z is the scaled row, and w is one over the widths."""

    def __init__(
        self,
        kernel: Kernel,
        priors: Priors,
        scaler: Scaler,
        X: Array,
        owners: Array,
        is_number: Array,
    ) -> None:
        """Columns with the same number in `owners` share a width."""
        self.kernel, self.priors = kernel, priors
        self.scaler = scaler
        self.owners = owners
        n_columns = X.shape[1]
        scaled = scaler(X)
        deviations = scaled.std(axis=0)
        self.varies = np.ptp(scaled, axis=0) > 0
        # Numbers start out equal whatever the scaling left, and levels start a distance apart.
        self.units = np.where(is_number & self.varies, deviations, 1.0)
        self.Z = snapped((scaled - scaled.mean(axis=0)) / self.units)
        spread = self.Z.std(axis=0)
        if isinstance(kernel, Decaying) and kernel.distance == "l1":
            spread = np.where(is_number, spread, 2 * spread**2)
        self.typical = 1.5 * typical_distance(kernel, spread)
        self.mixing_unit = priors.mixing_sd / np.sqrt(n_columns)
        self.sizes = (1, owners.max() + 1, n_columns**2 if self.mixing_unit else 0)

    def position(self, vector: Array) -> Position:
        return Position(*np.split(vector, np.cumsum(self.sizes[:-1])))

    def _inverse_widths(self, at: Position) -> Array:
        log_widths = at.log_width + self.priors.width_sd * at.widths[self.owners]
        return np.exp(-log_widths) / self.typical

    def _mixing(self, at: Position) -> Array:
        n_columns = len(self.owners)
        return np.eye(n_columns) + self.mixing_unit * at.mixing.reshape(n_columns, n_columns)

    def project(self, at: Position, rows: Array) -> tuple[Array, Array]:
        """The rows before mixing and after it."""
        Z = self.Z[rows]
        stretched = (Z - Z.mean(axis=0)) * self._inverse_widths(at)
        return stretched, stretched @ self._mixing(at) if self.mixing_unit else stretched

    def pull_back(self, at: Position, stretched: Array, gradient: Array) -> Array:
        """A gradient by the projected rows to one by the parameters, as a vector."""
        by_mixing = np.zeros(0)
        if self.mixing_unit:
            by_mixing = self.mixing_unit * (stretched.T @ gradient).ravel()
            gradient = gradient @ self._mixing(at).T
        by_log_widths = -np.einsum("ij,ij->j", gradient, stretched)
        by_widths = self.priors.width_sd * np.bincount(self.owners, by_log_widths)
        return np.r_[by_log_widths.sum(), by_widths, by_mixing]

    def component(self, at: Position, amplitude: float) -> Component:
        metric = self.varies * self._inverse_widths(at) / self.units
        if self.mixing_unit:
            metric = metric[:, None] * self._mixing(at)
        return Component(amplitude, self.scaler, metric, mean_width(metric))
