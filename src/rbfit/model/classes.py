"""Between class labels and scores: the ±1 coding, and calibrated probabilities."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from rbfit.arrays import Array

TEMPERATURES = (1e-3, 1e3)  # the bounds of the calibration's search


class Threshold(NamedTuple):
    """A binary decision rule: predict the positive class if its probability exceeds this one."""

    probability: float
    positive: int  # its position among the labels


@dataclass(frozen=True, eq=False)
class Classes:
    """logit = temperature·score + offset. Two classes share one score, that of the second."""

    labels: Array  # (c,)
    temperature: float
    offset: float

    is_linear: ClassVar[bool] = True  # the logits are linear in the scores
    error_name: ClassVar[str] = "error rate"

    def describe(self) -> str:
        return ""

    def standardized(self, scores: Array) -> Array:
        return scores

    def error(self, codes: Array, weights: Array, logits: Array) -> float:
        return float(np.average(by_class(logits).argmax(axis=1) != codes[:, 0], weights=weights))

    def logits(self, scores: Array) -> Array:
        return self.temperature * scores + self.offset

    outputs = logits  # what is explained, and what a regime may change

    def scores_of(self, logits: Array) -> Array:
        return (logits - self.offset) / self.temperature

    def derivatives(self, scores: Array) -> Array:
        """The derivative of each logit with respect to its score."""
        return np.full(scores.shape, self.temperature)

    def probabilities(self, scores: Array) -> Array:
        return softmax(by_class(self.logits(scores)), axis=1)

    expectations = probabilities

    def codes(self, scores: Array, threshold: Threshold | None = None) -> Array:
        """The predicted labels' positions: the likeliest, unless there is a threshold."""
        if threshold is None:
            return by_class(self.logits(scores)).argmax(axis=1)
        cutoff, positive = threshold
        return np.where(self.probabilities(scores)[:, positive] > cutoff, positive, 1 - positive)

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
    fixed_logits: Array | float = 0.0,  # the user's offsets, which are not scaled
) -> Classes:
    """Temperature scaling: minimize the log loss of validation scores. y is coded by `signs`."""
    from scipy.optimize import minimize  # slow to import, and prediction does not need it

    share = weights / weights.sum()
    # Label smoothing by one row keeps the temperature finite where validation made no mistake.
    epsilon = 1 / (n_distinct + 1)
    soft_y = (1 - epsilon) * np.eye(len(labels))[by_class(y).argmax(axis=1)] + epsilon / len(labels)
    with_offset = with_offset and len(labels) == 2

    def loss_and_gradient(theta: Array) -> tuple[float, Array]:
        log_p = log_softmax(by_class(theta[0] * scores + theta[1] + fixed_logits), axis=1)
        grad = (share[:, None] * (np.exp(log_p) - soft_y))[:, -scores.shape[1] :]
        return -share @ (soft_y * log_p).sum(axis=1), np.array([np.vdot(grad, scores), grad.sum()])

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
    """Logits with one column per class. Of two classes, the first gets the logit 0."""
    return np.c_[np.zeros(len(logits)), logits] if logits.shape[1] == 1 else logits
