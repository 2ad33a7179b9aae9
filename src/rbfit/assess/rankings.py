"""Ranking metrics: ROC AUC and average precision, with jackknife standard errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from rbfit.arrays import Array
from rbfit.assess.means import Mean, exact_binomial
from rbfit.errors import Undefined
from rbfit.tables import vectors

BLOCKS = (50, 5000)  # the least and most blocks of rows or groups that the jackknife leaves out
MAX_STEPS = 3e7  # bounds the jackknife's work, which is blocks times scores

# Takes the weights of the positives and of the negatives at each distinct score, highest first.
Area = Callable[[Array, Array], float]


def roc_auc(pos: Array, neg: Array) -> float:
    return float(neg @ (np.cumsum(pos) - pos / 2) / (pos.sum() * neg.sum()))


def average_precision(pos: Array, neg: Array) -> float:
    tp = np.cumsum(pos)
    return float(pos @ (tp / np.maximum(tp + np.cumsum(neg), 1e-300)) / tp[-1])


RANKINGS: dict[str, Area] = {"roc_auc": roc_auc, "average_precision": average_precision}


@dataclass(frozen=True, eq=False)
class Ranking:
    area: Area
    marks: Array  # (n, c) whether each row is in each class
    scores: Array  # (n, c)

    @cached_property
    def places(self) -> list[Array]:
        """For each class, each row's rank among the distinct scores, from the highest down."""
        return [np.unique(-scores, return_inverse=True)[1] for scores in self.scores.T]

    def tallies(self, weights: Array, column: int) -> tuple[Array, Array]:
        marks, places = self.marks[:, column], self.places[column]
        return np.bincount(places, weights * marks), np.bincount(places, weights * ~marks)

    def __call__(self, weights: Array) -> float:
        """The mean area over the classes with both positives and negatives, or NaN if none has."""
        tallies = (self.tallies(weights, column) for column in range(self.marks.shape[1]))
        areas = [self.area(pos, neg) for pos, neg in tallies if pos.any() and neg.any()]
        return float(np.mean(areas)) if areas else np.nan


def jackknife(rankings: Sequence[Ranking], groups: Any, sample_weight: Any) -> Mean:
    """One ranking's metric, or the difference of two, with its jackknife standard error.
    `units` is at most the number of rows or groups in the rarest class."""
    first, signs = rankings[0], [1, -1][: len(rankings)]
    weights = vectors.row_weights(sample_weight, n := len(first.marks))

    def statistic(weights: Array) -> float:
        return float(np.dot(signs, [ranking(weights) for ranking in rankings]))

    if np.isnan(value := statistic(weights)):
        raise Undefined("AUC and average precision need test rows of at least two classes.")
    rows = np.lexsort([weights, *first.marks.T, *first.scores.T])  # so row order has no effect
    rows = rows[weights[rows] > 0]
    unit = np.arange(len(rows))
    if groups is not None:
        unit = np.unique(vectors.labels(groups, n, "groups")[rows], return_inverse=True)[1]
    count = min(unit.max() + 1, int(np.clip(MAX_STEPS / first.marks.size, *BLOCKS)))
    block = np.full(n, -1)
    block[rows] = np.random.default_rng(0).permutation(unit.max() + 1)[unit] % count
    values = np.array([statistic(weights * (block != k)) for k in range(count)])
    error = np.inf if np.isnan(values).any() else np.sqrt((count - 1) * values.var())
    sizes = [len(np.unique(unit[side])) for mark in first.marks[rows].T for side in (mark, ~mark)]
    return Mean(value, float(error), min(count, *filter(None, sizes)), len(rows))


def share_ends(mean: Mean, level: float) -> tuple[float, float]:
    """An interval symmetric in the logit, since near 1 an area's error is mostly downward."""
    value = mean.value
    if np.isinf(mean.standard_error):
        return 0.0, 1.0
    if not 1e-12 < value < 1 - 1e-12:  # no spread, but new rows may still be misranked
        low, high = exact_binomial(float(round(value)), mean.units, level)
    else:
        low, high = expit(
            logit(value) + np.array([-1, 1]) * mean.margin(level) / (value * (1 - value))
        )
    return float(low), float(high)
