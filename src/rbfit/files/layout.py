"""Where the table is in a sheet or a text file: its header, its units, and its first row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, zip_longest

from rbfit.errors import InputError, warn
from rbfit.files.header import column_names, completes, find_header, joined
from rbfit.files.rows import (
    FIGURE,
    Comments,
    Row,
    are_figures,
    are_years,
    commonest,
    filled,
    known,
    recurs,
    repeats,
    without_comments,
    words_over_figures,
)
from rbfit.files.source import Hints
from rbfit.tables.table import require_few_columns
from rbfit.tables.text import listed, name_key

HEAD_ROWS = 200  # room for a long preamble, and for rows of data below it
MAX_ROWS_OF_UNITS = 4  # loggers write units, codes and the like on several rows
UNIT = re.compile(r"[(\[].*[)\]]|.*[°%/²³µ].*|\W+")
SIDE_FILLING = 0.8  # a column past an empty one holds notes if it is less full than this


@dataclass(frozen=True)
class Layout:
    names: list[str]  # positions from 1, if there is no header
    header: list[str]  # as it is written; empty if there is none
    first: int  # the number of the first row that may be data
    comments: Comments | None = None
    skipped: dict[str, list[int]] = field(default_factory=dict)  # rows' numbers, by the reason
    units: Sequence[list[str]] = ()  # the rows between the header and the data
    short: int = 0  # the usual row width, if most rows omit trailing text columns
    sample: Sequence[list[str]] = ()  # the first rows of data
    is_new: bool = False  # whether the rows are for a fitted model
    is_spaced: bool = False  # whether an empty row follows most rows, and so ends no table

    @cached_property
    def figures(self) -> list[int]:
        """The numeric columns."""
        rows = [row for row in self.sample[:20] if len(row) >= len(self.names)]
        return [j for j in range(len(self.names)) if are_figures(row[j] for row in rows)]

    @property
    def words_of_units(self) -> tuple[str, ...]:
        return tuple(cell for row in self.units for cell in known(row))

    def has_notes(self, row: list[str]) -> bool:
        """Whether a row's extra cells are notes: they follow an empty cell, or are in a column that
        all rows have. Otherwise a stray separator has pushed them there."""
        width = len(self.names)
        if filled(row) <= width or not self.header:
            return False
        return not row[width].strip() or len(row) == len(self.header) == self._usual_width

    @cached_property
    def _usual_width(self) -> int:
        return commonest(map(len, self.sample or [[]]))

    def is_a_header(self, row: list[str]) -> bool:
        """Whether a row in the body looks like a header, and not like this table's data."""
        cells = [row[j] for j in self.figures if j < len(row)]
        names, has_holes = known(row), "" in map(str.strip, row[1 : filled(row)])
        # When predicting, an ambiguous row is taken as data.
        if repeats(row) or has_holes or len(names) < 2 or len(known(cells)) < 1 + self.is_new:
            return False
        above = [other for other in self.sample if other != row]
        are_words = not any(map(FIGURE.fullmatch, names)) or are_years(row, self.sample[0])
        return are_words and not recurs(row, above)


def find_layout(head: list[Row], name: str, hints: Hints, is_text: bool) -> Layout:
    if not (rows := [row for row in head if filled(row[1])]):
        raise InputError(f"{name} is empty.")
    require_few_columns(max(filled(cells) for _, cells in rows))
    comments, others, commented = without_comments(rows)
    if not (is_text and others):
        others, commented = rows, []
    (start, header), named = find_header(others, commented, hints.wanted)
    below = [row for row in others if row[0] > start]
    skipped = {"above the table": [number for number, _ in others if number < start]}
    table, marks = [cells for _, cells in below], comments if is_text else None
    is_new = hints.units is not None
    n_breaks = sum(filled(a) and not filled(b) for (_, a), (_, b) in pairwise(head))
    is_spaced = 2 * n_breaks > len(rows)
    if not named:
        alike = (cells for cells in table if len(cells) == len(header))
        names = list(map(str, range(1, max(map(filled, [header, *alike])) + 1)))
        return Layout(
            names, [], start, marks, skipped, sample=table, is_new=is_new, is_spaced=is_spaced
        )
    if width := _width_before_notes(header, table, hints.wanted):
        if headings := known(header[width:]):
            warn(f"Scattered cells past an empty column are not used, under {listed(headings)}.")
        header, table = header[:width], [cells[:width] for cells in table]
    if (above := dict(others).get(start - 1)) and repeats(header):
        names, skipped["above the table"] = joined(above, header), skipped["above the table"][:-1]
    elif completes(header, table):
        names, start, below, table = joined(header, table[0]), below[0][0], below[1:], table[1:]
    elif above and len(known(above)) > 1:  # a name that spans both rows stands in the upper one
        pairs = zip_longest(header, above[: filled(header)], fillvalue="")
        names = [lower.strip() or upper for lower, upper in pairs]
    else:
        names = header
    names = column_names(names, table, name)
    if start in dict(commented):
        warn(f"The comment in line {start} is taken as the header: {listed(names, 12)}.")
    units = _units(table, hints.units)
    skipped["of units"], data = [number for number, _ in below[: len(units)]], table[len(units) :]
    first, short = max([start, *skipped["of units"]]) + 1, _short_width(data, len(names))
    return Layout(names, header, first, marks, skipped, units, short, data, is_new, is_spaced)


def _width_before_notes(header: list[str], rows: list[list[str]], wanted: Sequence[str]) -> int:
    """The table's width if an empty column and then only scattered cells follow it, or else 0."""
    columns = [list(map(str.strip, c)) for c in zip_longest(header, *rows, fillvalue="")]
    used = [j for j, cells in enumerate(columns) if any(cells)]
    for width in (j for j in range(used[0], used[-1]) if j not in used):
        side, min_filled = columns[width:], SIDE_FILLING * len(rows)
        lacking = set(map(name_key, wanted)) - set(map(name_key, header[:width]))
        is_wanted = any(name_key(cells[0]) in lacking for cells in side)
        if not is_wanted and all(sum(map(bool, cells[1:])) < min_filled for cells in side):
            return width
    return 0


def _units(rows: list[list[str]], trained: Sequence[str] | None) -> list[list[str]]:
    """The leading rows of units, which have only words in the columns that are numeric below.

    When predicting, such a row must also hold the `trained` units or look like units, or else it is
    taken as data."""

    def is_units(row: list[str], below: list[list[str]]) -> bool:
        words, figures = words_over_figures(row, below)
        if not (words > (len(below) < 2) and not figures and not recurs(row, below)):
            return False
        if trained is None or set(present := known(row)) <= set(trained):
            return True
        are_short = len(set(present)) > 1 and max(map(len, present)) <= 3  # as in mm and kg
        n_marked = sum(bool(UNIT.fullmatch(cell)) for cell in present)
        has_no_label = n_marked == len(present) or words == len(present)
        return has_no_label and (n_marked > 0 or are_short)

    for count in range(min(MAX_ROWS_OF_UNITS, len(rows) - 1), 0, -1):
        width = commonest(map(len, rows[count:]))
        if all(is_units(row, [r for r in rows[count:] if len(r) >= width]) for row in rows[:count]):
            return rows[:count]
    return []


def _short_width(rows: list[list[str]], width: int) -> int:
    usual = commonest([*map(len, rows), width])
    ends = [cells[-1] for cells in rows if len(cells) == usual]
    extra = [cell for cells in rows if len(cells) == width for cell in cells[usual:]]
    return usual if extra and are_figures(ends) and not any(map(FIGURE.fullmatch, extra)) else 0
