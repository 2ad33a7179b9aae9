"""Quantiles of a row's error, from the validation rows with similar predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from rbfit.arrays import Array
from rbfit.errors import warn
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import quantiles

N_LEVELS = 81  # evenly spaced in logits, so that the tails have as many as the middle
ROWS_PER_KNOT = 200  # enough to tell a knot's outer quantiles
MAX_KNOTS = 12  # each stores N_LEVELS quantiles
POOLING = 0.03  # a weight that each row spreads evenly over all knots, beside 1 on its nearest


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Errors keep their sign, and are in units of the row's spread. Their skew may change with the
    prediction, as a count's does, so they are kept at a few knots along it."""

    levels: Array  # (l,) rising, and as far out as the validation rows can tell
    knots: Array  # (t, k) rising scores
    errors: Array  # (t, k, l) the quantiles, by target, knot and level
    zeros: Array  # (t, k) the share of the targets that are 0; all 0 unless 0 is the least
    is_whole: Array  # (t,) whether every target was a whole number, so that quantiles are rounded
    lowers_intervals: bool = False  # whether they start at 0 where it is likely; not in old files

    @classmethod
    def learn(cls, errors: Array, scores: Array, rows: Rows, targets: Array) -> "Quantiles":
        """`errors` (N, t) and `scores` (n, t) are of validation `rows`; `targets`, of training."""
        from scipy.stats import rankdata  # slow to import, and prediction does not need it

        n = len(rows)
        levels = expit(np.linspace(-1, 1, N_LEVELS) * np.log(max(n, 2)))
        ranks = np.clip((levels * (n + 1) - 0.5) / n, 0, 1)  # a new row is one of n + 1
        count = int(np.clip(n // ROWS_PER_KNOT, 1, MAX_KNOTS))
        knots, by_knot, zeros = [], [], []
        for score, error, y in zip(scores[rows.owner].T, errors.T, rows.y.T, strict=True):
            positions = count * (rankdata(score.round(9)) - 0.5) / len(score) - 0.5
            nearness = np.maximum(1 - np.abs(positions - np.arange(count)[:, None]), 0)
            weights = rows.weight * (nearness + POOLING / count)
            knots.append(np.sort(weights @ score / weights.sum(axis=1)))
            by_knot.append([quantiles(error, at_knot, ranks) for at_knot in weights])
            zeros.append(weights @ (y == 0) / weights.sum(axis=1))
        at_floor = np.array(zeros) * (targets.min(axis=0) == 0)[:, None]
        is_whole = np.all(targets % 1 == 0, axis=0)
        return cls(
            levels, np.array(knots), np.array(by_knot), at_floor, is_whole, bool(at_floor.any())
        )

    def _knot_weights(self, scores: Array) -> Array:
        """(n, t, k) weights that interpolate linearly between the knots, at each score."""
        return np.stack(
            [
                np.column_stack([np.interp(score, knots, hot) for hot in np.eye(len(knots))])
                for score, knots in zip(scores.T, self.knots, strict=True)
            ],
            axis=1,
        )

    def __call__(self, scores: Array, levels: Array) -> Array:
        """(levels, n, t) errors, which rise with the level."""
        if levels.min() < self.levels[0] or levels.max() > self.levels[-1]:
            warn(
                f"The validation rows are too few to tell quantiles below {self.levels[0]:.2g} or "
                f"above 1 − {self.levels[0]:.2g}. Those two stand in for the ones beyond them."
            )
        ones = np.eye(len(self.levels))
        picks = np.array([np.interp(logit(levels), logit(self.levels), one) for one in ones])
        return np.einsum("ntk,tkq->qnt", self._knot_weights(scores), self.errors @ picks)

    def chance_of_zero(self, scores: Array, means: Callable[[Array], Array]) -> Array:
        """(n, t) P(y = 0). `means` turns scores into predictions. Beyond the knots, log P(y = 0) is
        proportional to the mean, as in a compound Poisson distribution."""
        at_knots = (self._knot_weights(scores) * self.zeros).sum(axis=2)
        nearest = means(np.clip(scores, self.knots[:, 0], self.knots[:, -1]))
        with np.errstate(over="ignore"):
            ratios = np.divide(means(scores), nearest, np.ones_like(nearest), where=nearest > 0)
        return np.where(at_knots > 0, np.minimum(at_knots, 1) ** np.maximum(ratios, 0), 0)

    def snapped(self, values: Array, scores: Array, levels: Array) -> Array:
        """(levels, n, t) quantiles, set to 0 within the share of zeros, and rounded for counts."""
        zeros = (self._knot_weights(scores) * self.zeros).sum(axis=2)
        values = np.where(levels[:, None, None] <= zeros, np.minimum(values, 0), values)
        return np.where(self.is_whole, values.round(), values)
