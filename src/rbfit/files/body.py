"""Grouping the rows below a header into pieces, and skipping those that are not data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from rbfit.errors import InputError, warn
from rbfit.files.layout import Layout
from rbfit.files.rows import COMMENT_MARKS, Row, filled
from rbfit.files.source import Piece
from rbfit.files.totals import SEARCHED_ROWS, without_totals
from rbfit.tables.lazy import rows_per_piece
from rbfit.tables.readings import plain_number
from rbfit.tables.text import folded, listed

OTHER_TABLE = "of a second table"
BROKEN = "with too few or too many cells"
WORD = r"^\p{L}"


class Body:
    """Filters the rows below a header, and warns at the end of those that it skipped."""

    def __init__(self, layout: Layout, name: str, unit: str) -> None:
        self.layout, self.name, self.unit = layout, name, unit
        self.skipped = defaultdict(list, layout.skipped)
        self.step = max(200, rows_per_piece(len(layout.names)) // 2)
        self._repeat = [folded(cell) for cell in layout.header[: filled(layout.header)]]
        self._waiting: list[Row] = []  # held back: these are titles if a header follows
        self._follows_a_break = False  # whether an empty row came since the last row of data
        self._other_width = 0  # the width of a second table while its rows are being skipped
        self._with_notes: list[int] = []
        self.numbers: set[str] = set()  # shared with Source.numbers

    def is_plain(self, cells: pl.DataFrame) -> bool:
        """Whether these rows are certainly all data, so that they need no row-by-row check."""
        blank = [
            pl.nth(j) == "" if dtype == pl.String else pl.nth(j).is_null()
            for j, dtype in enumerate(cells.dtypes)
        ]
        needs_check = self._waiting or self._follows_a_break or self._other_width
        if needs_check or cells.select(pl.all_horizontal(blank[len(blank) > 2 :]).any()).item():
            return False
        if cells.dtypes[0] == pl.String:
            marked = cells.filter(pl.nth(0).str.contains(f"^({'|'.join(COMMENT_MARKS)})"))
            rows = marked.cast(pl.String).fill_null("").iter_rows()
            if any(self._is_comment(list(row)) for row in rows):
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

    def _is_comment(self, cells: list[str]) -> bool:
        return self.layout.comments is not None and cells in self.layout.comments

    def one_by_one(self, rows: Iterable[Row]) -> Iterator[Piece]:
        data = self._data(rows)
        while batch := list(islice(data, self.step)):
            yield self._piece(batch)

    def _data(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows that are not comments, empty, repeated headers or the titles above those."""
        n_columns, repeat, waiting = len(self.layout.names), self._repeat, self._waiting
        for number, cells in rows:
            if self.layout.has_notes(cells):
                self._with_notes.append(number)
                cells = cells[:n_columns]
            if not (width := filled(cells)):
                self._follows_a_break = not self.layout.is_spaced
                if n_columns == 1:  # with one column, an empty line among others is a gap
                    waiting.append((number, [""]))
                elif len(cells) > 1:
                    self.skipped["of empty cells"].append(number)
            elif width == len(repeat) and all(map(str.__eq__, map(folded, cells), repeat)):
                titles = [n for n, _ in waiting]
                self.skipped["that repeat the header or a title"] += [*titles, number]
                waiting.clear()
                self._other_width = 0
            elif cells in self.layout.units:
                self.skipped["of units"].append(number)
            elif self._is_comment(cells) or cells == ["```"]:  # as pasted from Markdown
                if width == n_columns > 1:
                    self.skipped["marked as comments"].append(number)
            elif self._is_of_another_table(cells, width):
                self.skipped[OTHER_TABLE] += [*(n for n, _ in waiting), number]
                waiting.clear()
            else:
                yield from waiting
                waiting.clear()
                if width == 1 and n_columns > 2:
                    waiting.append((number, cells))
                else:
                    yield number, cells

    def _is_of_another_table(self, cells: list[str], width: int) -> bool:
        """A second table starts with headings after a break, and lasts while no row is wider."""
        if self._follows_a_break and self.layout.is_a_header(cells):
            self._other_width = width
        elif width > self._other_width:  # any headings only began a section
            self._other_width = 0
            if width > 1 or len(self.layout.names) == 1:  # so it cannot be a title
                self._follows_a_break = False
        return self._other_width > 0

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
        """All the rows of data, checked and without totals. Warns before the last piece."""
        return without_totals(self._checked(chain(pieces, self._left_waiting())))

    def _checked(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        n_rows = 0
        for piece in pieces:
            n_rows += len(piece.cells)
            self.skipped[BROKEN] += piece.places[~piece.whole].tolist()
            self._require_one_table(piece)
            yield piece
        self._report(n_rows)
        if not n_rows:
            raise InputError(f"{self.name} has a header but no rows.")

    def _require_one_table(self, piece: Piece) -> None:
        """Raise if a training row looks like a second header, with no empty line above it."""
        columns = [piece.cells.to_series(j) for j in self.layout.figures[:3]]
        if self.layout.is_new or len(columns) < 2:
            return
        if not columns[0].str.contains(WORD).any():  # as in most pieces
            return
        has_words = np.all([column.str.contains(WORD).to_numpy() for column in columns], axis=0)
        may_be_header = has_words & piece.whole & (columns[0] != columns[1]).to_numpy()
        for row in np.flatnonzero(may_be_header[:-2])[:SEARCHED_ROWS].tolist():
            cells = list(piece.cells.row(row))
            if len(set(cells)) == len(cells) and self.layout.is_a_header(cells):
                raise InputError(
                    f"In {self.name}, {piece.place(row)} looks like the headings of a second "
                    f"table: {listed(cells)}. Keep one table in the file, or delete that row."
                )

    def _left_waiting(self) -> Iterator[Piece]:
        if rows := [row for row in self._waiting if filled(row[1])]:
            yield self._piece(rows)

    def _report(self, n_rows: int) -> None:
        if len(broken := self.skipped[BROKEN]) > max(1, n_rows / 2):
            raise InputError(
                f"Most rows of {self.name} lack the {len(self.layout.names)} cells of its header, "
                f"as {self.unit} {broken[0]}."
            )
        if len(other := self.skipped[OTHER_TABLE]) > n_rows:
            raise InputError(
                f"In {self.name}, a second table seems to start in {self.unit} {other[0]}, and it "
                "is longer than the first. Keep one table in the file."
            )
        if self._with_notes:
            warn(
                f"The notes beside the table are not used: {self.unit} {listed(self._with_notes)}."
            )
        for reason, numbers in self.skipped.items():
            if numbers:
                warn(
                    f"{len(numbers):,} row(s) {reason} are not used: {self.unit} {listed(numbers)}."
                )
