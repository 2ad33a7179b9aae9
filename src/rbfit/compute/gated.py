"""Local models, joined by their gate."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.kernels.basis import Basis
from rbfit.kernels.gate import Gate


def gated_product(
    basis: Basis, gate: Gate, V: Array, X: Array, resources: Resources, precision: str = "double"
) -> Array:
    """Σ share·(K·V + level), over the cells that each row reaches."""

    def in_cell(visit: tuple[int, Array, Array]) -> Array:
        cell, rows, shares = visit
        own = gate.prototypes(cell)
        local = replace(basis, prototypes=basis.prototypes[own])
        product = kernel_matrix(local, resources.serial, precision).apply(X[rows], V[own])
        return shares[:, None] * (product + gate.levels[cell])

    out, visits = np.zeros((len(X), V.shape[1])), list(gate.route(X))
    for (_, rows, _), part in zip(visits, resources.map(in_cell, visits), strict=True):
        out[rows] += part
    return out
