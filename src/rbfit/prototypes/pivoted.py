"""Randomly pivoted Cholesky: rows are drawn in proportion to their residual kernel variance.

Rows are proposed in blocks and thinned by rejection, which gives the same distribution as drawing
one at a time (Epperly, Tropp and Webber, 2024).
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.sums import SumMatrix
from rbfit.prototypes.sampling import sample_to_choose_from
from rbfit.solvers.system import System

PROPOSALS = 64
EXPLAINED = 1e-10  # of the kernel's diagonal


def select(system: System, matrix: SumMatrix, count: int, seed: int) -> Array:
    sample, rng = sample_to_choose_from(system, count, seed), np.random.default_rng(seed)
    X = sample.X
    peak = matrix.on(X[:1], matrix.resources).block(X[:1]).item()
    unexplained, factor = np.full(len(X), peak), np.empty((len(X), count), order="F")
    chosen: list[int] = []
    while len(chosen) < count and unexplained.any():
        chances, known = sample.weights * unexplained, factor[:, : len(chosen)]
        proposed = rng.choice(len(X), PROPOSALS, p=chances / chances.sum())
        columns = matrix.on(X[proposed], matrix.resources).block(X) - known @ known[proposed].T
        hurdles = np.maximum(rng.random(PROPOSALS) * unexplained[proposed], EXPLAINED * peak / 2)
        kept, root = _thinned(columns[proposed], hurdles, count - len(chosen))
        new = factor[:, len(chosen) : len(chosen) + len(kept)]
        new[:] = columns[:, kept]
        dense.solve_upper_from_right(new, root)
        unexplained -= np.square(new).sum(axis=1)
        unexplained[unexplained < EXPLAINED * peak] = 0
        chosen += proposed[kept].tolist()
    return X[np.sort(chosen)]


def _thinned(residual: Array, hurdles: Array, most: int) -> tuple[list[int], Array]:
    """Rejection sampling: the proposals whose pivots exceed their hurdles, and their factor."""
    kept: list[int] = []
    root = np.zeros_like(residual)
    for j, hurdle in enumerate(hurdles):
        if residual[j, j] > hurdle and len(kept) < most:
            root[:, j] = residual[:, j] / np.sqrt(residual[j, j])
            residual -= np.outer(root[:, j], root[:, j])
            kept.append(j)
    return kept, np.asfortranarray(root[np.ix_(kept, kept)])
