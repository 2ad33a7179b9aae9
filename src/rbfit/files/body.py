"""Grouping the rows below a header into pieces, and skipping those that are not data."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from rbfit.errors import InputError, warn
from rbfit.files.layout import COMMENT_MARKS, FIGURE, Layout, Row, filled
from rbfit.files.source import Piece
from rbfit.tables.lazy import rows_per_piece
from rbfit.tables.readings import plain_number
from rbfit.tables.text import folded, listed

TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
BROKEN = "with too few or too many cells"


class Body:
    """Filters the rows below a header, and warns at the end of those that it skipped."""

    def __init__(self, layout: Layout, name: str, unit: str) -> None:
        self.layout, self.name, self.unit = layout, name, unit
        self.skipped = defaultdict(list, layout.skipped)
        self.step = max(200, rows_per_piece(len(layout.names)) // 2)
        self._repeat = [folded(cell) for cell in layout.header[: filled(layout.header)]]
        self._waiting: list[Row] = []  # held back: these are titles if a header follows
        self.numbers: set[str] = set()  # shared with Source.numbers

    def is_plain(self, cells: pl.DataFrame) -> bool:
        """Whether these rows are certainly all data, so that they need no row-by-row check."""
        blank = [
            pl.nth(j) == "" if dtype == pl.String else pl.nth(j).is_null()
            for j, dtype in enumerate(cells.dtypes)
        ]
        if self._waiting or cells.select(pl.all_horizontal(blank[len(blank) > 2 :]).any()).item():
            return False
        if cells.dtypes[0] == pl.String:
            marked = cells.filter(pl.nth(0).str.contains(f"^({'|'.join(COMMENT_MARKS)})"))
            if any(self.is_comment(list(row)) for row in _as_text(marked).iter_rows()):
                return False
        return not (self._repeat and self._may_repeat_header(cells))

    def _may_repeat_header(self, cells: pl.DataFrame) -> bool:
        for column, name in zip(cells, self._repeat, strict=False):
            if name.isascii() and name.isidentifier():
                if column.dtype != pl.String:
                    return False
                return name in column.filter(column.str.len_bytes() == len(name)).str.to_lowercase()
        last = cells.to_series(len(self._repeat) - 1).unique()
        if last.dtype != pl.String:
            return (number := plain_number(self._repeat[-1])) is not None and number in last
        return self._repeat[-1] in map(folded, last)

    def is_comment(self, cells: list[str]) -> bool:
        return self.layout.comments is not None and cells in self.layout.comments

    def one_by_one(self, rows: Iterable[Row]) -> Iterator[Piece]:
        data = self._data(rows)
        while batch := list(islice(data, self.step)):
            yield self._piece(batch)

    def _data(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows that are not comments, empty, repeated headers or the titles above those."""
        n_columns, repeat, waiting = len(self.layout.names), self._repeat, self._waiting
        for number, cells in rows:
            width = filled(cells)
            if not width:
                if n_columns == 1:  # with one column, an empty line among others is a gap
                    waiting.append((number, [""]))
                elif len(cells) > 1:
                    self.skipped["of empty cells"].append(number)
            elif width == len(repeat) and all(map(str.__eq__, map(folded, cells), repeat)):
                titles = [n for n, _ in waiting]
                self.skipped["that repeat the header or a title"] += [*titles, number]
                waiting.clear()
            elif cells in self.layout.units:
                self.skipped["of units"].append(number)
            elif self.is_comment(cells) or cells == ["```"]:  # as pasted from Markdown
                if width == n_columns > 1:
                    self.skipped["marked as comments"].append(number)
            else:
                yield from waiting
                waiting.clear()
                if width == 1 and n_columns > 2:
                    waiting.append((number, cells))
                else:
                    yield number, cells

    def _piece(self, rows: list[Row]) -> Piece:
        names, width = self.layout.names, len(self.layout.names)
        whole = [filled(c) <= width <= len(c) or len(c) == self.layout.short for _, c in rows]
        padded = [
            cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows
        ]
        columns = zip(names, zip(*padded, strict=True), strict=True)
        cells = pl.DataFrame([pl.Series(n, c, pl.String).str.strip_chars() for n, c in columns])
        return Piece(cells, np.array([number for number, _ in rows]), self.unit, np.array(whole))

    def finished(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Merge small pieces, drop a final row of totals, and warn before the last piece."""
        last, n_rows = None, 0
        for piece in chain(pieces, self._left_waiting()):
            n_rows += len(piece.cells)
            self.skipped[BROKEN] += piece.places[~piece.whole].tolist()
            if last is not None and len(last.cells) + len(piece.cells) <= self.step:
                piece = Piece.join([last, piece])
            elif last is not None:
                yield last
            last = piece
        if last is not None and n_rows > 1 and _ends_with_totals(last.cells):
            self.skipped["of totals"].append(place := last.places[-1])
            self.skipped[BROKEN] = [number for number in self.skipped[BROKEN] if number != place]
            last = last.take(np.arange(len(last.places) - 1))
        self._report(n_rows)
        if last is None:
            raise InputError(f"{self.name} has a header but no rows.")
        if len(last.cells):
            yield last

    def _left_waiting(self) -> Iterator[Piece]:
        if rows := [row for row in self._waiting if filled(row[1])]:
            yield self._piece(rows)

    def _report(self, n_rows: int) -> None:
        if len(broken := self.skipped[BROKEN]) > max(1, n_rows / 2):
            raise InputError(
                f"Most rows of {self.name} lack the {len(self.layout.names)} cells of its header, "
                f"as {self.unit} {broken[0]}."
            )
        for reason, numbers in self.skipped.items():
            if numbers:
                warn(
                    f"{len(numbers):,} row(s) {reason} are not used: {self.unit} {listed(numbers)}."
                )


def _as_text(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.cast(pl.String).fill_null("")


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """Whether the last row is a total: by a label such as "Total", or by holding column sums."""
    sums = []
    for column, last in zip(cells, _as_text(cells[-1:]).row(0), strict=True):
        if TOTAL.fullmatch(last) and (column == last).sum() == 1:
            return True
        if FIGURE.fullmatch(last) and len(column) > 5:
            values = column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
            if values[-1] and np.isfinite(values).all():
                summed = np.count_nonzero(values) > 5 and np.abs(values).max() < 1e300
                if not (summed and np.isclose(values[:-1].sum(), values[-1], 1e-4, 0)):
                    return False
                sums.append(column.name)
    return bool(sums)
