"""Predictions for rows by fits that did not see them."""

from collections.abc import Sequence

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.errors import IllConditioned
from rbfit.kernels.basis import Basis
from rbfit.solvers.system import Solution
from rbfit.tables.encoder import Unused
from rbfit.tables.rows import Rows
from rbfit.tuning.planner import MOST_TUNING_ROWS, Plan
from rbfit.tuning.problem import Problem
from rbfit.tuning.splits import Split
from rbfit.tuning.tasks import Validated


class Fold:
    """A problem and the rows that judge it. With none held out, leave-one-out judges it."""

    def __init__(self, problem: Problem, held_out: Rows | None = None) -> None:
        self.problem = problem
        self.judged = problem.rows if held_out is None else held_out
        self.X = None if held_out is None else problem.encoder.encode(held_out.table)

    def predict(self, sigma: float, alphas: Sequence[float]) -> list[Array]:
        """For each λ, the judged observations' predictions: NaN where the solve fails."""
        basis = self.problem.basis(sigma)
        solver = self.problem.solver(basis)
        predictions = []
        for alpha in alphas:
            try:
                scores = self._scores(basis, solver.solve(alpha, leave_one_out=self.X is None))
            except IllConditioned:
                scores = np.full((len(self.judged), self.problem.system.y.shape[1]), np.nan)
            predictions.append(self.problem.target.values(scores)[self.judged.owner])
        return predictions

    def _scores(self, basis: Basis, solution: Solution) -> Array:
        if self.X is None:
            assert solution.left_out is not None
            return solution.left_out
        problem = self.problem
        matrix = kernel_matrix(basis, problem.plan.resources)
        local = matrix.apply(problem.scaler(self.X), solution.weights)
        return local + problem.trend_columns(self.X) @ solution.trend


class Validation:
    """Each fold trains on at most `size` distinct rows, and learns its own preprocessing."""

    def __init__(
        self,
        rows: Rows,
        splits: list[Split] | None,
        size: int,
        plan: Plan,
        unused: dict[int, Unused],
    ) -> None:
        def problem(part: Rows) -> Problem:
            return Problem(part.sample(size, plan.seed), plan, unused)

        if splits is None:
            self.folds = [Fold(problem(rows))]
        else:
            self.folds = [
                Fold(
                    problem(rows.observations(train)),
                    rows.observations(test).sample(MOST_TUNING_ROWS, plan.seed),
                )
                for train, test in splits
            ]
        self.size = max(len(fold.problem.rows) for fold in self.folds)
        self.y = np.concatenate([plan.task.truth(fold.judged) for fold in self.folds])
        self.weight = np.concatenate([fold.judged.weight for fold in self.folds])

    def validate(self, sigma: float, alphas: Sequence[float]) -> list[Validated]:
        by_fold = [fold.predict(sigma, alphas) for fold in self.folds]
        n_distinct = sum(len(fold.judged) for fold in self.folds)
        return [
            Validated(self.y, np.concatenate(parts), self.weight, n_distinct)
            for parts in zip(*by_fold, strict=True)
        ]
