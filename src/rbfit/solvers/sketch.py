"""An importance sample of rows whose normal equations approximate those of all the rows."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import System

# A larger sketch saves passes over the rows, which matters more as the rows grow.
ROWS_PER_PROTOTYPE = (3, 20)
SHARE = 0.01  # of the rows, within those bounds
MIN_ROWS = 3000  # fewer would save no time worth having
# A pilot costs a second factorization, and saves up to three quarters of the passes.
ROWS_THAT_PAY_FOR_A_PILOT = 200  # for each prototype, which makes a pass costly
TOLERANCE_THAT_PAYS_FOR_A_PILOT = 1e-4  # below it, passes are many
DIRECTIONS = 16  # random ones, whose squares estimate a leverage
TREND_ROWS = 50  # drawn for each column of the trend, so that a rare level is never missed


def sketch_size(n_rows: int, n_prototypes: int) -> int:
    least, most = (factor * n_prototypes for factor in ROWS_PER_PROTOTYPE)
    return max(MIN_ROWS, least, min(most, int(SHARE * n_rows)))


def sampled(sample: System, size: int, seed: int, shares: Array | None = None) -> System:
    """About `size` rows, drawn by their shares or weights, and reweighted to stand for them all."""
    if size >= len(sample):
        return sample
    shares = sample.weights / sample.weights.sum() if shares is None else shares
    on_trend = np.square(np.linalg.qr(sample.trend)[0]).sum(axis=1)
    chance = np.minimum(1, size * shares + TREND_ROWS * on_trend)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(chance)) < chance)
    return replace(some := sample.take(kept), weights=some.weights / chance[kept])


def pilot_pays(n_rows: int, n_prototypes: int, tolerance: float) -> bool:
    are_costly = n_rows > ROWS_THAT_PAY_FOR_A_PILOT * n_prototypes
    return are_costly or tolerance < TOLERANCE_THAT_PAYS_FOR_A_PILOT


def shares_by_leverage(sample: System, pilot: LeastSquares, alpha: float, seed: int) -> Array:
    """Half by weight, and half by leverage in a pilot sketch. Rows at the edge of the data or in
    its gaps have most of that."""
    L, operator = pilot.factor(alpha).L, pilot.operator.at(sample.X)
    directions = np.random.default_rng(seed).normal(size=(DIRECTIONS, len(L))).T
    dense.solve_lower(L, directions, transposed=True)
    along = operator @ directions[: operator.size] + sample.trend @ directions[operator.size :]
    leverages = np.minimum(1, sample.weights * np.square(along).mean(axis=1))
    return (leverages / (leverages.sum() or 1) + sample.weights / sample.weights.sum()) / 2
