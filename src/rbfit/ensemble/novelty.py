"""The rows by which a model knows where its data lie."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.ensemble.synthetic import levels_to_draw, synthetic_rows
from rbfit.kernels import KERNELS
from rbfit.kernels.basis import Basis
from rbfit.model.terms import KernelTerm
from rbfit.model.uncertainty import Novelty
from rbfit.prototypes import random_rows
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import standard

NOVELTY_ROWS, NOVELTY_FOLDS = 500, 10
KNOWN_ROWS = (300, 20_000)


def holds_rows(lead: KernelTerm, X: Array) -> bool:
    """Whether prediction needs the training rows. If not, nothing else may bring them along."""
    return lead.basis.prototypes is X or lead.gate is not None


def known_rows(X: Array, prototypes: Array, seed: int) -> Array:
    """The numbers of enough rows to tell where the data lie."""
    count = len(X) if prototypes is X else _known_count(prototypes)
    return random_rows(np.arange(len(X)), count, seed)


def _known_count(prototypes: Array) -> int:
    return int(np.clip(len(prototypes), *KNOWN_ROWS))


def novelty_of(
    rows: Rows, X: Array, encoder: Encoder, lead: KernelTerm, resources: Resources, seed: int
) -> Novelty:
    """In standardized columns: a learned map is level where a row is most unusual."""
    weights, prototypes = rows.total_weight, lead.basis.prototypes
    scaler = standard(X, weights, encoder.is_number)
    metric = np.full(X.shape[1], 0.1 / np.sqrt(X.shape[1]))
    basis = Basis(KERNELS["exponential"], X, scaler, metric)

    def nearest_other(known: Array, at: Array) -> Array:
        matrix = kernel_matrix(replace(basis, prototypes=known), resources)
        most = np.inf if is_synthetic else 1 - 1e-12  # which is the row itself
        return matrix.reduce(at, lambda K: np.where(most > K, K, 0).max(axis=1))

    def synthetic(some: Array | slice) -> tuple[Array, Array]:
        return synthetic_rows(X[some], weights[some], _known_count(prototypes), seed, drawn)

    if is_synthetic := not holds_rows(lead, X):
        drawn = levels_to_draw(X, encoder, lead)
        # A row is nearer than a new one to what was made from it, so each is left out in turn.
        order = np.random.default_rng(seed + 1).permutation(len(X))
        size = min(max(1, len(X) // NOVELTY_FOLDS), NOVELTY_ROWS)
        folds = [order[start:][:size] for start in range(0, min(len(X), NOVELTY_ROWS), size)]
        similarities = np.concatenate(
            [
                nearest_other(synthetic(np.setdiff1d(order, own) if len(X) > 1 else own)[0], X[own])
                for own in folds
            ]
        )
        known, weights = synthetic(slice(None))
    else:
        numbers = slice(None) if prototypes is X else known_rows(X, prototypes, seed)
        known, weights = X if prototypes is X else X[numbers], weights[numbers]
        similarities = nearest_other(known, random_rows(X, NOVELTY_ROWS, seed + 1))
    uneven = weights if np.ptp(weights) else None
    return Novelty(replace(basis, prototypes=known), np.sort(similarities), uneven, is_synthetic)
