"""What a model holds for rows that random validation says nothing about."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.model.timeline import Series
from rbfit.model.uncertainty import Conformal


@dataclass(frozen=True, eq=False)
class Recalibration:
    """The errors on a regime's own folds."""

    error: float  # the RMSE of the first target, or the error rate
    widening: Array  # (t,) of a regression's intervals
    conformal: Conformal | None = None  # for classes
    by_class: tuple[Conformal, ...] = ()


class FittedRegime(Protocol):
    """Its methods take encoded rows."""

    @property
    def recalibration(self) -> Recalibration: ...

    def holds(self, X: Array) -> Array:
        """(n,) whether each row belongs to it."""

    def widening(self, X: Array) -> Array:
        """(n, t) or (t,) the factor on the intervals of its rows."""

    def variance(self, X: Array) -> Array | float:
        """(n, t) of the scores of its rows, beyond what its folds could show."""


@dataclass(frozen=True, eq=False)
class Subjects:
    """The regime of IDs that training never had, in a column of IDs that repeat."""

    column: int
    known: Series | None  # None if the column is no input, so that any row may be of a new subject
    usual_error: float  # on known subjects
    recalibration: Recalibration

    def holds(self, X: Array) -> Array:
        return self.known(X)[:, 0] == len(self.known) if self.known else np.ones(len(X), bool)

    def widening(self, X: Array) -> Array:
        return self.recalibration.widening

    def variance(self, X: Array) -> float:
        return 0.0
