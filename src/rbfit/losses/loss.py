"""Convex losses of the (n, t) scores, summed over weighted rows, with two derivatives.

Classes are ±1. Where copies of a row disagree, its y is the mean of theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, Self

import numpy as np

from rbfit.arrays import Array

SIGNS = np.array([1.0, -1.0])


class LossFunction(Protocol):
    def value(self, scores: Array) -> float: ...

    def gradient(self, scores: Array) -> Array: ...

    def hessian(self, scores: Array) -> tuple[Array, Array | None]:
        """D and V, both (n, t): row i's Hessian is diag(Dᵢ) − VᵢVᵢᵀ."""


@dataclass(frozen=True)
class Loss:
    """A row of `LOSSES`."""

    name: str
    tasks: tuple[str, ...]  # "regression", "classification" or both
    # "ridge" has a closed form, "newton" needs a smooth `function`, and the others are special.
    solver: Literal["ridge", "newton", "multipliers", "perceptron"]
    function: Callable[[Array, Array], LossFunction] | None = None  # of y and the (n, 1) weights
    couples_outputs: bool = False  # or else each output is fitted by itself
    # For λ, in steps of √10 from the mean weight: its bounds, the first probes and a grid's span.
    # Below the lower bound its solver crawls, and gains nothing.
    alphas: tuple[tuple[float, float], ...] = ((-20, 10), (-6, -1), (-13, 3.5))

    @property
    def regresses(self) -> bool:
        """Then it is about the squared error for small errors, and its noise has a size."""
        return "regression" in self.tasks

    def on(self, y: Array, weights: Array) -> LossFunction:
        """For rows with these (n,) weights."""
        assert self.function is not None
        return self.function(y, weights[:, None])

    def settled(self, y: Array, weights: Array, scores: Array) -> Self:
        """With any scale of its own taken from the residuals of these scores."""
        return self

    def error(self, y: Array, weights: Array, scores: Array) -> float:
        """What validation judges the scores by, summed over the rows."""
        return self.on(y, weights).value(scores)

    def squares(self, y: Array, weights: Array, scores: Array) -> float:
        """Of a regression: over the spare degrees of freedom, this estimates the noise."""
        return self.error(y, weights, scores)

    def constant(self, y: Array, weights: Array) -> Array:
        """(t,) a regression's best constant scores."""
        return np.average(y, axis=0, weights=weights)

    def winsorized(self, y: Array, weights: Array) -> Array:
        """Targets on which the squared loss sees about what this one sees on y."""
        return y

    def limited(self, steps: Array) -> Array:
        """Newton's steps in the scores, no longer than its quadratic model can be trusted for."""
        return steps


def by_sign(y: Array, weights: Array) -> Array:
    """(n, 2): the weight with which each row is +1, and −1."""
    shares = (1 + y * SIGNS) / 2
    return weights * np.where(shares > 1e-12, shares, 0)


def derivatives(function: LossFunction, scores: Array) -> tuple[Array, Array]:
    """The gradient, and the diagonal of each row's Hessian: (n, 1) where all outputs share it."""
    diagonal, coupling = function.hessian(scores)
    own = diagonal if coupling is None else np.maximum(diagonal - coupling**2, 0)
    return function.gradient(scores), own
