"""An importance sample of rows whose normal equations approximate those of all the rows."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import row_slices
from rbfit.kernels import Monomials
from rbfit.solvers.least_squares import LeastSquares, NormalFactor, penalty_root
from rbfit.solvers.system import System

# A larger sketch saves passes over the rows, which matters more as the rows grow.
ROWS_PER_PROTOTYPE = (3, 20)
SHARE_FOR_QR, SHARE_FOR_GRAM = 0.01, 0.1  # of the rows. A Gram matrix takes a fifth of the time.
MIN_ROWS = 3000
ROWS_THAT_PAY_FOR_A_PILOT = 200  # for each prototype
DIRECTIONS = 16  # random ones, whose squares estimate a leverage
CLEARANCE = 1e4  # how far the penalty's least pivot must exceed a Gram matrix's rounding


def sketch_size(n_rows: int, n_prototypes: int, share: float = SHARE_FOR_QR) -> int:
    least, most = (factor * n_prototypes for factor in ROWS_PER_PROTOTYPE)
    return max(MIN_ROWS, least, min(most, int(share * n_rows)))


class Sketch:
    def __init__(
        self, sample: System, n_rows: int, operator: KernelOperator, penalty: str, seed: int
    ) -> None:
        """The sample is weighted to stand for `n_rows`."""
        self.sample, self.n_rows, self.operator = sample, n_rows, operator.at(sample.X)
        self.penalty, self.seed = penalty, seed
        self.penalty_root = penalty_root(operator, penalty)
        self._folded: LeastSquares | None = None

    @cached_property
    def _chances(self) -> tuple[Array, Array]:
        """Each row's share of the draws, and its leverage on the trend."""
        sample, operator = self.sample, self.operator.in_precision("single")
        influence = sample.weights
        if not isinstance(operator.parts[0][1].kernel, Monomials):
            density = np.abs(operator @ np.ones((operator.size, 1)))[:, 0]
            # A row near few prototypes has much leverage on their weights, unless it is near none.
            leverage = np.minimum(density, 1) / np.maximum(density, 1)
            influence = influence * (leverage + 1 / operator.size)
        return influence / influence.sum(), np.square(np.linalg.qr(sample.trend)[0]).sum(axis=1)

    def rows(self, size: int, shares: Array | None = None) -> System:
        """About `size` rows by importance sampling, reweighted to stand for all the rows."""
        if size >= len(self.sample):
            return self.sample
        shares = self._chances[0] if shares is None else shares
        chance = np.minimum(1, size * shares + 50 * self._chances[1])
        kept = np.flatnonzero(np.random.default_rng(self.seed).random(len(chance)) < chance)
        return replace(some := self.sample.take(kept), weights=some.weights / chance[kept])

    def factor(self, alpha: float) -> NormalFactor:
        """The normal equations' factor: by Cholesky where the penalty hides its rounding, or QR."""
        if self._folded is None:
            least = alpha * np.diag(self.penalty_root).min() ** 2
            if least > CLEARANCE * self._gram_rounding and (factor := self._by_cholesky(alpha)):
                return factor
            self.__dict__.pop("_gram", None)
            size = sketch_size(self.n_rows, self.operator.size)
            pays = self.n_rows > ROWS_THAT_PAY_FOR_A_PILOT * self.operator.size
            shares = self._by_leverage(alpha) if pays and size < len(self.sample) else None
            self._folded = self._squares(self.rows(size, shares))
        return self._folded.factor(alpha)

    def _squares(self, rows: System) -> LeastSquares:
        return LeastSquares(rows, self.operator, self.penalty, self.penalty_root)

    def _by_leverage(self, alpha: float) -> Array:
        """Sampling shares from a pilot sketch's leverages. With a wide kernel and a tiny λ, rows at
        the edge of the data have most of the leverage, which their kernel density does not show."""
        sample, size = self.sample, self.operator.size
        L = self._squares(self.rows(sketch_size(0, size))).factor(alpha).L
        directions = np.random.default_rng(self.seed).normal(size=(DIRECTIONS, len(L))).T
        dense.solve_lower(L, directions, transposed=True)
        along = self.operator @ directions[:size] + sample.trend @ directions[size:]
        leverages = np.minimum(1, sample.weights * np.square(along).mean(axis=1))
        return (leverages / (leverages.sum() or 1) + self._chances[0]) / 2

    @cached_property
    def _gram_rounding(self) -> float:
        X = self.sample.X[:: 1 + len(self.sample) // 64]
        size = np.square(self.operator.at(X).block()).max() * self.sample.weights.sum()
        return float(np.finfo(float).eps * size * np.sqrt(self.operator.size))

    @cached_property
    def _gram(self) -> Array:
        """The sketch's Gram matrix of the features, the trend and the targets, side by side."""
        operator = self.operator
        rows = self.rows(sketch_size(self.n_rows, operator.size, SHARE_FOR_GRAM))
        gram = np.zeros((operator.size + rows.trend.shape[1] + rows.y.shape[1],) * 2, order="F")
        for part in map(rows.take, row_slices(len(rows), max(operator.size, 256))):
            features = np.hstack([operator.at(part.X).block(), part.trend, part.y])
            dense.add_gram(gram, features, part.weights, operator.resources)
        return gram

    def _by_cholesky(self, alpha: float) -> NormalFactor | None:
        size, resources = self.operator.size, self.operator.resources
        count = size + self.sample.trend.shape[1]
        L = self._gram[:count, :count].copy(order="F")
        dense.add_gram(L[:size, :size], self.penalty_root, np.full(size, alpha), resources)
        if not dense.cholesky(L, resources):
            return None
        dense.solve_lower(L, rotated := self._gram[count:, :count].T.copy(order="F"))
        return NormalFactor(L.T, rotated)
