"""Powers of the distance: the splines and multiquadrics of SciPy's `RBFInterpolator`."""

from dataclasses import dataclass
from typing import ClassVar

POWERS = (-2, -1, 1, 2, 3, 5)


@dataclass(frozen=True)
class Algebraic:
    """With r = ‖x − c‖₂/σ, k = ±(1 + r²)^(power/2) up to the power 1, and ±r^power above it.

    The power 2 stands for r²·log r. A kernel that grows with r is positive definite only for
    weights that are orthogonal to its trend, and its sign is the one that makes it so.
    """

    name: str
    power: int

    distance: ClassVar[str] = "squared"

    def __post_init__(self) -> None:
        if self.power not in POWERS:
            raise ValueError(f"an algebraic kernel's power is one of {POWERS}")

    @property
    def positive_definite(self) -> bool:
        return self.power < 0

    @property
    def trend_degree(self) -> int:
        """The least degree of the trend that makes it positive definite; −1 if it needs none."""
        return max(self.power // 2, -1)

    @property
    def is_spline(self) -> bool:
        """Whether it is a polyharmonic spline, for which a shared σ only rescales λ."""
        return self.power > 1

    @property
    def sign(self) -> int:
        return -1 if self.power in (1, 5) else 1
