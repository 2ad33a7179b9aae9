"""A workbook's sheet to rows of cells."""

from collections.abc import Sequence

import fastexcel
import polars as pl

from rbfit.errors import InputError, warn
from rbfit.tables.files import layout
from rbfit.tables.files.source import Source
from rbfit.tables.text import folded


def read(content: bytes, name: str, wanted: Sequence[str], sheet: str | None) -> Source:
    try:
        book = fastexcel.read_excel(content)
        titles = [t for t in book.sheet_names if sheet is None or folded(t) == folded(sheet)]
        if not titles:
            raise InputError(f"{name} has no sheet {sheet!r}. It has {book.sheet_names}.")
        heads = {title: _rows(book, title, layout.HEAD_ROWS) for title in titles}
        filled = [title for title in titles if any(map(any, heads[title]))] or titles
        found = [t for t in filled if layout.naming_row(heads[t], wanted) is not None] or filled
        if len(found) > 1:
            warn(f"The sheet {found[0]!r} is read, and not {found[1:]}. Choose with --sheet.")
        rows = _rows(book, found[0], None)
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} is no readable workbook: {str(error).splitlines()[0]}") from None
    return layout.tidied(enumerate(rows, start=1), name, wanted, "row", separator="")


def _rows(book: fastexcel.ExcelReader, title: str, most: int | None) -> list[list[str]]:
    """The library's text rounds numbers, so they are read a second time as numbers."""
    texts, numbers = (
        book.load_sheet(title, header_row=None, skip_rows=0, n_rows=most, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    columns = [
        number.cast(pl.String)
        .zip_with(
            (number != text.cast(pl.Float64, strict=False)).fill_null(False) & number.is_finite(),
            text,
        )
        .fill_null("")
        .to_list()
        for text, number in zip(texts, numbers, strict=True)
    ]
    return list(map(list, zip(*columns, strict=True)))
