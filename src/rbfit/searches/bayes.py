"""Bayesian optimization: a Gaussian process of the error, and the largest expected improvement."""

from itertools import product

import numpy as np
from scipy.special import ndtr

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.kernels import MATERN52
from rbfit.kernels.basis import Basis
from rbfit.searches.space import SearchSpace
from rbfit.solvers.conditioning import Conditioned
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.system import System

STARTS = 7  # enough to fit a first surrogate
STEPS = 15  # for about half of the random search's points
CANDIDATES = 1000  # drawn places, which in two dimensions spare an optimizer
WIDTHS = (0.15, 0.3, 0.6)  # as shares of an axis
NOISE = 1e-4  # the errors are exact, so it only keeps the solve stable
NEAR_THE_BEST = 0.05  # added to each log error's excess over the best, so its log is finite


def search(space: SearchSpace) -> None:
    tried = space.draw(STARTS)
    errors = space.log_errors(tried)
    for _ in range(STEPS):
        known = set(map(space.point, tried))
        fresh = {space.point(place): place for place in space.draw(CANDIDATES)}
        candidates = np.array([place for point, place in fresh.items() if point not in known])
        if not len(candidates):
            return
        # Without the logarithm, huge errors far from the best would dominate the surrogate.
        heights = np.log(errors - errors.min() + NEAR_THE_BEST)
        best = candidates[[_expected_improvement(tried, heights, candidates).argmax()]]
        tried, errors = np.r_[tried, best], np.r_[errors, space.log_errors(best)]


def _expected_improvement(tried: Array, heights: Array, candidates: Array) -> Array:
    y, ones = heights[:, None], np.ones(len(tried))

    def surrogate(widths: Array) -> KernelRidge:
        matrix = KernelOperator.of(Basis.on_points(MATERN52, tried / widths), Resources())
        return KernelRidge(System(tried / widths, y, ones, ones[:, None]), matrix)

    def left_out_error(widths: Array) -> float:
        return float(np.square(surrogate(widths).solve(NOISE, True).left_out - y).sum())

    widths = min(map(np.array, product(WIDTHS, repeat=tried.shape[1])), key=left_out_error)
    model = surrogate(widths)
    mean, at = model.solve(NOISE), candidates / widths
    gain = heights.min() - (model.operator.at(at) @ mean.weights + mean.trend)[:, 0]
    posterior = Conditioned(model.operator, NOISE * ones, ones[:, None])
    variance = posterior.variance(at, np.ones((len(at), 1)))
    amplitude = np.vdot(y, mean.weights) / len(y)
    deviation = np.sqrt(np.maximum(amplitude * variance, 1e-12))
    z = gain / deviation
    return gain * ndtr(z) + deviation * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
