"""Convex losses of the (n, t) scores, summed over weighted rows, with two derivatives.

Class targets are ±1. Where merged duplicates of a row disagree, its y is their mean.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from rbfit.arrays import Array

Pair = tuple[Array, Array]
SIGNS = np.array([1.0, -1.0])


class LossFunction(ABC):
    @abstractmethod
    def value(self, scores: Array) -> float: ...

    @abstractmethod
    def gradient(self, scores: Array) -> Array: ...

    @abstractmethod
    def hessian(self, scores: Array) -> tuple[Array, Array | None]:
        """D and V, both (n, t): row i's Hessian is diag(Dᵢ) − VᵢVᵢᵀ."""

    def derivatives(self, scores: Array) -> Pair:
        """The gradient, and the diagonal of each row's Hessian: (n, 1) where all outputs share it.
        A loss overrides this if it couples its outputs, or if the two share work."""
        return self.gradient(scores), self.hessian(scores)[0]


@dataclass(frozen=True, eq=False)
class Shifted(LossFunction):
    """A loss of the scores plus an offset."""

    function: LossFunction
    offset: Array

    @classmethod
    def on(cls, loss: "Loss", offset: Array, y: Array, weights: Array) -> "Shifted":
        return cls(loss.on(y, weights[:, 0]), offset)

    def value(self, scores: Array) -> float:
        return self.function.value(scores + self.offset)

    def gradient(self, scores: Array) -> Array:
        return self.function.gradient(scores + self.offset)

    def hessian(self, scores: Array) -> tuple[Array, Array | None]:
        return self.function.hessian(scores + self.offset)

    def derivatives(self, scores: Array) -> Pair:
        return self.function.derivatives(scores + self.offset)


@dataclass(frozen=True)
class Loss:
    """A loss, and how it is minimized."""

    name: str
    # "ridge" has a closed form, "newton" needs a smooth `function`, "multipliers" is the hinge's.
    solver: Literal["ridge", "newton", "multipliers", "perceptron"]
    function: Callable[[Array, Array], LossFunction] | None = None  # of y and the (n, 1) weights
    couples_outputs: bool = False  # if not, each output is fitted by itself
    # For λ, in steps of √10 from the mean weight: its bounds, the first probes and a grid's span.
    # Below the lower bound, the solver converges slowly and the fit gains nothing.
    alphas: tuple[tuple[float, float], ...] = ((-20, 10), (-6, -1), (-13, 3.5))
    title: str = "loss"  # its name in messages

    regresses: ClassVar[bool] = False  # whether it is near quadratic in small errors, with a scale

    def on(self, y: Array, weights: Array) -> LossFunction:
        """The loss as a function of the scores, for these targets and (n,) weights."""
        assert self.function is not None
        return self.function(y, weights[:, None])

    def beside(self, offset: Array | None) -> Self:
        """This loss with `offset` added to the scores, or itself for None."""
        return self if offset is None else replace(self, function=partial(Shifted.on, self, offset))

    def without(self, scores: Array, y: Array, weights: Array) -> Pair | None:
        """Targets and weights with these scores taken out, or None if they must stay an offset."""
        return None

    def score_units(self, y: Array, weights: Array, moments: Pair) -> Pair:
        """(t,) a centre and a unit for the scores, in which the noise is of the order of 1.
        `moments` are the targets' mean and deviation."""
        return np.zeros(y.shape[1]), np.ones(y.shape[1])

    def target_units(self, centre: Array, unit: Array) -> Pair:
        """The centre and the unit of the targets that go with those of the scores."""
        return centre, unit

    def settled(self, y: Array, weights: Array, scores: Array) -> Self:
        """This loss with its scale, if it has one, estimated from the residuals of these scores."""
        return self

    def error(self, y: Array, weights: Array, scores: Array) -> float:
        """The validation error of these scores, summed over the rows."""
        return self.on(y, weights).value(scores)

    def squares(self, y: Array, weights: Array, scores: Array) -> float:
        """A sum of squares that, over the residual degrees of freedom, estimates the noise."""
        return self.error(y, weights, scores)

    def constant(self, y: Array, weights: Array) -> Array:
        """(t,) a regression's best constant scores."""
        return np.average(y, axis=0, weights=weights)

    def winsorized(self, y: Array, weights: Array) -> Array:
        """Targets transformed so that a squared-loss fit to them resembles this loss's fit to y."""
        return y

    def limited(self, steps: Array) -> Array:
        """Newton steps in the scores, clipped to where the quadratic approximation holds."""
        return steps


@dataclass(frozen=True)
class ResidualLoss(Loss):
    """A loss of y − score alone."""

    regresses = True

    def without(self, scores: Array, y: Array, weights: Array) -> Pair:
        return y - scores, weights

    def score_units(self, y: Array, weights: Array, moments: Pair) -> Pair:
        return moments


def by_sign(y: Array, weights: Array) -> Array:
    """(n, 2): each row's weight, split between the labels +1 and −1."""
    shares = (1 + SIGNS[:, None] * y.T) / 2  # transposed, each pass runs along the rows
    return (weights.T * np.where(shares > 1e-12, shares, 0)).T
