"""The matrix S of a column term's fit ŷ = S·y, with its ramps, penalties and cuts held fixed."""

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.model.column_terms import Additive, ColumnTerm


def smoother(term: ColumnTerm, X: Array, weights: Array) -> tuple[Array, Array]:
    """Two factors of S, under the squared loss. Both kinds fit the deviations from the mean."""
    mean, n = weights / weights.sum(), len(X)
    if isinstance(term, Additive):
        Z = term.ramps(X)
        right = solve((Z.T * weights) @ Z + np.diag(term.penalties), Z.T * weights, assume_a="pos")
        return np.c_[Z, 1 - Z @ right.sum(axis=1)], np.r_[right, [mean]]
    residuals = np.eye(n) - mean
    for box in term.boxes(X).T:
        totals = np.bincount(box, weights)
        means = csr_array((weights / (totals + term.alpha)[box], (box, np.arange(n))))
        residuals -= (term.rate * (means @ residuals))[box]
    return np.eye(n) - residuals, np.eye(n)
