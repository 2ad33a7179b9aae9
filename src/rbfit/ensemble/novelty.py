"""The reference rows against which a model measures how novel a new row is."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.ensemble.synthetic import MAX_MIXED_ROWS, MIN_MIXED_ROWS, levels_to_draw, synthetic_rows
from rbfit.kernels import KERNELS
from rbfit.kernels.basis import Basis
from rbfit.model.terms import KernelTerm
from rbfit.model.uncertainty import Novelty
from rbfit.prototypes import random_rows
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import standard
from rbfit.tables.statistics import with_witnesses

NOVELTY_ROWS, NOVELTY_FOLDS = 500, 10  # held out in all, for ranks to 0.2%; a tenth at a time
REFERENCE_ROWS = (300, 20_000)  # the fewest and the most


def holds_rows(lead: KernelTerm, X: Array) -> bool:
    """Whether the kernel stores the training rows. If not, no other part of the model may."""
    return lead.basis.prototypes is X or lead.gate is not None


def reference_rows(X: Array, prototypes: Array, seed: int) -> Array:
    """The indices of enough rows to show where the data lie."""
    count = len(X) if prototypes is X else _n_reference(prototypes)
    return random_rows(np.arange(len(X)), count, seed)


def _n_reference(prototypes: Array) -> int:
    return int(np.clip(len(prototypes), *REFERENCE_ROWS))


def novelty_of(
    rows: Rows, X: Array, encoder: Encoder, lead: KernelTerm, resources: Resources, seed: int
) -> Novelty:
    """Distances are in standardized columns, since a learned warp is flat beyond the data."""
    weights, prototypes = rows.total_weight, lead.basis.prototypes
    is_synthetic = not holds_rows(lead, X)
    if is_synthetic and len(X) > (most := MIN_MIXED_ROWS * max(len(prototypes), MAX_MIXED_ROWS)):
        kept = with_witnesses(X, np.random.default_rng(seed).permutation(len(X)), most)
        X, weights = X[kept], weights[kept] * (weights.sum() / weights[kept].sum())
    scaler = standard(X, weights, encoder.is_number)
    metric = np.full(X.shape[1], 0.1 / np.sqrt(X.shape[1]))
    basis = Basis(KERNELS["exponential"], X, scaler, metric)

    def nearest_other(points: Array, queries: Array) -> Array:
        matrix = kernel_matrix(replace(basis, prototypes=points), resources)
        limit = np.inf if is_synthetic else 1 - 1e-12  # excludes the row itself
        return matrix.reduce(queries, lambda K: np.where(limit > K, K, 0).max(axis=1))

    def synthetic(subset: Array | slice) -> tuple[Array, Array]:
        return synthetic_rows(X[subset], weights[subset], _n_reference(prototypes), seed, drawn)

    if is_synthetic:
        drawn = levels_to_draw(X, encoder, lead)
        # Synthetic rows lie close to the rows that they are made from, so those are held out.
        order = np.random.default_rng(seed + 1).permutation(len(X))
        size = min(max(1, len(X) // NOVELTY_FOLDS), NOVELTY_ROWS)
        folds = [order[start:][:size] for start in range(0, min(len(X), NOVELTY_ROWS), size)]
        splits = [(np.setdiff1d(order, test) if len(X) > 1 else test, test) for test in folds]
        by_fold = [nearest_other(synthetic(train)[0], X[test]) for train, test in splits]
        similarities = np.concatenate(by_fold)
        kept, weights = synthetic(slice(None))
    else:
        indices = slice(None) if prototypes is X else reference_rows(X, prototypes, seed)
        kept, weights = X if prototypes is X else X[indices], weights[indices]
        similarities = nearest_other(kept, random_rows(X, NOVELTY_ROWS, seed + 1))
    uneven = weights if np.ptp(weights) else None
    return Novelty(replace(basis, prototypes=kept), np.sort(similarities), uneven, is_synthetic)
