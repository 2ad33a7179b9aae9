"""Training rows with everything that preprocessing learns from them."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.errors import InputError
from rbfit.kernels.basis import Basis
from rbfit.model.trend import TrendColumns
from rbfit.prototypes import random_rows
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import Solver, System
from rbfit.tables.encoder import Encoder, Unused
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import SCALINGS
from rbfit.tables.table import Table
from rbfit.tuning.planner import Plan


class Problem:
    def __init__(self, rows: Rows, plan: Plan, unused: dict[int, Unused]) -> None:
        self.rows = rows
        self.plan = plan
        weights = rows.total_weight
        self.encoder = Encoder.learn(rows.table, weights, unused)
        X = self.encoder.encode(rows.table)
        self.scaler = SCALINGS[plan.scale](X, weights, self.encoder.is_number)
        self.trend_columns = TrendColumns.learn(plan.trend, X, weights)
        self.target = plan.task.target(rows)
        y = rows.mean(self.target.scores(plan.task.truth(rows)))
        self.system = System(self.scaler(X), y, weights, self.trend_columns(X))
        if plan.own_prototypes is None:
            self.prototypes = random_rows(self.system.X, plan.n_prototypes, plan.seed)
        else:
            self.prototypes = self.scaler(encode_prototypes(self.encoder, plan.own_prototypes))

    def typical_distance(self) -> float:
        """Between two rows, in the units of the kernel's σ."""
        deviations = self.system.X.std(axis=0)
        norm = 1 if self.plan.kernel.distance == "l1" else 2
        return float(np.linalg.norm(deviations, norm)) or 1.0

    def basis(self, sigma: float) -> Basis:
        metric = np.full(self.prototypes.shape[1], 1 / sigma)
        return Basis(self.plan.kernel, self.prototypes, metric)

    def solver(self, basis: Basis) -> Solver:
        plan, system = self.plan, self.system
        matrix = kernel_matrix(basis, plan.resources)
        every_row = plan.own_prototypes is None and len(self.prototypes) == len(system)
        if every_row and plan.penalty == "kernel":
            return KernelRidge(system, matrix)
        return LeastSquares(system, matrix, plan.penalty)


def encode_prototypes(encoder: Encoder, prototypes: Table) -> Array:
    if not encoder.matches(prototypes):
        raise InputError(
            f"prototypes has {prototypes.n_columns} columns, but X has {len(encoder.codings)}."
        )
    return encoder.encode(prototypes)
