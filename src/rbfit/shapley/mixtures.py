"""Shapley values for kernels of the Euclidean distance, by way of a few Gaussians.

A Gaussian is a product over the columns, and Matérn kernels and their like are mixtures of
Gaussians. A handful, with the same weights, give the function to well within the tolerance.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.distances import DTYPES
from rbfit.kernels import Decaying
from rbfit.kernels.basis import Basis
from rbfit.shapley.controlled import controlled
from rbfit.shapley.game import Game, gap_shares
from rbfit.shapley.products import Mixture, Product
from rbfit.shapley.sampling import EuclideanSampler, Sampler

RATES = 2.0 ** np.arange(-7, 14)  # over the mean squared distance: from flat to narrow
FITTED_ROWS = 1000  # many for each rate
MAX_GAUSSIANS = 12  # each costs as much as a Gaussian kernel
MISFIT = 0.25  # the largest root mean square error of a mixture, as a share of the tolerance
ROUNDING = 3  # in units of the precision's epsilon times the weights' norm


class Euclidean:
    """Shapley values by a mixture of Gaussians, or by sampling for a row that it fits badly."""

    def __init__(
        self, game: Game, function: Callable[[Array], Array], basis: Basis, weights: Array
    ) -> None:
        self.game, self.function, self.basis, self.weights = game, function, basis, weights
        self.base, self.product = function(game.background).mean(axis=0), None
        if basis.metric.ndim == 1 and (fit := _fitted(game, function, basis, weights)):
            product, self.misfit = Product(game, basis, weights, fit[0]), fit[1]
            self.product = product if product.is_usable else None

    @cached_property
    def _sampler(self) -> Sampler:
        sampler = EuclideanSampler(self.game, self.function, self.basis, self.weights)
        return controlled(sampler, self.basis)

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        if self.product is None:
            return self._sampler(X, tolerances)
        values, variances = self.product(X, tolerances)
        variances += np.square(self.misfit)[:, None]
        gaps = self.function(X) - self.base - values.sum(axis=2)
        shares = gap_shares(values, gaps)  # within this term, so that only its columns get any
        values, variances = values + shares, variances + np.square(shares)
        if (missed := (np.abs(gaps) > 2 * self.game.tolerance).any(axis=1)).any():
            values[missed], variances[missed] = self._sampler(X[missed], tolerances[missed])
        return values, variances


def _fitted(
    game: Game, function: Callable[[Array], Array], basis: Basis, weights: Array
) -> tuple[Mixture, Array] | None:
    """The smallest mixture that fits on crosses of background rows, and its (t,) error, or None."""
    X = game.mixed_rows(FITTED_ROWS)
    if not (spread := game.spread(basis)) > 0:
        return None
    rates = RATES / spread
    unit = replace(basis, kernel=Decaying("gaussian", "squared"))  # so one compiled kernel serves
    bases = (replace(unit, metric=np.sqrt(rate) * basis.metric) for rate in rates)
    values = [kernel_matrix(gaussian, game.resources).apply(X, weights) for gaussian in bases]
    scaled = np.array([*values, function(X)]) / game.tolerance
    *columns, target = (scaled - scaled.mean(axis=1, keepdims=True)).reshape(len(scaled), -1)
    root = np.linalg.qr(np.column_stack([*columns, target]) / len(X) ** 0.5).R
    norm = np.linalg.norm(weights / game.tolerance)
    for precision in ("single", "double"):
        noise = ROUNDING * np.finfo(DTYPES[precision]).eps * norm
        if (fit := _fewest(root, noise)) and len(fit[0]) <= MAX_GAUSSIANS:
            kept, amplitudes, misfit = fit
            return Mixture(rates[kept], amplitudes, precision), misfit * game.tolerance
    return None


def _fewest(root: Array, noise: float) -> tuple[list[int], Array, float] | None:
    """The columns of `root` that backward elimination keeps to fit its last, their amplitudes and
    the error, or None. Rounding adds `noise` times each amplitude to the error."""

    def solved(kept: list[int]) -> tuple[list[int], Array, float]:
        design = np.r_[root[:, kept], noise * np.eye(len(kept))]
        target = np.r_[root[:, -1], [0] * len(kept)]
        amplitudes = np.linalg.lstsq(design, target)[0]
        return kept, amplitudes, float(np.linalg.norm(design @ amplitudes - target))

    best, trial = None, solved(list(range(root.shape[1] - 1)))
    while trial[2] <= MISFIT:
        kept, best = trial[0], trial
        if len(kept) == 1:
            break
        trial = min((solved([k for k in kept if k != out]) for out in kept), key=lambda fit: fit[2])
    return best
