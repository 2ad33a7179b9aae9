"""The axes, the objective and the random numbers that every search is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rbfit.arrays import Array

Point = tuple[float, ...]  # σ, λ


@dataclass(frozen=True)
class Axis:
    """A positive hyper-parameter: one of the user's `candidates`, or any `unit·step^z`."""

    name: str
    step: float  # a factor that changes the error noticeably
    bounds: tuple[float, float]  # of z
    probes: tuple[float, ...]  # a few z that span the likely values
    span: tuple[float, float]  # the z that a default grid and the draws cover
    n_ticks: int
    drift: float = 0.0  # a step in z toward a second minimum that a pilot's sample may not show
    unit: float = 1.0
    candidates: tuple[float, ...] | None = None

    def value(self, z: float) -> float:
        return float(self.unit * self.step**z)

    @property
    def grid(self) -> tuple[float, ...]:
        return self.candidates or tuple(map(self.value, np.linspace(*self.span, self.n_ticks)))

    def along(self, share: float) -> float:
        """The value at a position from 0 to 1 along the span, or along the candidates."""
        if self.candidates:
            return self.candidates[min(int(share * len(self.candidates)), len(self.candidates) - 1)]
        return self.value(self.span[0] + share * (self.span[1] - self.span[0]))


class SearchObjective(Protocol):
    def errors(self, points: Sequence[Point]) -> list[float]:
        """Validation errors relative to a constant model's; infinite where the fit fails."""

    def pilot(self) -> "SearchObjective | None":
        """The same objective on a small sample of the rows, or None if they are already few."""


@dataclass(frozen=True)
class SearchSpace:
    """A point is (σ, λ). A place is its position in the unit cube, which is what searches move."""

    objective: SearchObjective
    axes: Sequence[Axis]
    rng: np.random.Generator

    def point(self, place: Array) -> Point:
        return tuple(axis.along(share) for axis, share in zip(self.axes, place, strict=True))

    def log_errors(self, places: Array) -> Array:
        return logarithms(self.objective.errors(list(map(self.point, places))))

    def draw(self, count: int) -> Array:
        """Uniform places that spread evenly along each axis: a Latin hypercube."""
        strata = np.column_stack([self.rng.permutation(count) for _ in self.axes])
        return (strata + self.rng.random(strata.shape)) / count


def logarithms(errors: Sequence[float] | Array) -> Array:
    """Log errors, clipped to be finite, and rounded so that no search chases noise on a plateau."""
    return np.log(np.clip(errors, 1e-16, 1e6)).round(8)


def reflected(places: Array) -> Array:
    """Places outside the unit cube, mirrored back into it."""
    return 1 - np.abs(1 - places % 2)


Search = Callable[[SearchSpace], None]
