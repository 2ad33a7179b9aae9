"""Choosing among the best subsets of each size, without validation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from rbfit.arrays import Array
from rbfit.errors import InputError

SIGNIFICANCE = 0.05  # the customary level


@dataclass(frozen=True, eq=False)
class Fits:
    """Least-squares fits to n observations, in order of increasing size."""

    residuals: Array  # sums of squares
    sizes: Array  # coefficients, the trend's included
    n: int
    noise: float = float("nan")  # the residual variance of the fit on all candidates


def aic(fits: Fits) -> Array:
    return fits.n * np.log(fits.residuals) + 2 * fits.sizes


def bic(fits: Fits) -> Array:
    return fits.n * np.log(fits.residuals) + np.log(fits.n) * fits.sizes


def cp(fits: Fits) -> Array:
    return fits.residuals / fits.noise - fits.n + 2 * fits.sizes


def adjusted_r2(fits: Fits) -> Array:
    """The residual variance, which falls as adjusted R² rises."""
    return fits.residuals / (fits.n - fits.sizes)


def partial_f(fits: Fits) -> Array:
    """The p-value of each fit against the one before it."""
    added, spare = np.diff(fits.sizes), fits.n - fits.sizes[1:]
    gains = np.maximum(-np.diff(fits.residuals), 0)
    return fdtrc(added, spare, gains / added / (fits.residuals[1:] / spare))


def f_test(fits: Fits) -> Array:
    """A criterion that falls with each added feature until the first insignificant one."""
    return -np.r_[0, np.cumsum(np.cumprod(partial_f(fits) < SIGNIFICANCE))]


# The least value wins.
CRITERIA: dict[str, Callable[[Fits], Array]] = {
    criterion.__name__: criterion for criterion in (aic, bic, cp, adjusted_r2, f_test)
}


@dataclass(frozen=True)
class L0:
    """The penalty λ·‖w‖₀, which counts the prototypes or columns that are kept.

    Parameters
    ----------
    criterion : str, default "validation"
        What sets their number: "validation" (`alpha`, given or tuned), "aic", "bic", "cp" (which
        needs more rows than candidates), "adjusted_r2" or "f_test" (partial F tests at 0.05).

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = rbfit.RBFRegressor(kernel="linear", penalty=rbfit.L0("bic"))
    >>> model.fit(X[:, :3], 5 * X[:, 0] + X[:, 3]).coef_ != 0
    array([ True, False, False])
    """

    criterion: str = "validation"

    def __post_init__(self) -> None:
        if self.criterion not in (known := ["validation", *CRITERIA]):
            raise InputError(f"L0's criterion must be one of {known}, not {self.criterion!r}.")
