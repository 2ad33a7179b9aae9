"""Regimes: rows, such as later times or new subjects, that random folds do not represent."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.model.timeline import Series
from rbfit.model.uncertainty import Conformal


@dataclass(frozen=True, eq=False)
class Recalibration:
    """The errors measured on a regime's own folds: of later times, or of new subjects."""

    error: float  # the RMSE of the first target, or the error rate
    widening: Array  # (t,) the factor on a regression's intervals
    conformal: Conformal | None = None  # for classes, the nonconformity scores
    by_class: tuple[Conformal, ...] = ()  # the same, within each class


class FittedRegime(Protocol):
    """A kind of row whose uncertainty is calibrated apart. Its methods take encoded rows."""

    @property
    def recalibration(self) -> Recalibration: ...

    def holds(self, X: Array) -> Array:
        """(n,) whether each row belongs to it."""

    def widening(self, X: Array) -> Array:
        """(n, t) or (t,) the factor on the intervals of its rows."""

    def variance(self, X: Array) -> Array | float:
        """(n, t) the variance of its rows' scores, beyond the errors measured on its folds."""


@dataclass(frozen=True, eq=False)
class Subjects:
    """The regime of IDs that training never had, in a column of IDs that repeat."""

    column: int  # the user's column of IDs
    known: Series | None  # the IDs of training. None if they are no input: every row counts as new.
    usual_error: float  # on known subjects
    recalibration: Recalibration

    def holds(self, X: Array) -> Array:
        return self.known(X)[:, 0] == len(self.known) if self.known else np.ones(len(X), bool)

    def widening(self, X: Array) -> Array:
        return self.recalibration.widening

    def variance(self, X: Array) -> float:
        return 0.0
