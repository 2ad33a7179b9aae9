"""Deciding from a sample of rows how each column is read."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from rbfit.errors import InputError, warn
from rbfit.tables.files import dates, numbers
from rbfit.tables.files.readings import MOST_STRAY_WORDS, Reading, gist, is_text, level_of, text_of
from rbfit.tables.files.source import Piece

NUMBER_WITH_MARKS = r"^[^\w\s]{0,2}\s?\d[\d\s.,']*\D{0,8}$"  # as in <5 or 12 kg
PEEKED_CELLS = 100


@dataclass(frozen=True, eq=False)
class Inference:
    sample: Piece
    separator: str
    decimal: str | None = None  # the user's word
    orders: dict[str, str] = field(default_factory=dict)  # of dates, by the user's word

    def reading(self, name: str, is_target: bool = False) -> Reading:
        column = self.sample.cells[name]
        if column.dtype in (pl.Date, pl.Datetime):
            return Reading("date")
        if column.dtype != pl.String:
            is_label = is_text(column) or (is_target and column.dtype == pl.Boolean)
            return self.category(name) if is_label else Reading("number")
        cells = text_of(column).drop_nulls()
        if is_target and cells.str.contains(r"(?i)^(true|false)$").any():
            return self.category(name)
        if cells.cast(pl.Float64, strict=False).count() == len(cells):
            return self.number(name)
        first = cells.head(PEEKED_CELLS)
        unit = numbers.common_unit(first)
        if any(numbers.parsed(first, mark, unit).count() for mark in numbers.SPELLINGS):
            parsed = max(
                (numbers.parsed(cells, m, unit) for m in numbers.SPELLINGS), key=pl.Series.count
            )
            if _few_strays(len(cells), parsed.count(), parsed.n_unique()):
                return self.number(name)
        n_dates = dates.orders_that_fit(first)[1] and dates.orders_that_fit(cells)[1]
        if n_dates and _few_strays(len(cells), n_dates, cells.n_unique()):
            return self.date(name)
        figures = cells.filter(cells.str.contains(NUMBER_WITH_MARKS))
        if (
            len(figures) > len(cells) / 2
            and figures.n_unique() >= numbers.FEWEST_DISTINCT_MEASUREMENTS
        ):
            odd = cells.filter(numbers.parsed(cells, "point").is_null())[0]
            warn(
                f"Column {name!r} is read as categories, because of cells such as {odd[:60]!r}. "
                "--numeric or --categorical settles it."
            )
        return self.category(name)

    def _marks(self, name: str, unit: str) -> tuple[list[str], int]:
        """The decimal marks that read the most cells, and the first row where they differ."""
        cells = self.sample.cells[name]
        if not cells.str.contains(r"[.,]").any():
            return list(numbers.SPELLINGS), -1
        if (
            cells.str.contains(r"^-?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)$").any()
            and not cells.str.contains(",").any()
        ):
            return ["point"], -1
        read = {mark: numbers.parsed(text_of(cells), mark, unit) for mark in numbers.SPELLINGS}
        most = max(values.count() for values in read.values())
        differing = (read["point"] != read["comma"]).arg_true()
        return [m for m in read if read[m].count() == most], differing[0] if len(differing) else -1

    @cached_property
    def _files_marks(self) -> set[str]:
        found = (self._marks(c.name, "")[0] for c in self.sample.cells if c.dtype == pl.String)
        return {marks[0] for marks in found if len(marks) == 1}

    def number(self, name: str, remembered: Reading | None = None) -> Reading:
        cells = self.sample.cells[name]
        if cells.dtype != pl.String:
            return Reading("number")
        unit = (remembered and remembered.unit) or numbers.common_unit(
            text_of(cells.head(PEEKED_CELLS))
        )
        if self.decimal is not None:
            return Reading("number", self.decimal, unit)
        marks, row = self._marks(name, unit)
        if len(marks) > 1 and row >= 0:  # as in 1,234 or 1.234
            if len(self._files_marks) == 1:
                marks = list(self._files_marks)
            elif remembered and remembered.style:
                marks = [remembered.style]
            elif "," in cells[row] and self.separator != ",":
                raise InputError(
                    f"In column {name!r}, the comma of {cells[row]!r} in {self.sample.place(row)} "
                    "may mark decimals or thousands. Add --decimal comma or --decimal point."
                )
        return Reading("number", marks[0], unit)

    def date(self, name: str, remembered: Reading | None = None) -> Reading:
        column = self.sample.cells[name]
        if column.dtype.is_temporal() or self.orders.get(name):
            return Reading("date", self.orders.get(name, ""))
        cells = text_of(column)
        orders = dates.orders_that_fit(cells)[0] or ["ymd"]
        if len(orders) > 1 and remembered and remembered.style in orders:
            orders = [remembered.style]
        if len(orders) > 1:
            first, second = (dates.parsed(cells, order) for order in orders[:2])
            row = int((abs(first - second) > 0).argmax())
            raise InputError(
                f"In column {name!r}, day and month cannot be told apart, as in {cells[row]!r} in "
                f"{self.sample.place(row)}. Add --date '{name}:dmy' or --date '{name}:mdy'."
            )
        return Reading("date", orders[0])

    def category(self, name: str) -> Reading:
        """Spellings of one gist become the commonest."""
        counts = Counter[str]()
        for text, count in (
            text_of(self.sample.cells[name]).drop_nulls().alias("").value_counts().rows()
        ):
            counts[level_of(text)] += count
        spellings = defaultdict(list)
        for level in sorted(counts, key=lambda level: (-counts[level], level)):
            spellings[gist(level)].append(level)
        if merged := [alike for alike in spellings.values() if len(alike) > 1]:
            warn(
                f"In column {name!r}, {merged[0][1][:60]!r} is read as {merged[0][0][:60]!r}, "
                f"and so on for {len(merged):,} value(s). --categorical keeps them apart."
            )
        return Reading("category", levels=tuple(alike[0] for alike in spellings.values()))


def _few_strays(n_cells: int, n_read: int, n_distinct: int) -> bool:
    """A word that recurs among a few values, such as 5+ after 1 to 4, is a level."""
    strays = n_cells - n_read
    if n_distinct < numbers.FEWEST_DISTINCT_MEASUREMENTS:
        return strays == 0 or (strays == 1 and n_read >= numbers.FEWEST_DISTINCT_MEASUREMENTS)
    return strays <= max(1, MOST_STRAY_WORDS * n_cells)
