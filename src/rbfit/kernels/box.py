"""The box kernel."""

from dataclasses import dataclass
from typing import ClassVar

from rbfit.arrays import Array

EDGE = 1 + 1e-9  # whole numbers that lie exactly σ apart stay inside, however they were scaled


@dataclass(frozen=True)
class Box:
    """k(x, c) = 1 if ‖x − c‖∞ ≤ σ, else 0."""

    name: ClassVar[str] = "box"
    distance: ClassVar[str] = "linf"
    positive_definite: ClassVar[bool] = False

    def __call__(self, distances: Array) -> Array:
        return distances <= EDGE
