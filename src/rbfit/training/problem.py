"""Training rows with everything that preprocessing learns from them."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.gated import gated_product
from rbfit.compute.pieces import Pieces
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.errors import InputError
from rbfit.kernels import Monomials
from rbfit.model.targets import Target
from rbfit.model.trend import TrendColumns
from rbfit.planning.member import Member
from rbfit.planning.plan import Plan
from rbfit.planning.splits import row_folds
from rbfit.prototypes import SELECTIONS, random_rows
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import Solution, System
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tables.table import Table
from rbfit.widths.learned_kernel import EncodedRows, LearnedKernel

EFFECT_FOLDS = 5


class Problem:
    def __init__(
        self, rows: Rows, plan: Plan, encoder: Encoder | None = None, target: Target | None = None
    ) -> None:
        self.rows = rows
        self.plan = plan
        weights = rows.total_weight
        self.target = target or plan.task.target(rows)
        y = rows.mean(self.observed(rows))
        self.encoder = encoder or Encoder.learn(
            rows.table, weights, plan.unused, y, plan.most_levels, plan.lineup.needs_signatures
        )
        if self.encoder.uses_targets and len(rows) > 1:
            folds = row_folds(rows, EFFECT_FOLDS, plan.seed)
            X = self.encoder.encode_training(rows.table, weights, y, folds)
        else:
            X = self.encoder.encode(rows.table)
        self.trend_columns = TrendColumns.learn(plan.trend, X, weights)
        self.system = System(X, y, weights, self.trend_columns(X), rows.row_groups)
        self.prototypes = X
        if plan.own_prototypes is not None:
            self.prototypes = encode_prototypes(self.encoder, plan.own_prototypes)
        elif plan.n_prototypes < len(rows):
            self.prototypes = random_rows(X, plan.n_prototypes, plan.seed)
        self.every_row = self.prototypes is X and not plan.has_monomials
        self._selected: dict[tuple[LearnedKernel, float | None], Array] = {}
        self.pieces: Pieces | None = None  # of all the rows, once a final solve has needed them

    def detached(self, resources: Resources) -> "Problem":
        """The same rows, to be sent to a worker, or to be solved there with its resources."""
        other = copy(self)
        other.plan, other.pieces = self.plan.detached(resources), None
        return other

    def hold(self, prototypes: Array) -> None:
        """These encoded rows, in place of any that would be chosen."""
        self.prototypes, self.every_row = prototypes, False
        self.plan = replace(self.plan, selection="random")

    def observed(self, rows: Rows) -> Array:
        """(N, t) these observations, as a solver is given them."""
        return self.target.observed(self.plan.task.truth(rows))

    def replicates(self, units: Rows) -> Replicates:
        """Where these units, each with a row of its own, lie in the system."""
        row = self.rows.rows_of(units)
        single = np.bincount(self.rows.unit_rows)[row] == 1
        share = np.minimum(units.total_weight / self.system.weights[row], 1 - 1e-12)
        deviation = units.mean(self.observed(units)) - self.system.y[row]
        return Replicates(row, np.where(single, 1, share), deviation * ~single[:, None])

    def scatter(self) -> float:
        """The squares that merging copies took out of the squared loss."""
        deviations = self.observed(self.rows) - self.system.y[self.rows.owner]
        return float(self.rows.weight @ np.square(deviations).sum(axis=1))

    @cached_property
    def encoded(self) -> EncodedRows:
        encoder, units = self.encoder, self.replicates(self.rows.by_unit())
        return EncodedRows(
            self.system, units, encoder.owners, encoder.is_number, encoder.is_signature
        )

    @cached_property
    def _tamed(self) -> EncodedRows:
        """Widths are learned under the squared loss, whatever the fit's own."""
        loss, rows = self.plan.method.loss, self.encoded
        if loss.solver == "ridge" or not loss.regresses:
            return rows
        system, units, each = rows.system, rows.units, self.rows.by_unit()
        y = loss.tamed(each.mean(self.observed(each)), each.total_weight)
        means = np.column_stack([np.bincount(units.row, units.share * own) for own in y.T])
        units = replace(units, deviation=y - means[units.row])
        return replace(rows, system=replace(system, y=means), units=units)

    def learn(self, member: Member, resources: Resources) -> LearnedKernel:
        system, learned = self.system, member.learn(self._tamed, resources, self.plan.seed)
        if self.plan.method.is_like_ridge:
            return learned
        # The λ that was learned is a ridge's. A sparse penalty's has the units of y, or of y².
        size = mean_and_deviation(system.y, system.weights)[1].mean() or 1.0
        power = {"l1": 1, "l0": 2}.get(self.plan.method.penalty, 0)
        return replace(learned, alpha=float(system.weights.mean() * size**power))

    def matrix(self, learned: LearnedKernel, sigma: float) -> SumMatrix:
        plan = self.plan

        def on(prototypes: Array) -> SumMatrix:
            return SumMatrix(learned.parts(prototypes, sigma), plan.resources)

        if isinstance(learned.kernel, Monomials):
            return on(learned.kernel.exponents(self.system.X.shape[1]))
        if self.every_row or plan.selection == "random":
            return on(self.prototypes)
        # Clusters ignore a common width.
        key = learned, None if plan.selection == "kmeans" else sigma
        if key not in self._selected:
            select, start = SELECTIONS[plan.selection], on(self.prototypes)
            self._selected = {key: select(self.system, start, plan.n_prototypes, plan.seed)}
        return on(self._selected[key])

    def scores(self, matrix: SumMatrix, solution: Solution, X: Array) -> Array:
        if (gate := solution.gate) is not None and solution.prototypes is not None:
            parts = matrix.on(solution.prototypes, matrix.resources).parts
            gate = replace(gate, levels=gate.levels / len(parts))
            products = [
                gated_product(b, gate, a * solution.weights, X, matrix.resources) for a, b in parts
            ]
            return np.sum(products, axis=0)
        return matrix.apply(X, solution.weights) + self.trend_columns(X) @ solution.trend


def encode_prototypes(encoder: Encoder, prototypes: Table) -> Array:
    if not encoder.matches(prototypes):
        raise InputError(
            f"prototypes has {prototypes.n_columns} columns, but X has {len(encoder.codings)}."
        )
    return encoder.encode(prototypes)
