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
from rbfit.files.totals import SEARCHED_ROWS, ends_with_a_total, total_rows
from rbfit.tables.lazy import rows_per_piece
from rbfit.tables.readings import plain_number
from rbfit.tables.text import folded, listed

OTHER_TABLE = "of a second table"
BROKEN = "with too few or too many cells"


class Body:
    """Filters the rows below a header, and warns at the end of those that it skipped."""

    def __init__(self, layout: Layout, name: str, unit: str) -> None:
        self.layout, self.name, self.unit = layout, name, unit
        self.skipped = defaultdict(list, layout.skipped)
        self.step = max(200, rows_per_piece(len(layout.names)) // 2)
        self._repeat = [folded(cell) for cell in layout.header[: filled(layout.header)]]
        self._waiting: list[Row] = []  # held back: these are titles if a header follows
        self._follows_a_gap = self._is_double_spaced = False
        self._other_width = 0  # the width of a second table while its rows are being skipped
        self._with_notes: list[int] = []
        self.numbers: set[str] = set()  # shared with Source.numbers

    def is_plain(self, cells: pl.DataFrame) -> bool:
        """Whether these rows are certainly all data, so that they need no row-by-row check."""
        blank = [
            pl.nth(j) == "" if dtype == pl.String else pl.nth(j).is_null()
            for j, dtype in enumerate(cells.dtypes)
        ]
        needs_check = self._waiting or self._follows_a_gap or self._other_width
        if needs_check or cells.select(pl.all_horizontal(blank[len(blank) > 2 :]).any()).item():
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
            if self.layout.has_notes(cells):
                self._with_notes.append(number)
                cells = cells[:n_columns]
            if not (width := filled(cells)):
                self._follows_a_gap = True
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
            elif self.is_comment(cells) or cells == ["```"]:  # as pasted from Markdown
                if width == n_columns > 1:
                    self.skipped["marked as comments"].append(number)
            elif (is_header := self._is_after_a_break and self.layout.is_a_header(cells)) or (
                width <= self._other_width
            ):
                self.skipped[OTHER_TABLE] += [*(n for n, _ in waiting), number]
                waiting.clear()
                self._other_width = width if is_header else self._other_width
            else:
                self._other_width = 0  # a wider row shows that the headings only began a section
                if width > 1 or n_columns == 1:  # so it cannot be a title
                    self._is_double_spaced, self._follows_a_gap = self._follows_a_gap, False
                yield from waiting
                waiting.clear()
                if width == 1 and n_columns > 2:
                    waiting.append((number, cells))
                else:
                    yield number, cells

    @property
    def _is_after_a_break(self) -> bool:
        return self._follows_a_gap and not self._is_double_spaced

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
        """Merge small pieces, drop the rows of totals, and warn before the last piece."""
        last, n_rows, is_searched = None, 0, True
        for piece in chain(pieces, self._left_waiting()):
            was_short, n_rows = n_rows <= SEARCHED_ROWS, n_rows + len(piece.cells)
            self.skipped[BROKEN] += piece.places[~piece.whole].tolist()
            if last is not None and (
                is_searched or len(last.cells) + len(piece.cells) <= self.step
            ):
                piece = Piece.join([last, piece])
            elif last is not None:
                yield last
            last = piece
            if was_short and n_rows > SEARCHED_ROWS:
                is_searched = True in total_rows(last.cells[:SEARCHED_ROWS])
        if last is not None and n_rows > 1:
            last = self._without_totals(last, is_searched)
        self._report(n_rows)
        if last is None:
            raise InputError(f"{self.name} has a header but no rows.")
        if len(last.cells):
            yield last

    def _without_totals(self, piece: Piece, is_searched: bool) -> Piece:
        self._require_one_table(piece)
        is_total = total_rows(piece.cells) if is_searched else np.zeros(len(piece.cells), bool)
        is_total[-1] |= ends_with_a_total(piece.cells.filter(~np.r_[is_total[:-1], False]))
        self.skipped["of totals"] = places = piece.places[is_total].tolist()
        self.skipped[BROKEN] = sorted(set(self.skipped[BROKEN]) - set(places))
        return piece.take(np.flatnonzero(~is_total)) if places else piece

    def _require_one_table(self, piece: Piece) -> None:
        """Raise if a training row looks like a second header, with no empty line above it."""
        columns = [piece.cells.to_series(j) for j in self.layout.figures[:3]]
        if self.layout.is_new or len(columns) < 2 or any(c.dtype != pl.String for c in columns):
            return
        has_words = np.all([c.str.contains(r"^\p{L}").to_numpy() for c in columns], axis=0)
        for row in np.flatnonzero(has_words[:-2] & piece.whole[:-2])[:SEARCHED_ROWS].tolist():
            cells = list(_as_text(piece.cells[row]).row(0))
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


def _as_text(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.cast(pl.String).fill_null("")
