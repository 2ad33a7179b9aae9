"""Where an encoded row lies in time, and to which series it belongs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.tables import calendar
from rbfit.tables.codings import Category, Ordinal, TargetEncoding
from rbfit.tables.encoder import Encoder

YEAR, MONTH, WEEK, DAY = range(4)  # the cycles of the calendar
# Each kind of day has a range of keys: the day of the month, counted from its start and from its
# end; the date; the date, on a weekend or not; and the nth or the last such weekday of a month.
KEYS = np.cumsum([0, 31, 31, 12 * 31, 2 * 12 * 31, 12 * 5 * 7, 12 * 5 * 7])


@dataclass(frozen=True)
class Clock:
    column: int  # of the encoded rows
    first: float  # of the training times
    last: float
    step: float  # the usual distance between them
    is_date: bool

    def __post_init__(self) -> None:
        if not (self.column >= 0 and self.first < self.last and self.step > 0):
            raise ValueError("a clock needs a column, and times that differ")

    @property
    def span(self) -> float:
        return self.last - self.first

    def times(self, X: Array) -> Array:
        """(n, 1)"""
        return X.take([self.column], axis=1)

    def horizons(self, X: Array) -> Array:
        """(n, 1) how far each row lies past the training times."""
        return np.maximum(self.times(X) - self.last, 0)

    def text(self, time: float) -> str:
        return calendar.day_text(time) if self.is_date else f"{time:.10g}"


@dataclass(frozen=True, eq=False)
class Series:
    """Each of c columns gives a row a code, and each of the known series has its own c codes."""

    coding: Array  # (D, c) from encoded rows to codes. Its products are exact.
    codes: Array  # (series, c) in lexicographic order

    @classmethod
    def of(cls, encoder: Encoder, columns: Sequence[int], X: Array) -> "Series":
        """That these of the user's columns name in the rows X."""
        coding = np.zeros((len(encoder.sources), len(columns)))
        for out, column in zip(coding.T, columns, strict=True):
            own, kind = np.flatnonzero(encoder.sources == column), encoder.codings[column]
            if isinstance(kind, Category):
                out[own] = 1 + np.arange(len(own))
            elif isinstance(kind, Ordinal):  # each mark lies beyond all positions
                out[own] = np.r_[1, (1 + len(kind.order)) * np.arange(1, len(own))]
            else:  # a number, or a level's signature or its mean target
                out[own[-isinstance(kind, TargetEncoding)]] = 1
        return cls(coding, np.unique(X @ coding, axis=0) if columns else np.zeros((1, 0)))

    def __len__(self) -> int:
        return len(self.codes)

    def __call__(self, X: Array) -> Array:
        """(n, 1) each row's series, or their count for a new one."""
        if not self.codes.size:
            return X.take([0], axis=1) * 0
        own = X @ self.coding
        if not isinstance(X, np.ndarray):  # in ONNX, which cannot search
            matches = 1.0
            for place, codes in enumerate(self.codes.T):
                matches = matches * np.equal(own.take([place], axis=1), codes)
            return len(self) + matches @ (np.arange(len(self))[:, None] - len(self))
        known, asked = (_as_records(each) for each in (self.codes, own))
        places = np.minimum(np.searchsorted(known, asked), len(self) - 1)
        return np.where(known[places] == asked, places, len(self))[:, None]


def _as_records(codes: Array) -> Array:
    codes = np.ascontiguousarray(codes, float)
    return codes[:, 0] if codes.shape[1] == 1 else codes.view([("", float)] * codes.shape[1])[:, 0]


def rows_of(table: Array, places: Any) -> Array:
    """The table's rows at (n, 1) places, in NumPy or in ONNX."""
    if isinstance(places, np.ndarray):
        return table[places[:, 0].astype(np.intp)]
    return places.rows_of(table)


class Days:
    """The places of (n, 1) dates in the calendar."""

    def __init__(self, days: Array) -> None:
        months = calendar.month_of(days)
        start = calendar.first_day(months)
        self.month, self.length = months % 12, calendar.first_day(months + 1) - start
        self.day, self.weekday, self.time = days // 1 - start, calendar.weekday_of(days), days % 1

    @property
    def phases(self) -> Array:
        """(n, 4) from 0 to 1, in each cycle."""
        of_month = self.day / self.length
        return np.hstack([(self.month + of_month) / 12, of_month, self.weekday / 7, self.time])

    @property
    def keys(self) -> list[Array]:
        """For each kind of day, (n, 1) places in one table of all kinds."""
        date, left = 31 * self.month + self.day, self.length - 1 - self.day
        weekday = 7 * self.month + self.weekday
        kinds = self.day, left, date, 2 * date + self.weekday // 5
        each = *kinds, 5 * weekday + self.day // 7, 5 * weekday + left // 7
        return [first + own for first, own in zip(KEYS, each, strict=False)]

    @property
    def extra_weekdays(self) -> Array:
        """(n, 7) whether a month that starts on this day has each weekday five times."""
        return np.greater(self.length - 28, (np.arange(7) - self.weekday) % 7)


@dataclass(frozen=True, eq=False)
class Seasons:
    """Sines, each of a sum of whole multiples of the calendar's phases."""

    harmonics: Array  # (4, p)
    shifts: Array  # (p,) in turns
    counts_weekdays: bool  # whether seven features follow, for rows that stand for a month

    @property
    def size(self) -> int:
        return len(self.shifts) + 7 * self.counts_weekdays

    def __call__(self, days: Days) -> Array:
        waves = np.sin(2 * np.pi * (days.phases @ self.harmonics + self.shifts))
        return np.hstack([waves, days.extra_weekdays - 1 / 3]) if self.counts_weekdays else waves
