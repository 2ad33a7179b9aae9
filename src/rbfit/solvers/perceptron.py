"""The pocket perceptron, which keeps the weights that made the fewest mistakes."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled
from rbfit.losses.loss import SIGNS, by_sign
from rbfit.solvers.spaces import Primal
from rbfit.solvers.system import Solution

MIN_EPOCHS = 50  # however large the table, so that the pocket has a choice
PRODUCTS_PER_CALL = 10**8  # multiplications between checks of the time budget
PRODUCTS_PER_ROW = 20  # what visiting a row costs beside its features


class Perceptron:
    def __init__(self, space: Primal, max_products: float, seed: int) -> None:
        """With the kernel penalty's whitened features, this is the kernel perceptron."""
        self.space = space
        self.features = np.ascontiguousarray(space.features)
        self.products_per_epoch = self.features.size + PRODUCTS_PER_ROW * len(self.features)
        self.max_epochs = max(MIN_EPOCHS, int(max_products / self.products_per_epoch))
        self.rng = np.random.default_rng(seed)

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        """λ is ignored. `unconverged` is the weighted share of rows still misclassified."""
        assert not leave_one_out
        y = self.space.system.y
        trained = [self._train(column) for column in np.hsplit(y, y.shape[1])]
        point = self.space.point(np.column_stack([unknowns for unknowns, _ in trained]))
        # Only signs were fitted. A common size lets the folds calibrate the final model.
        size = np.sqrt(np.square(self.space.scores(point)).mean(axis=0))
        solution = self.space.solution(point / np.where(size > 0, size, 1))
        return replace(solution, unconverged=max(mistaken for _, mistaken in trained) or None)

    def _train(self, y: Array) -> tuple[Array, float]:
        weights = by_sign(y, self.space.system.weights[:, None])
        rows, side = np.nonzero(weights)
        pushes = SIGNS[side] * weights[rows, side] / weights.sum()
        current, pocket = np.zeros((2, self.features.shape[1]))
        least = 2.0
        per_call = int(np.clip(PRODUCTS_PER_CALL / self.products_per_epoch, 1, self.max_epochs))
        for _ in range(0, self.max_epochs, per_call):
            self.space.operator.resources.check_clock()
            order = self.rng.permutation(len(rows))
            least = _epochs(
                self.features, rows[order], pushes[order], current, pocket, least, per_call
            )
            if not least:
                break
        return pocket, least


@compiled
def _epochs(
    features: Array,
    rows: Array,
    pushes: Array,
    current: Array,
    pocket: Array,
    least: float,
    count: int,
) -> float:
    """Run `count` epochs, and return the pocket's error rate. A margin of zero is a mistake."""
    for _ in range(count):
        for k in range(len(rows)):
            if pushes[k] * _score(features[rows[k]], current) <= 0:
                for j in range(len(current)):
                    current[j] += pushes[k] * features[rows[k], j]
        mistaken = 0.0
        for k in range(len(rows)):
            if pushes[k] * _score(features[rows[k]], current) <= 0:
                mistaken += abs(pushes[k])
        if mistaken < least:
            least = mistaken
            for j in range(len(current)):
                pocket[j] = current[j]
        if least == 0:
            break
    return least


@compiled
def _score(row: Array, weights: Array) -> float:
    total = 0.0
    for j in range(len(row)):
        total += row[j] * weights[j]
    return total
