"""Bases of monomials. In place of a prototype c, each has its exponents: k(x, c) = Π xₖ^cₖ."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from numbers import Integral
from typing import ClassVar

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError

MAX_DEGREE = 30  # higher powers are too alike for any solve


@dataclass(frozen=True)
class Polynomial:
    """A `kernel` of all monomials of the scaled columns, up to a degree.

    Parameters
    ----------
    degree : int or None, default None
        From 1 to 30. With None, it is tuned.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor(kernel=rbfit.Polynomial(2)).fit(X, X[:, 0] ** 2)
    >>> model.predict([[3]]).round(1)
    array([9.])
    """

    degree: int | None = None

    name: ClassVar[str] = "polynomial"
    positive_definite: ClassVar[bool] = False

    def __post_init__(self) -> None:
        degree = 1 if self.degree is None else self.degree
        if not isinstance(degree, Integral) or not 1 <= degree <= MAX_DEGREE:
            raise InputError(f"A Polynomial's degree must be 1 to {MAX_DEGREE}, not {degree!r}.")

    def size(self, n_columns: int) -> int:
        assert self.degree is not None
        return comb(n_columns + self.degree, self.degree)

    def exponents(self, n_columns: int) -> Array:
        """(size, n_columns), by rising degree"""
        assert self.degree is not None
        # Each monomial is a product of `degree` factors, of which the factor 0 is the number 1.
        factors = np.array(list(combinations_with_replacement(range(n_columns + 1), self.degree)))
        counts = np.zeros((len(factors), n_columns + 1), np.uint8)
        np.add.at(counts, (np.arange(len(factors))[:, None], factors), 1)
        return counts[:, 1:]


@dataclass(frozen=True)
class Linear:
    """The scaled columns themselves."""

    name: ClassVar[str] = "linear"
    positive_definite: ClassVar[bool] = True

    def size(self, n_columns: int) -> int:
        return n_columns

    def exponents(self, n_columns: int) -> Array:
        return np.eye(n_columns, dtype=np.uint8)


Monomials = Linear | Polynomial


def factors_of(exponents: Array) -> Array:
    """(m, degree): the columns that each monomial multiplies. Column D stands for the number 1."""
    degrees = exponents.sum(axis=1, dtype=np.intp)
    factors = np.full((len(exponents), max(1, degrees.max(initial=0))), exponents.shape[1])
    rows, columns = np.nonzero(exponents)
    factors[np.arange(factors.shape[1]) < degrees[:, None]] = np.repeat(
        columns, exponents[rows, columns]
    )
    return factors
