"""Least squares on a changing subset of features, by the sweep operator."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.resources import Resources
from rbfit.solvers.system import System

DEPENDENT = 1e-9  # a feature with less of its sum of squares unexplained is collinear
MAX_DOUBTFUL = 50  # candidates that may fail the rounding check before a step gives up


class Stepwise:
    """Only the chosen rows of the swept Gram matrix are kept, so a step costs k·m, not m²."""

    def __init__(self, features: Array, system: System, resources: Resources) -> None:
        self.resources = resources
        self.size = features.shape[1]
        root = np.sqrt(system.weights)[:, None]
        columns = np.c_[features, system.y]
        columns *= root
        floor = 1e-24 * np.einsum("ij,ij->j", columns, columns)  # what the trend's rounding leaves
        Q = np.linalg.qr(root * system.trend)[0]
        columns -= Q @ (Q.T @ columns)
        self.gram = dense.gram(columns, np.ones(len(columns)), resources)
        self.squares = np.diag(self.gram).copy()  # of each column's residual
        self.least_squares = np.maximum(DEPENDENT * self.squares, floor)[: self.size]
        self.products = self.gram[: self.size, self.size :].copy()  # of residuals
        self.total = float(self.squares[self.size :].sum())
        self.chosen: list[int] = []
        self.swept = np.zeros((0, len(self.gram)))

    @property
    def residual(self) -> float:
        """The residual sum of squares, with a floor against rounding."""
        return max(float(self.squares[self.size :].sum()), 1e-14 * self.total, 1e-300)

    def add_best(self) -> bool:
        """Add the feature that lowers the residual most. False if none would lower it."""
        self.resources.check_clock()
        squares = self.squares[: self.size]
        free = squares > self.least_squares
        free[self.chosen] = False
        gains = np.square(self.products).sum(axis=1) / np.where(free, squares, np.inf)
        for _ in range(MAX_DOUBTFUL):
            best = int(gains.argmax())
            if gains[best] <= 1e-14 * self.total:
                return False
            row = self.gram[:, best] - self.gram[self.chosen, best] @ self.swept
            # The pivot is computed in two ways, which disagree once rounding dominates.
            if abs(row[best] - squares[best]) < 0.01 * squares[best]:
                self._add(best, row)
                return True
            gains[best], self.least_squares[best] = 0, np.inf
        return False

    def _add(self, best: int, row: Array) -> None:
        column = self.swept[:, best].copy()
        row[self.chosen] = column
        self._sweep(best, row, column)
        self.swept[:, best] = column / row[best]
        self.swept = np.vstack([self.swept, row / row[best]])
        self.swept[-1, best] = -1 / row[best]
        self.chosen.append(best)

    def weakest(self) -> tuple[int, float]:
        """The position in `chosen` that is cheapest to remove, and the rise in the residual."""
        inverse_diagonal = -self.swept[np.arange(len(self.chosen)), self.chosen]
        costs = np.square(self.swept[:, self.size :]).sum(axis=1) / inverse_diagonal
        return int(costs.argmin()), float(costs.min())

    def remove(self, position: int) -> None:
        feature, row = self.chosen.pop(position), self.swept[position]
        self.swept = np.delete(self.swept, position, axis=0)
        column = self.swept[:, feature].copy()
        self._sweep(feature, row, column)
        self.swept[:, feature] = -column / row[feature]
        self.squares[feature] = -1 / row[feature]
        self.products[feature] = -row[self.size :] / row[feature]

    def _sweep(self, feature: int, row: Array, column: Array) -> None:
        scaled = row / row[feature]
        if len(column):
            dense.subtract_outer(self.swept.T, scaled, column)
        self.squares -= row * scaled
        self.products -= np.outer(row[: self.size], scaled[self.size :])
