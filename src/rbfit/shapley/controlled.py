"""Sampling with a control variate: a Gaussian-kernel surrogate, with known Shapley values."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.kernels import Decaying
from rbfit.kernels.basis import Basis, inverse_widths
from rbfit.shapley.products import Mixture, Product
from rbfit.shapley.sampling import MIN_ORDERS, EuclideanSampler, Sampler

CENTRES = (250, 1000)  # a quarter of the function's own prototypes, within these
ROWS_PER_CENTRE = 8  # so that the surrogate does not overfit
RIDGE = 1e-8  # for each row: enough to keep the weights fit for single precision
MIN_GAIN = 2  # the surrogate is used only if it divides the orders needed by this much


def controlled(sampler: Sampler, like: Basis) -> Sampler:
    """`sampler` with a Gaussian surrogate of the widths of `like`, if that saves enough orders."""
    game = sampler.game
    if (needed := sampler.orders_needed()) < MIN_GAIN * MIN_ORDERS:
        return sampler
    basis = replace(like, metric=inverse_widths(like.metric))
    if not (spread := game.spread(basis)) > 0:
        return sampler
    count = int(np.clip(len(like.prototypes) // 4, *CENTRES))
    X = game.mixed_rows(n := ROWS_PER_CENTRE * count)
    kernel = Decaying("gaussian", "squared", 1 / spread)
    basis = replace(basis, kernel=kernel, prototypes=X[::ROWS_PER_CENTRE])
    matrix = kernel_matrix(basis, game.resources)
    K = matrix.new_block(matrix.project(X))
    K -= K.mean(axis=0)
    weights = solve(K.T @ K + RIDGE * n * np.eye(count), K.T @ sampler.function(X), assume_a="pos")
    candidate = Controlled(sampler, basis, weights)
    pays = candidate.product.is_usable and MIN_GAIN * candidate.orders_needed() < needed
    return candidate if pays else sampler


class Controlled(Sampler):
    """Samples only the difference between the function and its Gaussian surrogate."""

    def __init__(self, whole: Sampler, basis: Basis, weights: Array) -> None:
        game = whole.game
        model = kernel_matrix(basis, game.resources).bound_to(weights)
        super().__init__(game, lambda X: whole.function(X) - model(X))
        self.whole, self.part = whole, EuclideanSampler(game, model, basis, weights)
        mixture = Mixture.exactly(basis, self.part.precision)
        assert mixture is not None
        self.product = Product(game, basis, weights, mixture)

    def worths(self, X: Array, places: Array, starts: Array) -> Array:
        return self.whole.worths(X, places, starts) - self.part.worths(X, places, starts)

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        surrogate, variances = self.product(X, tolerances / 4)
        rest, more = super().__call__(X, np.maximum(tolerances - variances, tolerances / 2))
        return surrogate + rest, variances + more
