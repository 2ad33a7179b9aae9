"""Between class labels and scores: the ±1 coding, and calibrated probabilities."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from rbfit.arrays import Array

TEMPERATURES = (1e-3, 1e3)


class Threshold(NamedTuple):
    """Of two classes, the positive one is predicted where its probability is above this one."""

    probability: float
    positive: int  # its position among the labels


@dataclass(frozen=True, eq=False)
class Classes:
    """logit = temperature·score + offset. Two classes share one score, that of the second."""

    labels: Array  # (c,)
    temperature: float
    offset: float

    is_linear: ClassVar[bool] = True  # as its outputs are, in the scores
    error_name: ClassVar[str] = "error rate"

    def describe(self) -> str:
        return ""

    def standardized(self, scores: Array) -> Array:
        return scores

    def error(self, codes: Array, weights: Array, logits: Array) -> float:
        return float(np.average(by_class(logits).argmax(axis=1) != codes[:, 0], weights=weights))

    def logits(self, scores: Array) -> Array:
        return self.temperature * scores + self.offset

    outputs = logits  # what is explained, and what a forecast blends

    def scores_of(self, logits: Array) -> Array:
        return (logits - self.offset) / self.temperature

    def derivatives(self, scores: Array) -> Array:
        """Of the logits."""
        return np.full(scores.shape, self.temperature)

    def probabilities(self, scores: Array) -> Array:
        return softmax(by_class(self.logits(scores)), axis=1)

    expectations = probabilities

    def codes(self, scores: Array, threshold: Threshold | None = None) -> Array:
        """The predicted labels' positions: the likeliest, unless there is a threshold."""
        if threshold is None:
            return by_class(self.logits(scores)).argmax(axis=1)
        least, positive = threshold
        return np.where(self.probabilities(scores)[:, positive] > least, positive, 1 - positive)

    def values(self, scores: Array, threshold: Threshold | None = None) -> Array:
        return self.labels[self.codes(scores, threshold)]


def signs(codes: Array, n_classes: int) -> Array:
    """(n, 1) for two classes, else (n, c): +1 for a row's class and −1 for the others."""
    coded = np.where(codes[:, None] == np.arange(n_classes), 1.0, -1.0)
    return coded[:, 1:] if n_classes == 2 else coded


def calibrate(
    labels: Array,
    scores: Array,
    y: Array,
    weights: Array,
    n_distinct: int,
    with_offset: bool,
    known: Array | float = 0.0,
) -> Classes:
    """Minimize the log loss of validation scores, given their `signs` y and a `known` logit."""
    from scipy.optimize import minimize  # slow to import, and prediction does not need it

    share = weights / weights.sum()
    # One row's worth of doubt keeps the temperature finite where validation made no mistake.
    doubt = 1 / (n_distinct + 1)
    truth = (1 - doubt) * np.eye(len(labels))[by_class(y).argmax(axis=1)] + doubt / len(labels)
    with_offset = with_offset and len(labels) == 2

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        log_p = log_softmax(by_class(point[0] * scores + point[1] + known), axis=1)
        slope = (share[:, None] * (np.exp(log_p) - truth))[:, -scores.shape[1] :]
        return -share @ (truth * log_p).sum(axis=1), np.array([np.vdot(slope, scores), slope.sum()])

    temperature, offset = minimize(
        loss_and_gradient,
        [2.0, 0.0],
        jac=True,
        method="L-BFGS-B",
        bounds=[TEMPERATURES, (None, None) if with_offset else (0, 0)],
        options={"ftol": 0, "gtol": 1e-10},
    ).x
    return Classes(labels, float(temperature), float(offset))


def by_class(logits: Array) -> Array:
    """(n, c), giving the first of two classes the logit 0."""
    return np.c_[np.zeros(len(logits)), logits] if logits.shape[1] == 1 else logits
