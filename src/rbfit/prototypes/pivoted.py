"""Randomly pivoted Cholesky: rows are drawn in proportion to their residual kernel variance.

Rows are proposed in blocks and thinned by rejection, which gives the same distribution as drawing
one at a time (Epperly, Tropp and Webber, 2024).
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.prototypes.sampling import sample_to_choose_from
from rbfit.solvers.system import System

PROPOSALS = 64  # at once, so that the work is in matrix products
EXPLAINED = 1e-10  # a residual variance below this share of the kernel's diagonal counts as 0


def select(system: System, matrix: KernelOperator, count: int, seed: int) -> Array:
    sample, rng = sample_to_choose_from(system, count, seed), np.random.default_rng(seed)
    X = sample.X
    peak = matrix.on(X[:1]).block().item()
    variances, factor = np.full(len(X), peak), np.empty((len(X), count), order="F")
    chosen: list[int] = []
    while len(chosen) < count and variances.any():
        masses, known = sample.weights * variances, factor[:, : len(chosen)]
        proposed = rng.choice(len(X), PROPOSALS, p=masses / masses.sum())
        columns = matrix.on(X[proposed]).at(X).block() - known @ known[proposed].T
        thresholds = np.maximum(rng.random(PROPOSALS) * variances[proposed], EXPLAINED * peak / 2)
        kept, root = _thinned(columns[proposed], thresholds, count - len(chosen))
        new = factor[:, len(chosen) : len(chosen) + len(kept)]
        new[:] = columns[:, kept]
        dense.solve_upper_from_right(new, root)
        variances -= np.square(new).sum(axis=1)
        variances[variances < EXPLAINED * peak] = 0
        chosen += proposed[kept].tolist()
    return X[np.sort(chosen)]


def _thinned(residual: Array, thresholds: Array, max_kept: int) -> tuple[list[int], Array]:
    """The proposals whose pivots exceed their thresholds, and the Cholesky factor of those."""
    kept: list[int] = []
    root = np.zeros_like(residual)
    for j, threshold in enumerate(thresholds):
        if residual[j, j] > threshold and len(kept) < max_kept:
            root[:, j] = residual[:, j] / np.sqrt(residual[j, j])
            residual -= np.outer(root[:, j], root[:, j])
            kept.append(j)
    return kept, np.asfortranarray(root[np.ix_(kept, kept)])
