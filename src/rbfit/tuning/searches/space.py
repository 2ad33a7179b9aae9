"""What a search is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

Point = tuple[float, ...]  # σ, λ


@dataclass(frozen=True)
class Axis:
    """A positive hyper-parameter: one of the user's `candidates`, or any `unit·step^z`."""

    name: str
    step: float  # a factor that changes the error noticeably
    bounds: tuple[float, float]  # of z
    probes: tuple[float, ...]  # a few z that span the likely values
    ticks: Iterable[float]  # the z of a default grid
    unit: float = 1.0
    candidates: tuple[float, ...] | None = None

    def value(self, z: float) -> float:
        return float(self.unit * self.step**z)


class Objective(Protocol):
    def errors(self, points: Sequence[Point]) -> list[float]:
        """Validation errors over that of a constant; infinite where there is no fit."""

    def rehearsal(self) -> "Objective | None":
        """The same objective on far fewer rows, if there are enough to thin."""


Search = Callable[[Objective, Sequence[Axis]], None]
