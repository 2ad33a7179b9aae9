"""A workbook's sheet to rows of cells."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from rbfit.errors import InputError, warn
from rbfit.files import layout
from rbfit.files.body import Body
from rbfit.files.source import Source
from rbfit.tables.text import folded

MAX_CELLS = 50_000_000
DAY_0 = datetime(1899, 12, 31)


def read(file: IO[bytes], name: str, wanted: Sequence[str], sheet: str | None) -> Source:
    book = CalamineWorkbook.from_filelike(file)
    titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        titles = [title for title in book.sheet_names if folded(title) == folded(sheet)]
    if not titles:
        raise InputError(f"{name} has no sheet {sheet!r}. It has {book.sheet_names}.")
    heads = {title: _rows(book, title, layout.HEAD_ROWS) for title in titles}
    filled = [title for title in titles if any(map(any, heads[title]))] or titles
    found = [t for t in filled if layout.naming_row(heads[t], wanted) is not None] or filled
    if len(found) > 1:
        warn(f"The sheet {found[0]!r} is read, and not {found[1:]}. Choose with --sheet.")
    rows = list(enumerate(_rows(book, found[0], None), start=1))
    head = list(islice((row for row in rows if layout.filled(row[1])), layout.HEAD_ROWS))
    body = Body(table := layout.find_layout(head, name, wanted, is_text=False), name, "row")
    pieces = body.finished(body.one_by_one(rows[table.first - 1 :]))
    return Source.once(table.names, bool(table.header), pieces, separator="")


def _rows(book: CalamineWorkbook, title: str, max_rows: int | None) -> list[list[str]]:
    """A sheet's cells as text, from A1 to its last cell, including the empty ones."""
    try:
        last_row, last_column = (sheet := book.get_sheet_by_name(title)).end or (0, 0)
        if (size := (last_row + 1) * (last_column + 1)) > MAX_CELLS:
            raise CalamineError(f"it spans {size:,} cells, and the limit is {MAX_CELLS:,}")
    except CalamineError as error:
        way_out = "Delete any stray cell far from the table, or choose another with --sheet."
        raise InputError(f"The sheet {title!r} cannot be read: {error}. {way_out}") from None
    return [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=max_rows)]


def _text(cell: object) -> str:
    if isinstance(cell, datetime) and cell < DAY_0 + timedelta(31):  # a duration of over a day
        return str(cell - DAY_0)
    return str(cell).lower().removesuffix(".0") if isinstance(cell, bool | float) else str(cell)
