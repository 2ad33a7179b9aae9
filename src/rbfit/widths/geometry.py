"""The learned map from a row to the space where a kernel's σ is 1, and its derivatives."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels import Kernel
from rbfit.kernels.basis import mean_width
from rbfit.model.learned_kernel import Component, typical_distance
from rbfit.tables.scaling import Scaler, Warp
from rbfit.widths.priors import Priors

# In a column's deviations. Without noise, a descent may narrow the width of a category without
# end, and the rounding of so stretched a column would swamp the fit.
MIN_WIDTH = 1e-6


def snapped(values: Array, exact: bool = False) -> Array:
    """Values of about 1, rounded. A descent magnifies their last bits, which differ with units."""
    return values if exact else np.round(values * 2.0**24) / 2.0**24


@dataclass(frozen=True, eq=False)
class Position:
    """A component's parameters, each in units of its prior deviation."""

    log_width: Array  # (1,) common to all columns
    widths: Array  # one for each of the user's columns, and for each mark of gaps
    warping: Array  # one for each knot of a Warp, for the segment that ends there; or none
    mixing: Array  # (D·D,), or none


class Geometry:
    """u = (z·w)·(I + M), where z is the scaled and warped row, and w is one over the widths."""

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
        self.Z = snapped((scaled - scaled.mean(axis=0)) / self.units, priors.noiseless)
        self.typical = 1.5 * typical_distance(kernel, self.Z.std(axis=0))
        self.mixing_unit = priors.mixing_sd / np.sqrt(n_columns)
        self.warping = (
            _Warping(scaler, X, self.units) if priors.warp_sd and isinstance(scaler, Warp) else None
        )
        n_warping = len(self.warping.rises) if self.warping else 0
        self.sizes = (1, owners.max() + 1, n_warping, n_columns**2 if self.mixing_unit else 0)

    def position(self, vector: Array) -> Position:
        ends = list(accumulate(self.sizes))
        return Position(*(vector[start:stop] for start, stop in pairwise([0, *ends])))

    def _inverse_widths(self, at: Position) -> Array:
        log_widths = at.log_width + self.priors.width_sd * at.widths[self.owners]
        return np.exp(-log_widths) / self.typical

    def _mixing(self, at: Position) -> Array:
        n_columns = len(self.owners)
        return np.eye(n_columns) + self.mixing_unit * at.mixing.reshape(n_columns, n_columns)

    def _slopes(self, at: Position) -> Array:
        return np.exp(self.priors.warp_sd * at.warping)

    def project(self, at: Position, rows: Array) -> tuple[Array, Array]:
        """The rows before mixing and after it."""
        Z = self.warping.apply(self._slopes(at), rows) if self.warping else self.Z[rows]
        stretched = (Z - Z.mean(axis=0)) * self._inverse_widths(at)
        return stretched, stretched @ self._mixing(at) if self.mixing_unit else stretched

    def backward(self, at: Position, rows: Array, stretched: Array, gradient: Array) -> Array:
        """A gradient by the projected rows to one by the parameters, as a vector."""
        by_mixing = by_warping = np.zeros(0)
        if self.mixing_unit:
            by_mixing = self.mixing_unit * (stretched.T @ gradient).ravel()
            gradient = gradient @ self._mixing(at).T
        by_log_widths = -np.einsum("ij,ij->j", gradient, stretched)
        if self.warping:
            by_slopes = self.warping.backward(rows, gradient * self._inverse_widths(at))
            by_warping = self.priors.warp_sd * self._slopes(at) * by_slopes
        by_widths = self.priors.width_sd * np.bincount(self.owners, by_log_widths)
        return np.concatenate([[by_log_widths.sum()], by_widths, by_warping, by_mixing])

    def component(self, at: Position, amplitude: float) -> Component:
        scaler = self.warping.warp(self._slopes(at)) if self.warping else self.scaler
        metric = self.varies * np.minimum(self._inverse_widths(at), 1 / MIN_WIDTH) / self.units
        if self.mixing_unit:
            metric = metric[:, None] * self._mixing(at)
        return Component(amplitude, scaler, metric, mean_width(metric))


class _Warping:
    """A Warp as a linear function of the slopes of its segments."""

    def __init__(self, warp: Warp, X: Array, units: Array) -> None:
        self.base = warp
        counts = np.diff(warp.starts)
        self.units = np.repeat(units, counts)
        self.firsts = np.repeat(warp.starts[:-1], counts)
        self.lasts = np.repeat(warp.starts[1:] - 1, counts)
        self.rises = snapped(np.diff(warp.values, prepend=0) / self.units)
        self.rises[warp.starts[:-1]] = 0
        # Each cell is the knot at or after it, less a share of the segment that ends there.
        places = snapped(replace(warp, values=np.arange(len(warp.knots), dtype=float))(X))
        self.knots = np.ceil(places).astype(np.intp, order="C")
        self.shortfalls = self.knots - places

    def _heights(self, rises: Array) -> Array:
        totals = np.cumsum(rises)
        return totals - totals[self.firsts]

    def apply(self, slopes: Array, rows: Array) -> Array:
        rises, knots = self.rises * slopes, self.knots[rows]
        return self._heights(rises)[knots] - self.shortfalls[rows] * rises[knots]

    def backward(self, rows: Array, gradient: Array) -> Array:
        knots, size = self.knots[rows].ravel(), len(self.rises)
        at_knot = np.bincount(knots, gradient.ravel(), size)
        totals = np.cumsum(at_knot)
        at_or_after = totals[self.lasts] - totals + at_knot
        short = np.bincount(knots, (gradient * self.shortfalls[rows]).ravel(), size)
        return self.rises * (at_or_after - short)

    def warp(self, slopes: Array) -> Warp:
        return replace(self.base, values=self._heights(self.rises * slopes) * self.units)
