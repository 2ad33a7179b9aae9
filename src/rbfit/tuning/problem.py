"""Training rows with everything that preprocessing learns from them."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.errors import InputError
from rbfit.model.trend import TrendColumns
from rbfit.prototypes import random_rows
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.sketched import Sketched
from rbfit.solvers.system import Solver, System
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.tuning.plan import Plan
from rbfit.tuning.recipes import Recipe, Shape
from rbfit.tuning.widths.learning import learn_shape

# An iteration may stop at a residual that is small beside the model's own error.
RESIDUAL_PER_ERROR = 0.1  # which adds at most 0.5% to it
TOLERANCES = (1e-5, 3e-2)


class Problem:
    def __init__(self, rows: Rows, plan: Plan, encoder: Encoder | None = None) -> None:
        self.rows = rows
        self.plan = plan
        weights = rows.total_weight
        self.target = plan.task.target(rows)
        y = rows.mean((plan.task.truth(rows) - self.target.centre) / self.target.unit)
        self.encoder = encoder or Encoder.learn(rows.table, weights, plan.unused, y)
        X = self.encoder.encode_training(rows.table, weights, y, plan.seed)
        self.trend_columns = TrendColumns.learn(plan.trend, X, weights)
        self.system = System(X, y, weights, self.trend_columns(X))
        self.every_row = plan.own_prototypes is None and plan.n_prototypes >= len(rows)
        if plan.own_prototypes is not None:
            self.prototypes = encode_prototypes(self.encoder, plan.own_prototypes)
        else:
            self.prototypes = X if self.every_row else random_rows(X, plan.n_prototypes, plan.seed)

    def shape(self, recipe: Recipe, resources: Resources) -> Shape:
        sources, is_number = self.encoder.sources, self.encoder.is_number
        owners = np.unique(2 * sources + is_number, return_inverse=True)[1]
        return learn_shape(recipe, self.system, owners, is_number, resources, self.plan.seed)

    def matrix(self, shape: Shape, sigma: float) -> SumMatrix:
        return SumMatrix(shape.parts(self.prototypes, sigma), self.plan.resources)

    def solver(self, matrix: SumMatrix, error: float, leave_one_out: bool = False) -> Solver:
        """`error` is the model's expected error over a constant's."""
        plan, system = self.plan, self.system
        if not self.every_row or plan.penalty != "kernel":
            if Sketched.pays(len(system), matrix.size) and not leave_one_out:
                return Sketched(system, matrix, plan.penalty, plan.seed)
            return LeastSquares(system, matrix, plan.penalty)
        if len(system) <= plan.dense_rows:
            return KernelRidge(system, matrix)
        tolerance = np.clip(0 if plan.alphas else RESIDUAL_PER_ERROR * error, *TOLERANCES)
        return MatrixFree(system, matrix, plan.cell_rows, tolerance, plan.precision, plan.seed)


def encode_prototypes(encoder: Encoder, prototypes: Table) -> Array:
    if not encoder.matches(prototypes):
        raise InputError(
            f"prototypes has {prototypes.n_columns} columns, but X has {len(encoder.codings)}."
        )
    return encoder.encode(prototypes)
