"""Regimes: rows, such as later times or new subjects, that random folds do not represent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.model.timeline import Series
from rbfit.model.uncertainty import Conformal
from rbfit.tables.encoder import Encoder
from rbfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Recalibration:
    """The errors measured on a regime's own folds: of later times, or of new subjects."""

    error: float  # the RMSE of the first target, or the error rate
    widening: Array  # (t,) the factor on a regression's intervals
    conformal: Conformal | None = None  # for classes, the nonconformity scores
    by_class: tuple[Conformal, ...] = ()  # the same, within each class


class FittedRegime(ABC):
    """A kind of row whose uncertainty is calibrated apart. Its methods take encoded rows."""

    recalibration: Recalibration

    @abstractmethod
    def holds(self, X: Array) -> Array:
        """(n,) whether each row belongs to it."""

    @abstractmethod
    def example(self, encoder: Encoder) -> Table:
        """A row on which to try it after loading. Raises if it names a column that is lacking."""

    def widening(self, X: Array) -> Array:
        """(n, t) or (t,) the factor on the intervals of its rows."""
        return self.recalibration.widening

    def variance(self, X: Array) -> Array | float:
        """(n, t) the variance of its rows' scores, beyond the errors measured on its folds."""
        return 0.0

    def describe(self, encoder: Encoder) -> list[str]:
        """A text for each term of its own."""
        return []

    def to_onnx(self, X: Any, outputs: Any) -> Any:
        """The model's `Traced` values or logits, with any change that it makes for its rows."""
        return outputs


@dataclass(frozen=True, eq=False)
class Subjects(FittedRegime):
    """The regime of IDs that training never had, in a column of IDs that repeat."""

    column: int  # the user's column of IDs
    known: Series | None  # the IDs of training. None if they are no input: every row counts as new.
    usual_error: float  # on known subjects
    recalibration: Recalibration

    def holds(self, X: Array) -> Array:
        return self.known(X)[:, 0] == len(self.known) if self.known else np.ones(len(X), bool)

    def example(self, encoder: Encoder) -> Table:
        if not 0 <= self.column < len(encoder.codings):
            raise ValueError("its subjects are named by a column that it lacks")
        return encoder.blank_rows(1)
