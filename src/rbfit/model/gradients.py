"""How a term's scores change with a row. Each gradient is (n, t, D), by the encoded columns."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.gradient import by_rows
from rbfit.compute.resources import Resources
from rbfit.kernels.gate import Gate, crossed, crossing_slope
from rbfit.model.column_terms import Additive, ColumnTerm
from rbfit.model.terms import Term
from rbfit.tables.codings import Number
from rbfit.tables.encoder import Encoder


def term_gradient(term: Term | ColumnTerm, X: Array, resources: Resources) -> Array:
    if isinstance(term, Additive):
        return term.ramps.gradient(X, term.weights)
    if not isinstance(term, Term) or not len(term.weights):  # a box is level
        return np.zeros((len(X), 1, X.shape[1]))
    resources = replace(resources, device=None)
    if term.gate is None:
        return by_rows(term.basis, term.weights, X, resources)
    return _below(0 if len(term.gate.children) else ~0, term, term.gate, X, resources)[1]


def _below(
    node: int, term: Term, gate: Gate, X: Array, resources: Resources
) -> tuple[Array, Array]:
    """The scores of the cells below a node of the gate, and their gradient."""
    if node < 0:
        own = gate.prototypes(~node)
        basis, weights = (
            replace(term.basis, prototypes=term.basis.prototypes[own]),
            term.weights[own],
        )
        scores = kernel_matrix(basis, resources).apply(X, weights) + gate.levels[~node]
        return scores, by_rows(basis, weights, X, resources)
    along, band = gate.scaler(X) @ gate.directions[node], gate.bands[node]
    second = crossed(along, band)
    by_second = crossing_slope(along, band)[:, None] * gate.directions[node] * gate.scaler.slopes(X)
    scores = np.zeros((len(X), term.weights.shape[1]))
    gradient = np.zeros((*scores.shape, X.shape[1]))
    for child, share, sign in zip(gate.children[node], (1 - second, second), (-1, 1), strict=True):
        if (rows := share > 0).any():
            own_scores, own_gradient = _below(int(child), term, gate, X[rows], resources)
            scores[rows] += share[rows, None] * own_scores
            gradient[rows] += share[rows, None, None] * own_gradient
            gradient[rows] += sign * own_scores[:, :, None] * by_second[rows, None]
    return scores, gradient


def by_user_columns(encoder: Encoder, values: Array, with_dates: bool = False) -> Array:
    """A last axis of encoded columns to one of the user's, with NaN where that is no number."""
    out = np.full((*values.shape[:-1], len(encoder.codings)), np.nan)
    for column, coding in enumerate(encoder.codings):
        if isinstance(coding, Number) and (with_dates or not coding.is_date):
            out[..., column] = values[..., np.searchsorted(encoder.sources, column)]
    return out
