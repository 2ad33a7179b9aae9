"""Terms that predict sooner, within a bound on the change in their scores."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.model.terms import KernelTerm
from rbfit.prototypes import random_rows

PROBED_ROWS = 500  # enough for the size of a change, at a small share of the solve
# Of the member's validation error: the root mean square, which adds 0.08% to it, and the largest.
MAX_CHANGE = (0.04, 0.25)
COUNTS = (1000, 2000, 3000)  # of prototypes. Each costs a factorization.
MIN_SAVING = 3  # the factor in prototypes that is worth those
JITTER = 1e-10  # a broad kernel's matrix is singular to rounding
PROBE_MARGIN = 3  # over the largest rounding error that the probed rows show


def thinned(term: KernelTerm, error: float, resources: Resources) -> KernelTerm:
    """A broad term on its heaviest prototypes alone, at which it keeps its values."""
    prototypes, order = term.basis.prototypes, np.argsort(-np.square(term.weights).sum(axis=1))
    counts = [n for n in COUNTS if MIN_SAVING * n <= len(order) and 16 * n**2 < resources.memory]
    if not counts:
        return term
    probes = prototypes[random_rows(order[counts[-1] :], PROBED_ROWS, seed=0)]
    scores = term(np.r_[probes, prototypes[order[: counts[-1]]]], resources)
    expected, values = np.vsplit(scores, [len(probes)])
    for count in counts:
        basis = replace(term.basis, prototypes=prototypes[order[:count]])
        operator = KernelOperator.of(basis, resources)
        factor = dense.Cholesky(operator.block(), np.full(count, JITTER), resources)
        if not factor.exists:
            break
        weights = cho_solve((factor.L, True), values[:count], check_finite=False)
        change = np.abs(operator.at(probes) @ weights - expected) / error
        excess = max(
            np.sqrt(np.square(change).mean()) / MAX_CHANGE[0], change.max() / MAX_CHANGE[1]
        )
        if excess <= 1:
            return replace(term, basis=basis, weights=weights, precision="double")
        if excess > counts[-1] / count:  # the change falls no faster than the count grows
            break
    return term


def in_single(term: KernelTerm, tolerance: Array, resources: Resources) -> KernelTerm:
    """The term in single precision, if its rounding on sampled rows is within the tolerance. This
    is measured, since a bound takes every kernel value as 1, far too much for a narrow kernel."""
    X = random_rows(term.basis.prototypes, PROBED_ROWS, seed=0)
    single = replace(term, precision="single")
    rounding = np.abs(single(X, resources) - term(X, resources))
    return single if (PROBE_MARGIN * rounding <= tolerance).all() else term
