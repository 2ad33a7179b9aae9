"""One width and λ for a table with about as many columns as rows.

Such a table is often all but linear. That limit, a huge σ with a tiny λ, lies at the end of a long
valley that a descent does not reach. But one eigendecomposition for each σ gives every λ.
The marginal likelihood chooses σ. It often finds no noise at all here, so leave-one-out chooses λ.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import eigh, null_space

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Kernel
from rbfit.kernels.basis import Basis
from rbfit.model.learned_kernel import Component, LearnedKernel, typical_distance
from rbfit.solvers.system import System
from rbfit.tables.scaling import Scaler
from rbfit.tables.statistics import mean_and_deviation

MAX_ROWS = 800  # since each width takes an eigendecomposition
# Over the typical distance. The first makes a ridge, and another must be clearly likelier.
WIDTHS = (300, 30, 10, 3)
CURVED_MARGIN = 2.0  # in log likelihood
ALPHAS = np.logspace(-7, 3, 81)  # over K's mean eigenvalue


def likeliest(
    kernel: Kernel, scalers: Sequence[Scaler], system: System, resources: Resources, seed: int
) -> LearnedKernel:
    system = system.take(np.random.default_rng(seed).permutation(len(system))[:MAX_ROWS])
    candidates = (
        each for scaler in scalers for each in _by_width(kernel, scaler, system, resources)
    )
    return min(candidates, key=lambda learned: learned.nll)


def _by_width(
    kernel: Kernel, scaler: Scaler, system: System, resources: Resources
) -> Iterator[LearnedKernel]:
    roots = np.sqrt(system.weights)
    contrasts = roots[:, None] * null_space(roots[None])  # which a constant does not change
    deviation = mean_and_deviation(system.y, system.weights)[1]
    y = contrasts.T @ (system.y / np.where(deviation > 0, deviation, 1))
    typical = typical_distance(kernel, scaler(system.X).std(axis=0))
    for width in WIDTHS:
        resources.check_clock()
        sigma, ones = width * typical, np.ones(system.X.shape[1])
        K = kernel_matrix(Basis(kernel, system.X, scaler, ones / sigma), resources).block(system.X)
        values, vectors = eigh(contrasts.T @ (K - 1) @ contrasts)
        alphas = ALPHAS * max(values.mean(), 1e-30)
        variances, along = np.maximum(values, 0) + alphas[:, None], vectors.T @ y
        errors = _left_out(contrasts @ vectors, along, variances, system.weights)
        alpha, nll = float(alphas[np.argmin(errors)]), _min_nll(along, variances)
        nll += CURVED_MARGIN * (width != WIDTHS[0])
        component = Component(1.0, scaler, ones / sigma, sigma)
        yield LearnedKernel(kernel, [component], sigma, alpha, error=0.0, nll=nll)


def _min_nll(along: Array, variances: Array) -> float:
    """`along` is the targets in K's eigenvectors, and `variances` has a row for each λ."""
    energies = (np.square(along).sum(axis=1) / variances).sum(axis=1) + 1e-300
    return float((np.log(variances).sum(axis=1) + len(along) * np.log(energies)).min() / 2)


def _left_out(vectors: Array, along: Array, variances: Array, weights: Array) -> Array:
    """The weighted squares of the leave-one-out residuals, for each λ."""
    squares = [np.square((vectors / each) @ along).sum(axis=1) for each in variances]
    return (squares / np.square((1 / variances) @ np.square(vectors).T)) @ weights
