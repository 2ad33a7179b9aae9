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
    """Your own `kernel`, k(x, c) = profile(‖x − c‖ / σ). It runs in NumPy, so it is slower.

    Parameters
    ----------
    profile : callable
        Maps an array of distances over σ to an array of kernel values, of the same shape.
    distance : str, default "l2"
        "l2", "l1" or "linf".
    positive_definite : bool, default False
        Only a positive definite kernel can take `penalty="kernel"`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> cauchy = rbfit.Radial(lambda r: 1 / (1 + r**2), positive_definite=True)
    >>> rbfit.RBFRegressor(kernel=cauchy).fit(X, np.sin(X[:, 0])).predict([[1.57]]).round(1)
    array([1.])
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
