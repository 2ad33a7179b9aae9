"""An importance sample of rows whose normal equations approximate those of all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import row_slices
from rbfit.solvers.least_squares import LeastSquares, NormalFactor, penalty_root
from rbfit.solvers.system import System

# A larger sketch saves passes over the rows, which matters more as the rows grow.
ROWS_PER_PROTOTYPE = (3, 20)
SHARE_FOR_QR, SHARE_FOR_GRAM = 0.01, 0.1  # of the rows. A Gram matrix takes a fifth of the time.
MIN_ROWS = 3000  # fewer would save no time worth having
# A pilot costs a second factorization, and saves up to three quarters of the passes.
ROWS_THAT_PAY_FOR_A_PILOT = 200  # for each prototype, which makes a pass costly
TOLERANCE_THAT_PAYS_FOR_A_PILOT = 1e-4  # below it, passes are many
DIRECTIONS = 16  # random ones, whose squares estimate a leverage
TREND_ROWS = 50  # drawn for each column of the trend, so that a rare level is never missed
CLEARANCE = 1e4  # how far the penalty's least pivot must exceed a Gram matrix's rounding


def sketch_size(n_rows: int, n_prototypes: int, share: float = SHARE_FOR_QR) -> int:
    least, most = (factor * n_prototypes for factor in ROWS_PER_PROTOTYPE)
    return max(MIN_ROWS, least, min(most, int(share * n_rows)))


@dataclass(eq=False)
class Sketch:
    sample: System  # weighted to stand for `n_rows`
    n_rows: int
    operator: KernelOperator  # at the sample's rows
    penalty: str
    tolerance: float  # of the solve that it preconditions
    seed: int
    _folded: LeastSquares | None = None  # drawn for the first λ that needs it

    @cached_property
    def penalty_root(self) -> Array:
        return penalty_root(self.operator, self.penalty)

    @cached_property
    def _trend_leverages(self) -> Array:
        return np.square(np.linalg.qr(self.sample.trend)[0]).sum(axis=1)

    def rows(self, size: int, shares: Array | None = None) -> System:
        """About `size` rows, drawn by their shares or weights, and reweighted to stand for all."""
        if size >= len(sample := self.sample):
            return sample
        shares = sample.weights / sample.weights.sum() if shares is None else shares
        chance = np.minimum(1, size * shares + TREND_ROWS * self._trend_leverages)
        kept = np.flatnonzero(np.random.default_rng(self.seed).random(len(chance)) < chance)
        return replace(some := sample.take(kept), weights=some.weights / chance[kept])

    @cached_property
    def pilot_rows(self) -> System:
        return self.rows(sketch_size(0, self.operator.size))

    def squares(self, rows: System) -> LeastSquares:
        return LeastSquares(rows, self.operator, self.penalty, self.penalty_root)

    def factor(self, alpha: float) -> NormalFactor:
        """The normal equations' factor: by Cholesky where the penalty hides its rounding, or QR."""
        if self._folded is None:
            least = alpha * np.diag(self.penalty_root).min() ** 2
            if least > CLEARANCE * self._gram_rounding and (factor := self._by_cholesky(alpha)):
                return factor
            vars(self).pop("_gram", None)
            size = sketch_size(self.n_rows, self.operator.size)
            pays = self.n_rows > ROWS_THAT_PAY_FOR_A_PILOT * self.operator.size
            pays |= self.tolerance < TOLERANCE_THAT_PAYS_FOR_A_PILOT
            shares = self._by_leverage(alpha) if pays and size < len(self.sample) else None
            self._folded = self.squares(self.rows(size, shares))
        return self._folded.factor(alpha)

    def _by_leverage(self, alpha: float) -> Array:
        """Shares of the draws: half by weight, and half by leverage in a pilot sketch. Rows at the
        edge of the data or in its gaps have most of that."""
        sample, size = self.sample, self.operator.size
        L = self.squares(self.pilot_rows).factor(alpha).L
        directions = np.random.default_rng(self.seed).normal(size=(DIRECTIONS, len(L))).T
        dense.solve_lower(L, directions, transposed=True)
        along = self.operator @ directions[:size] + sample.trend @ directions[size:]
        leverages = np.minimum(1, sample.weights * np.square(along).mean(axis=1))
        return (leverages / (leverages.sum() or 1) + sample.weights / sample.weights.sum()) / 2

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
