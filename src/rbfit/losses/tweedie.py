"""Deviances of counts and amounts, at the mean μ = exp(score)."""

from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np
from scipy.special import xlogy

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.losses.loss import Loss, LossFunction, Pair
from rbfit.tables.statistics import quantiles

POWERS = (1, 3)
NAMES = {1.0: "poisson", 2.0: "gamma"}
DEVIANCES = {f"{name}_deviance": power for power, name in NAMES.items()}  # as metrics
MAX_SCORE = 100  # keeps exp finite, since a line search may try far larger scores
MAX_STEP = 2.0  # of one Newton step in the score, for which the quadratic approximation holds
ALPHAS = (-12, 10), (-4, 0), (-8, 4)


@dataclass(frozen=True)
class Tweedie:
    """A `loss` for amounts whose variance grows as mean^power. The model is exp(f(x)).

    Parameters
    ----------
    power : float, default 1.5
        From 1 ("poisson") through 2 ("gamma") to 3. Below 2 the target may be 0, as claims are.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor(loss=rbfit.Tweedie(1.5)).fit(X, np.maximum(X[:, 0] - 2, 0))
    >>> model.predict([[0.5], [5]]).round()
    array([0., 3.])
    """

    power: float = 1.5

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not POWERS[0] <= float(self.power) <= POWERS[1]:
            raise InputError(
                f"Tweedie's power must be from {POWERS[0]} to {POWERS[1]}, not {self.power!r}."
            )


def deviances(y: Array, means: Array, power: float) -> Array:
    """Each observation's deviance, as in scikit-learn's `mean_tweedie_deviance`."""
    if power == 1:
        return 2 * (xlogy(y, y / means) - y + means)
    if power == 2:
        return 2 * (np.log(means / y) + y / means - 1)
    one, two = 1 - power, 2 - power
    return 2 * (y**two / (one * two) - y * means**one / one + means**two / two)


def _means(scores: Array) -> Array:
    return np.exp(np.clip(scores, -MAX_SCORE, MAX_SCORE))


@dataclass(frozen=True, eq=False)
class Deviance(LossFunction):
    power: float
    y: Array  # (n, t)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(np.sum(self.weights * deviances(self.y, _means(scores), self.power)))

    def gradient(self, scores: Array) -> Array:
        means = _means(scores)
        return 2 * self.weights * means ** (1 - self.power) * (means - self.y)

    def hessian(self, scores: Array) -> tuple[Array, None]:
        """Above the power 2 the loss is not convex, so this is the expected (Fisher) Hessian."""
        means, p = _means(scores), self.power
        between = means if p > 2 else (2 - p) * means + (p - 1) * self.y
        return 2 * self.weights * means ** (1 - p) * between, None


@dataclass(frozen=True, kw_only=True)
class DevianceLoss(Loss):
    power: float

    regresses = True

    @classmethod
    def of(cls, power: float) -> "DevianceLoss":
        name, function = NAMES.get(power, f"tweedie:{power:g}"), partial(Deviance, power)
        return cls(name, "newton", function, alphas=ALPHAS, title="deviance", power=power)

    def require(self, least: Array, greatest: Array) -> None:
        """Reject targets outside the loss's domain, given their (t,) minima and maxima."""
        if least.min() < 0 or (self.power >= 2 and least.min() == 0):
            need, hint = "of 0 or more", ""
            if self.power >= 2:
                need, hint = "above 0", " For zeros, use Tweedie(1.5)." * bool(least.min() == 0)
            raise InputError(
                f"loss={self.name!r} needs a y {need}, and it holds {least.min():g}.{hint}"
            )
        if not greatest.all():
            raise InputError(f"loss={self.name!r} needs some y above 0, and all are 0.")

    def without(self, scores: Array, y: Array, weights: Array) -> Pair:
        """With several targets, a row's one weight takes the mean of their factors."""
        return y / np.exp(scores), weights * np.exp(scores * (2 - self.power)).mean(axis=1)

    def score_units(self, y: Array, weights: Array, moments: Pair) -> Pair:
        return self.constant(y, weights), np.ones(y.shape[1])

    def target_units(self, centre: Array, unit: Array) -> Pair:
        return np.zeros_like(centre), np.exp(centre)

    def squares(self, y: Array, weights: Array, scores: Array) -> float:
        """Pearson's χ², with a floor on the variance so that one outlier cannot dominate it."""
        means = _means(scores)
        variances = np.maximum(means, np.minimum(y, 1) / 30) ** self.power
        return float(np.sum(weights @ (np.square(y - means) / variances)))

    def constant(self, y: Array, weights: Array) -> Array:
        """The log of the mean, kept finite for a fold that holds only zeros."""
        means = np.average(y, axis=0, weights=weights)
        return np.log(np.where(means > 0, means, 0.5 / len(y)))

    def winsorized(self, y: Array, weights: Array) -> Array:
        def logarithm(column: Array) -> Array:
            if (positive := column > 0).all():
                return np.log(column)
            shift = quantiles(column[positive], weights[positive], 0.25) if positive.any() else 1
            return np.log(column + shift)

        return np.column_stack(list(map(logarithm, y.T)))

    def limited(self, steps: Array) -> Array:
        return np.clip(steps, -MAX_STEP, MAX_STEP)
