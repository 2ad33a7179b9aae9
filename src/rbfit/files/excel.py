"""A workbook's sheet. Its layout is found in its text, and then its cells keep their types."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import IO, Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from rbfit.errors import InputError, warn
from rbfit.files import layout
from rbfit.files.body import Body
from rbfit.files.header import naming_row
from rbfit.files.rows import filled
from rbfit.files.source import Hints, Piece, Source
from rbfit.tables.readings import GAP_WORDS
from rbfit.tables.series import MAX_EXACT, number_text
from rbfit.tables.text import folded

MAX_CELLS = 50_000_000  # each becomes a Python object, even an empty one
DAY_0 = datetime(1899, 12, 31)


def read(file: IO[bytes], name: str, hints: Hints) -> Source:
    sheet = hints.sheet
    book = CalamineWorkbook.from_filelike(file)
    titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        titles = [title for title in book.sheet_names if folded(title) == folded(sheet)]
    if not titles:
        raise InputError(f"{name} has no sheet {sheet!r}. It has {book.sheet_names}.")
    heads = {title: _texts(_cells(book, title, layout.HEAD_ROWS)[0]) for title in titles}
    used = [title for title in titles if any(map(any, heads[title]))] or titles
    matching = [t for t in used if naming_row(heads[t], hints.wanted) is not None] or used
    if len(matching) > 1:
        warn(f"The sheet {matching[0]!r} is read, and not {matching[1:]}. Choose with --sheet.")
    cells, merged = _cells(book, matching[0], None)
    rows = list(enumerate(texts := _texts(cells), start=1))
    head = list(islice((row for row in rows if filled(row[1])), layout.HEAD_ROWS))
    body = Body(table := layout.find_layout(head, name, hints, is_text=False), name, "row")
    for (top, left), (bottom, _) in merged:  # a merged cell's value fills each row it spans
        is_data = table.first <= top + 1 <= len(cells) and left < len(cells[top])
        for row in range(top + 1, min(bottom + 1, len(cells)) * is_data):
            cells[row][left], texts[row][left] = cells[top][left], texts[top][left]
    piece = Piece.join(list(body.finished(body.one_by_one(rows[table.first - 1 :]))))
    data = [cells[number - 1] for number in piece.places.tolist()]
    typed = pl.DataFrame(list(map(_typed, piece.cells, zip(*data, strict=True))))
    source = Source.whole(replace(piece, cells=piece.cells.with_columns(typed)), bool(table.header))
    return replace(source, units=table.words_of_units)


def _cells(book: CalamineWorkbook, title: str, max_rows: int | None) -> tuple[list[list[Any]], Any]:
    """A sheet's cells from A1 on, and the first and last cell of each merged range."""
    try:
        try:
            sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # in ODS
            sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), []
        last_row, last_column = sheet.end or (0, 0)
        if (size := (last_row + 1) * (last_column + 1)) > MAX_CELLS:
            raise CalamineError(f"it spans {size:,} cells, and the limit is {MAX_CELLS:,}")
    except CalamineError as error:
        way_out = "Delete any stray cell far from the table, or choose another with --sheet."
        raise InputError(f"The sheet {title!r} cannot be read: {error}. {way_out}") from None
    return sheet.to_python(skip_empty_area=False, nrows=max_rows), merged


def _duration(cell: Any) -> Any:
    """A time of day, or a duration that its format shows as a date in 1900, as a `timedelta`."""
    if isinstance(cell, time):
        return datetime.combine(DAY_0, cell) - DAY_0
    if not (isinstance(cell, date) and cell.year <= DAY_0.year + 1):
        return cell
    since = (cell if isinstance(cell, datetime) else datetime.combine(cell, time())) - DAY_0
    return since + timedelta(since.days > 59)  # Excel counts a 29 February in 1900


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return number_text(cell)
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    return [list(map(text, row)) for row in rows]


def _typed(texts: pl.Series, cells: Sequence[Any]) -> pl.Series:
    """The column as numbers, durations or dates, if all its cells but the gaps are of one type."""
    cells = [None if isinstance(c, str) and c.strip().lower() in GAP_WORDS else c for c in cells]
    if not (kinds := set(map(type, cells)) - {type(None)}) or kinds & {str, bool}:
        return texts
    if kinds <= {int, float}:
        values = pl.Series(texts.name, cells, pl.Float64, strict=False)
        is_whole = ((values % 1 == 0) & (values.abs() < MAX_EXACT)).all()
        return values.cast(pl.Int64) if is_whole else values
    if all(isinstance(cell, timedelta | None) for cell in map(_duration, cells)):
        return pl.Series(texts.name, list(map(_duration, cells)), pl.Duration("us"))
    if kinds <= {date, datetime}:
        moments = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        return pl.Series(texts.name, cells if kinds == {date} else moments)
    return texts
