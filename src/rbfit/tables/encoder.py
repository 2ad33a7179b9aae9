"""A Table to a matrix of finite numbers."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.tables.statistics import quantiles
from rbfit.tables.table import Table, level_text

MOST_LEVELS = 64
FEWEST_LEVELS_OF_AN_ID = 20
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|index|unnamed: 0|)|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Number:
    """The number, then a 0/1 mark of gaps if the training rows had any."""

    fill: float
    marks_gaps: bool

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps

    def write(self, table: Table, column: int, out: Array) -> None:
        values = table.values[:, column]
        if column in table.levels:
            values = _look_up(values, _parse(table, column), gap=np.nan)
        out[:, 0] = np.where(np.isnan(values), self.fill, values)
        out[:, 1:] = np.isnan(values)[:, None]


@dataclass(frozen=True)
class Category:
    """One 0/1 column a level; the level "" is a gap. Any other level is all zeros."""

    levels: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.levels)

    def write(self, table: Table, column: int, out: Array) -> None:
        slots = {level: slot for slot, level in enumerate(self.levels)}
        codes = table.values[:, column]
        if column in table.levels:
            known = [slots.get(level, -1) for level in table.levels[column]]
        else:  # these rows happen to hold only levels that read as numbers
            numbers, inverse = np.unique(codes, return_inverse=True)
            codes = np.where(np.isnan(codes), np.nan, inverse)
            slots |= {_as_number_text(level): slot for level, slot in slots.items()} | slots
            known = [slots.get(level_text(number), -1) for number in numbers]
        out[:] = _look_up(codes, known, gap=slots.get("", -1))[:, None] == np.arange(self.width)


@dataclass(frozen=True)
class Unused:
    reason: str

    @property
    def width(self) -> int:
        return 0

    def write(self, table: Table, column: int, out: Array) -> None:
        pass


Coding = Number | Category | Unused


@dataclass(frozen=True, eq=False)
class Encoder:
    names: tuple[str, ...] | None
    codings: tuple[Coding, ...]  # one for each of the user's columns

    @classmethod
    def learn(cls, table: Table, weights: Array, unused: dict[int, Unused]) -> "Encoder":
        codings = (
            unused.get(column) or _learn_coding(table, column, weights)
            for column in range(table.n_columns)
        )
        return cls(table.names, tuple(codings))

    @cached_property
    def sources(self) -> Array:
        """(D,) the user's column behind each encoded column."""
        return np.repeat(np.arange(len(self.codings)), [coding.width for coding in self.codings])

    @cached_property
    def is_number(self) -> Array:
        """(D,) False for the 0/1 columns of levels and gaps."""
        first = np.diff(self.sources, prepend=-1) > 0
        return first & np.array([isinstance(self.codings[j], Number) for j in self.sources], bool)

    @property
    def used(self) -> list[int]:
        return [column for column, coding in enumerate(self.codings) if coding.width]

    @cached_property
    def used_names(self) -> list[str] | None:
        return None if self.names is None else [self.names[column] for column in self.used]

    def matches(self, table: Table) -> bool:
        """Whether the table's columns can be told: by their names, or by their number."""
        by_name = self.names is not None and table.names is not None
        return by_name or table.n_columns == len(self.codings)

    def encode(self, table: Table) -> Array:
        """(n, D). Columns are matched by name where both sides have names."""
        if self.used_names is not None and table.names is not None:
            found = {name: column for column, name in enumerate(table.names)}
            if missing := [name for name in self.used_names if name not in found]:
                raise InputError(f"The model needs columns that the data lacks: {missing}.")
            columns = [found[name] for name in self.used_names]
        else:
            columns = self.used
        out = np.empty((len(table), len(self.sources)))
        if not table.levels and self.is_number.all():
            np.take(table.values, columns, axis=1, out=out)
            if not np.isnan(out).any():
                return out
        start = 0
        for source, column in zip(self.used, columns, strict=True):
            coding = self.codings[source]
            coding.write(table, column, out[:, start : start + coding.width])
            start += coding.width
        return out


def leave_out_columns(table: Table) -> dict[int, Unused]:
    """The columns that are empty, or name rows without describing them. No row may repeat."""
    empty = np.flatnonzero(np.isnan(table.values).all(axis=0))
    found = dict.fromkeys(empty.tolist(), Unused("it is empty"))
    for column in range(table.n_columns):
        if column not in table.levels and not ID_NAME.fullmatch(table.name(column)):
            continue
        values = table.values[:, column]
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(levels) < FEWEST_LEVELS_OF_AN_ID:
            continue
        if column in table.levels and np.sum(counts == 1) > counts.sum() / 2:
            found[column] = Unused("it is an ID or free text: most of its values occur once")
        elif len(levels) == len(table) and np.all(levels % 1 == 0):
            found[column] = Unused("it is an ID by its name, and by its distinct whole numbers")
    reasons = [f"Column {table.name(j)!r} is left out, since {u.reason}." for j, u in found.items()]
    if len(found) == table.n_columns:
        raise InputError(" ".join(["No column can be used.", *reasons[:5]]))
    for reason in reasons:
        warn(reason)
    return found


def _learn_coding(table: Table, column: int, weights: Array) -> Coding:
    values = table.values[:, column]
    gaps = np.isnan(values)
    if gaps.all():
        return Unused("it is empty")
    if column not in table.levels:
        return Number(float(quantiles(values[~gaps], weights[~gaps], 0.5)), bool(gaps.any()))
    levels = (*table.levels[column], "")
    totals = np.bincount(np.where(gaps, len(levels) - 1, values).astype(np.intp), weights)
    heaviest = np.argsort(-np.round(totals / totals.sum(), 12), kind="stable")[:MOST_LEVELS]
    return Category(tuple(levels[code] for code in sorted(heaviest) if totals[code] > 0))


def _look_up(codes: Array, entries: list[int] | list[float], gap: float) -> Array:
    return np.array([*entries, gap])[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def _as_number_text(level: str) -> str:
    try:
        return level_text(float(level))
    except ValueError:
        return level


def _parse(table: Table, column: int) -> list[float]:
    numbers = []
    for level in table.levels[column]:
        try:
            numbers.append(float(level))
        except ValueError:
            numbers.append(np.inf)
        if np.isinf(numbers[-1]):
            raise InputError(
                f"Column {table.name(column)!r} held numbers in training, but here it holds "
                f"{level!r}."
            )
    return numbers
