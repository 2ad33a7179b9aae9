"""Local experts, joined by their gate."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.gradient import by_rows
from rbfit.compute.resources import Resources
from rbfit.kernels.basis import Basis
from rbfit.kernels.gate import Gate, crossed, crossing_slope


def gated_product(
    basis: Basis, gate: Gate, V: Array, X: Array, resources: Resources, precision: str = "double"
) -> Array:
    """Σ share·(K·V + level), over the experts that each row reaches."""

    def of_expert(visit: tuple[int, Array, Array]) -> Array:
        expert, rows, shares = visit
        span = gate.prototypes(expert)
        local = replace(basis, prototypes=basis.prototypes[span])
        product = kernel_matrix(local, resources.serial, precision).apply(X[rows], V[span])
        return shares[:, None] * (product + gate.levels[expert])

    out, visits = np.zeros((len(X), V.shape[1])), list(gate.route(X))
    for (_, rows, _), part in zip(visits, resources.map(of_expert, visits), strict=True):
        out[rows] += part
    return out


def gated_gradient(basis: Basis, gate: Gate, V: Array, X: Array, resources: Resources) -> Array:
    """(n, t, D) of `gated_product`."""

    def below(node: int, X: Array) -> tuple[Array, Array]:
        """The scores of the experts below a node, and their gradient."""
        if node < 0:
            span = gate.prototypes(~node)
            expert = replace(basis, prototypes=basis.prototypes[span])
            scores = kernel_matrix(expert, resources).apply(X, V[span]) + gate.levels[~node]
            return scores, by_rows(expert, V[span], X, resources)
        direction, band = gate.directions[node], gate.bands[node]
        second = crossed(along := gate.scaler(X) @ direction, band)
        by_second = crossing_slope(along, band)[:, None] * direction * gate.scaler.slopes(X)
        scores = np.zeros((len(X), V.shape[1]))
        gradient = np.zeros((*scores.shape, X.shape[1]))
        sides = zip(gate.children[node], (1 - second, second), (-1, 1), strict=True)
        for child, share, sign in sides:
            if (rows := share > 0).any():
                child_scores, child_gradient = below(int(child), X[rows])
                scores[rows] += share[rows, None] * child_scores
                gradient[rows] += share[rows, None, None] * child_gradient
                gradient[rows] += sign * child_scores[:, :, None] * by_second[rows, None]
        return scores, gradient

    return below(0 if len(gate.children) else ~0, X)[1]
