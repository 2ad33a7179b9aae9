"""A column term fitted again under the squared loss, with its ramps, penalties and cuts held."""

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.model.column_terms import Additive, ColumnTerm
from rbfit.solvers.system import System


def predictions(term: ColumnTerm, system: System, X: Array, stiffness: float = 1.0) -> Array:
    """At X, of a fit to the system with `stiffness` times the penalties. It is linear in y."""
    weights = system.weights
    mean = weights @ system.y / weights.sum()
    residuals = system.y - mean
    if isinstance(term, Additive):
        Z = term.ramps(system.X)
        hessian = (Z.T * weights) @ Z + stiffness * np.diag(term.penalties)
        return mean + term.ramps(X) @ solve(hessian, (Z.T * weights) @ residuals, assume_a="sym")
    predicted, n_boxes = np.tile(mean, (len(X), 1)), term.values.shape[1]
    starts = np.arange(len(system) + 1)
    for own, new in zip(term.boxes(system.X), term.boxes(X), strict=True):
        shares = weights / (np.bincount(own, weights) + stiffness * term.alpha)[own]
        means = csr_array((shares, own, starts), (len(system), n_boxes)).T
        values = term.rate * (means @ residuals)
        residuals -= values[own]
        predicted += values[new]
    return predicted
