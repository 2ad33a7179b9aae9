"""Training rows, seen as series in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.model.timeline import Clock, Series
from rbfit.planning.problem import Problem
from rbfit.tables.codings import Number
from rbfit.widths.priors import EncodedRows

MAX_OTHER_COLUMNS = 300  # encoded ones. More are left to the other members.


@dataclass(frozen=True, eq=False)
class History:
    """A problem's rows in time. Every one of them has a time."""

    problem: Problem

    @cached_property
    def _columns(self) -> tuple[int, ...]:
        columns = self.problem.plan.columns
        assert columns.time is not None
        return columns.time, *columns.series

    @property
    def encoded(self) -> EncodedRows:
        return self.problem.encoded

    @property
    def X(self) -> Array:
        return self.problem.system.X

    @property
    def y(self) -> Array:
        return self.problem.system.y

    @property
    def weights(self) -> Array:
        return self.problem.system.weights

    @property
    def months(self) -> int:
        coding = self.problem.encoder.codings[self._columns[0]]
        assert isinstance(coding, Number)
        return coding.months

    @cached_property
    def clock(self) -> Clock:
        encoder, time = self.problem.encoder, self._columns[0]
        column = int(np.searchsorted(encoder.sources, time))
        moments = np.unique(self.X[:, column])
        gaps = np.diff(moments)
        # Months differ in length, so the usual gap is the mean of those near the median.
        step = gaps[np.abs(np.log(gaps / np.quantile(gaps, 0.5, method="lower"))) < 0.2].mean()
        is_date = encoder.readings[time].kind == "date"
        return Clock(column, float(moments[0]), float(moments[-1]), float(step), is_date)

    @property
    def times(self) -> Array:
        return self.X[:, self.clock.column]

    @cached_property
    def _as_predicted(self) -> Array:
        """In training, a large category is coded by the targets of other rows."""
        encoder = self.problem.encoder
        return encoder.encode(self.problem.rows.table) if encoder.uses_targets else self.X

    @cached_property
    def series(self) -> Series:
        return Series.of(self.problem.encoder, self._columns[1:], self._as_predicted)

    @cached_property
    def slot(self) -> Array:
        """(n,) each row's series."""
        return self.series(self._as_predicted)[:, 0].astype(np.intp)

    @cached_property
    def others(self) -> Array:
        """The encoded columns that vary, and give neither the time nor the series."""
        encoder = self.problem.encoder
        usable = ~np.isin(encoder.sources, self._columns) & ~encoder.is_signature
        found = np.flatnonzero(usable & (np.ptp(self.X, axis=0) > 0))
        return found if len(found) <= MAX_OTHER_COLUMNS else found[:0]
