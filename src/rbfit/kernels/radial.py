"""The user's own kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError

SCIPY_DISTANCES = {"l1": "cityblock", "l2": "euclidean", "linf": "chebyshev"}


@dataclass(frozen=True)
class Radial:
    """k(x, c) = profile(‖x − c‖ / σ).

    Parameters
    ----------
    profile : callable
        Maps a NumPy array of scaled distances to an array of the same shape.
    distance : "l2", "l1" or "linf"
    positive_definite : bool
        Only a positive definite kernel can take `penalty="kernel"`.
    """

    profile: Callable[[Array], Array]
    distance: str = "l2"
    positive_definite: bool = False

    name: ClassVar[str] = "radial"

    def __post_init__(self) -> None:
        if not callable(self.profile):
            raise InputError(f"A Radial's profile must be a function, not {self.profile!r}.")
        if self.distance not in SCIPY_DISTANCES:
            raise InputError(
                f"A Radial's distance must be one of {list(SCIPY_DISTANCES)}, "
                f"not {self.distance!r}."
            )

    def __call__(self, distances: Array) -> Array:
        values = np.asarray(self.profile(distances), dtype=np.float64)
        if values.shape != distances.shape or not np.isfinite(values).all():
            raise InputError(
                "A Radial's profile must give one finite number for each distance, 0 included."
            )
        return values
