"""The Gaussian, Laplace and Matérn kernels as one family, so that one loop serves them all."""

from dataclasses import dataclass
from typing import ClassVar, Literal


@dataclass(frozen=True)
class Decaying:
    """k = (1 + linear·r + quadratic·r²)·exp(−r), with r = rate·distance(x/σ, c/σ).

    The distance "squared" is the square of "l2".
    """

    name: str
    distance: Literal["l1", "l2", "squared"]
    rate: float = 1.0
    linear: float = 0.0
    quadratic: float = 0.0

    positive_definite: ClassVar[bool] = True
