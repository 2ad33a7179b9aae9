"""Between a regression target in the user's units and the scores that are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from scipy.special import boxcox

from rbfit.arrays import Array
from rbfit.errors import InputError

# How far beyond the training targets a log score may go, as a share of their range.
LOG_OVERSHOOT = 0.25
OVERSHOOT = 0.1  # the same for a bounded model, in the user's units
LARGEST_LOG = 700  # exp overflows a little above this
MAX_EXCESS = 1e6  # a bound this many times the greatest possible prediction rules nothing out
MIN_MEAN = 1e-9  # of a log link, as a share of the largest


@dataclass(frozen=True)
class ExpTarget:
    """A `target_transform` that fits exp(tau·y).

    Parameters
    ----------
    tau : float, default 1.0
        If positive, errors at large y count the most; if negative, those at small y.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor(target_transform=rbfit.ExpTarget(2))
    >>> model.fit(X, np.sin(X[:, 0])).predict([[1.57]]).round(1)
    array([1.])
    """

    tau: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.tau, Real) or not 0 < abs(self.tau) < np.inf:
            raise InputError(f"ExpTarget's tau must be a number other than 0, not {self.tau!r}.")


@dataclass(frozen=True)
class Identity:
    """The target transform z = y, and the base of the others."""

    is_logarithm: ClassVar[bool] = False
    title: ClassVar[str] = ""  # the transform's name in a description

    @property
    def direction(self) -> int:
        """1 if `forward` rises with y, and −1 if it falls."""
        return 1

    @property
    def largest(self) -> Array | float:
        """The value from which an upper bound is stated as infinite."""
        return np.inf

    def forward(self, y: Array) -> Array:
        return y

    def inverse(self, z: Array) -> Array:
        return z

    def mean(self, z: Array) -> Array:
        """The prediction of y, where z predicts the transformed target."""
        return self.inverse(z)

    def unsmeared(self, y: Array) -> Array:
        """The medians that go with these values of `mean`."""
        return y

    def slope(self, z: Array) -> Array:
        """The derivative of `mean` at z."""
        return np.ones_like(z)

    def deviation(self, z: Array, deviation: Array) -> Array:
        """The deviation of y: half the distance between the values at z ± deviation."""
        return deviation

    def covering(self, y: Array) -> Self:
        """A copy whose limits are widened to include the targets y."""
        return self

    def reaching(self, highest: Array) -> Self:
        """A copy whose `mean` can go as high as `highest`."""
        return self

    def corrected(self, y: Array, z: Array, weights: Array) -> Self:
        """A copy whose `mean` is unbiased for y on the validation predictions z."""
        return self


@dataclass(frozen=True, eq=False)
class Logarithm(Identity):
    """z = log y. The prediction is smearing·exp(min(z, ceiling))."""

    ceiling: Array  # (t,) of z: a modest error in it would be a huge one in y
    smearing: Array  # (t,) the mean over the median

    is_logarithm, title = True, "logarithm"

    @classmethod
    def learn(cls, y: Array, capped: bool = True) -> "Logarithm":
        if y.min() <= 0:
            raise InputError(
                f"target_transform='log' needs a positive y, and it holds {y.min():g}."
            )
        logs = np.log(y)
        ceiling = logs.max(axis=0) + LOG_OVERSHOOT * np.ptp(logs, axis=0)
        return cls(ceiling if capped else np.full_like(ceiling, LARGEST_LOG), np.ones(y.shape[1]))

    @property
    def largest(self) -> Array:
        return self.inverse(self.ceiling + np.log(MAX_EXCESS))

    def forward(self, y: Array) -> Array:
        return np.log(y)

    def inverse(self, z: Array) -> Array:
        return np.exp(np.minimum(z, LARGEST_LOG))

    def mean(self, z: Array) -> Array:
        return self.smearing * self.inverse(np.minimum(z, self.ceiling))

    def unsmeared(self, y: Array) -> Array:
        return y / self.smearing

    def slope(self, z: Array) -> Array:
        return self.mean(z) * (z < self.ceiling)

    def deviation(self, z: Array, deviation: Array) -> Array:
        high, low = self.inverse(z + deviation), self.inverse(z - deviation)
        return np.where(high < self.largest, self.smearing * (high - low) / 2, np.inf)

    def covering(self, y: Array) -> Self:
        return replace(self, ceiling=np.maximum(self.ceiling, Logarithm.learn(y).ceiling))

    def reaching(self, highest: Array) -> Self:
        return replace(self, ceiling=np.maximum(self.ceiling, np.log(self.unsmeared(highest))))

    def corrected(self, y: Array, z: Array, weights: Array) -> Self:
        """Duan's smearing, with each residual weighted by its prediction, as squared error asks."""
        medians = self.inverse(np.minimum(z, self.ceiling))
        return replace(self, smearing=(weights @ y) / (weights @ medians))


@dataclass(frozen=True, eq=False)
class Exponential(Identity):
    """z = exp(tau·y − shift), and the prediction is (log max(z, floor) + shift)/tau. The shift only
    scales z, and keeps it from overflowing."""

    tau: float
    shift: Array  # (t,)
    floor: Array  # (t,) the least training z, since a fitted z may be negative

    title = "exponential"

    @property
    def direction(self) -> int:
        return 1 if self.tau > 0 else -1

    @classmethod
    def learn(cls, y: Array, tau: float) -> "Exponential":
        spread = np.ptp(tau * y, axis=0)
        if spread.max() > 600:
            raise InputError(
                f"ExpTarget(tau={tau:g}) is too steep for a y that spans {np.ptp(y):g}."
            )
        shift = np.max(tau * y, axis=0)
        return cls(tau, shift, np.exp(np.min(tau * y, axis=0) - shift))

    def forward(self, y: Array) -> Array:
        return np.exp(self.tau * y - self.shift)

    def inverse(self, z: Array) -> Array:
        return (np.log(np.maximum(z, self.floor)) + self.shift) / self.tau

    def slope(self, z: Array) -> Array:
        return (z > self.floor) / (self.tau * np.maximum(z, self.floor))

    def deviation(self, z: Array, deviation: Array) -> Array:
        z = np.maximum(z, self.floor)
        return np.abs(self.inverse(z + deviation) - self.inverse(z - deviation)) / 2

    def covering(self, y: Array) -> Self:
        Exponential.learn(np.r_[y, [self.shift / self.tau]], self.tau)  # refuses what is too steep
        return replace(self, floor=np.minimum(self.floor, self.forward(y).min(axis=0)))


@dataclass(frozen=True, eq=False)
class Target:
    """The link of a regression: score = (transform(y) − centre)/unit."""

    centre: Array  # (t,)
    unit: Array  # (t,)
    transform: Identity = Identity()
    floor: Array | None = None  # (t,) the least prediction: 0, or −∞ for a target with no floor

    labels: ClassVar[None] = None
    error_name: ClassVar[str] = "RMSE"

    @property
    def is_linear(self) -> bool:
        """Whether the values are linear in the scores."""
        return type(self.transform) is Identity and self.floor is None

    def describe(self) -> str:
        """Sentences on how the target is fitted, each after a space."""
        text = f" The model is fitted to the target's {self.transform.title}."
        floor = " The target was never negative and is often 0, so no prediction is below 0."
        return text * bool(self.transform.title) + floor * (self.floor is not None)

    def standardized(self, z: Array) -> Array:
        """The scores of transformed targets."""
        return (z - self.centre) / self.unit

    def on_scale(self, y: Array) -> Array:
        """Transformed targets, or NaN where the transform is undefined."""
        defined = np.where(y > 0, y, np.nan) if self.transform.is_logarithm else y
        return self.transform.forward(defined)

    def error(self, y: Array, weights: Array, values: Array) -> float:
        """The RMSE of the first target."""
        return float(np.average(np.square(values - y)[:, 0], weights=weights) ** 0.5)

    def observed(self, truth: Array) -> Array:
        """Rescale transformed targets to the units in which a solver fits them."""
        return self.standardized(truth)

    def errors(self, y: Array, scores: Array) -> Array:
        """Signed residuals of y from the scores, on a scale where the noise is about constant."""
        return self.observed(self.transform.forward(y)) - scores

    def shifted(self, scores: Array, errors: Array) -> Array:
        """The inverse of `errors`: the targets that have these residuals from the scores."""
        return self.floored(self.transform.inverse(self.transformed(scores + errors)))

    def working(self, y: Array, scores: Callable[[], Array]) -> tuple[Array, Array | float]:
        """The working response and (n,) weight factors of a ridge that has these fitted scores."""
        return self.observed(self.transform.forward(y)), 1.0

    def like(self, other: "Target") -> "Target":
        """The same link, expressed with the other's transform if both are exponential."""
        ours, theirs = self.transform, other.transform
        if not (isinstance(ours, Exponential) and isinstance(theirs, Exponential)):
            return self
        factor = np.exp(ours.shift - theirs.shift)
        return Target(factor * self.centre, factor * self.unit, theirs)

    def floored(self, values: Array) -> Array:
        return values if self.floor is None else np.maximum(values, self.floor)

    def open_ended(self, bounds: Array, is_upper: Array | bool = True) -> Array:
        """Make upper bounds beyond the transform's `largest` infinite, and cap the others there.
        Far from the data, a log model's bounds grow too large to mean anything."""
        largest = self.transform.largest
        return np.where(bounds >= largest, np.where(is_upper, np.inf, largest), bounds)

    def transformed(self, scores: Array) -> Array:
        return self.centre + self.unit * scores

    def values(self, scores: Array) -> Array:
        return self.floored(self.transform.mean(self.transformed(scores)))

    expectations = values
    outputs = values  # what is explained, and what a regime may change

    def scores_of(self, values: Array) -> Array:
        return self.standardized(self.transform.forward(self.transform.unsmeared(values)))

    def derivatives(self, scores: Array) -> Array:
        """The derivative of each prediction with respect to its score."""
        slopes = self.unit * self.transform.slope(self.transformed(scores))
        return slopes if self.floor is None else slopes * (self.values(scores) > self.floor)

    def deviations(self, scores: Array, deviations: Array) -> Array:
        """Convert standard deviations of the scores to the user's units."""
        return self.transform.deviation(self.transformed(scores), self.unit * deviations)

    def bounds(self, least: Array, greatest: Array) -> Array:
        """(2, t) limits for the scores, a little beyond the least and the greatest target."""
        margin = OVERSHOOT * (greatest - least)
        ends = np.array([least - margin, greatest + margin])
        if self.transform.is_logarithm:
            ends = self.transform.unsmeared(np.maximum(ends, least / 2))
        else:  # they keep the sign of a target that never was negative
            keeps_sign = least >= 0 if self.floor is None else least > 0
            ends = np.where(keeps_sign, np.maximum(ends, least / 2 + MIN_MEAN * margin), ends)
        return np.sort(self.standardized(self.transform.forward(ends)), axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class LogLink(Target):
    """The mean of y is exp(centre + score), and its variance grows as mean^power.

    No logarithm of y is taken, so y may be 0. The unit is 1, and the transform a `Logarithm`.
    Errors are between Box–Cox transforms of y/exp(centre), with the exponent max(1 − power/2, 0).
    """

    power: float

    @property
    def _exponent(self) -> float:
        """The Box–Cox exponent that stabilizes the variance of y. 0 is the logarithm."""
        return max(1 - self.power / 2, 0)

    def describe(self) -> str:
        kind = {1.0: "Poisson", 2.0: "gamma"}.get(self.power, f"Tweedie (power {self.power:g})")
        return f" The model has a log link, and is fitted by the {kind} deviance."

    def observed(self, truth: Array) -> Array:
        return truth / np.exp(self.centre)

    def errors(self, y: Array, scores: Array) -> Array:
        means = self.observed(self.values(scores))
        return boxcox(self.observed(y), self._exponent) - boxcox(means, self._exponent)

    def shifted(self, scores: Array, errors: Array) -> Array:
        z = boxcox(self.observed(self.values(scores)), self._exponent) + errors
        if not self._exponent:
            return self.transform.inverse(self.centre + z)
        with np.errstate(over="ignore"):  # an infinite bound is a valid one
            ratios = np.maximum(1 + self._exponent * z, 0) ** (1 / self._exponent)
            return np.exp(self.centre) * ratios

    def working(self, y: Array, scores: Callable[[], Array]) -> tuple[Array, Array | float]:
        means = np.maximum(self.observed(self.values(scores())), MIN_MEAN)
        factors = (means ** (2 - self.power)).mean(axis=1)
        return np.log(means) + self.observed(y) / means - 1, factors

    def bounds(self, least: Array, greatest: Array) -> Array:
        highest = greatest + OVERSHOOT * (greatest - least)
        return np.log([np.where(least > 0, least / 2, MIN_MEAN * highest), highest]) - self.centre
