"""A workbook's sheet to rows of cells."""

import io
import posixpath
import re
import zipfile
from collections.abc import Sequence
from itertools import islice
from typing import IO
from xml.etree import ElementTree

import fastexcel
import polars as pl

from rbfit.errors import InputError, warn
from rbfit.files import layout
from rbfit.files.body import Body
from rbfit.files.source import Source
from rbfit.tables.text import folded

MOST_CELLS = 50_000_000
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>/]*>""")
# What zipfile and the XML parser raise for a damaged archive.
DAMAGE = (zipfile.BadZipFile, ElementTree.ParseError, LookupError, RuntimeError, UnicodeError)


def read(content: bytes, name: str, wanted: Sequence[str], sheet: str | None) -> Source:
    try:
        book = fastexcel.read_excel(content)
        titles = [t for t in book.sheet_names if sheet is None or folded(t) == folded(sheet)]
        if not titles:
            raise InputError(f"{name} has no sheet {sheet!r}. It has {book.sheet_names}.")
        _require_small(content, name, titles)
        heads = {title: _rows(book, title, layout.HEAD_ROWS) for title in titles}
        filled = [title for title in titles if any(map(any, heads[title]))] or titles
        found = [t for t in filled if layout.naming_row(heads[t], wanted) is not None] or filled
        if len(found) > 1:
            warn(f"The sheet {found[0]!r} is read, and not {found[1:]}. Choose with --sheet.")
        rows = _rows(book, found[0], None)
    except (fastexcel.FastExcelError, *DAMAGE) as error:
        raise InputError(f"{name} is no readable workbook: {str(error).splitlines()[0]}") from None
    numbered = list(enumerate(rows, start=1))
    head = list(islice((row for row in numbered if layout.filled(row[1])), layout.HEAD_ROWS))
    table = layout.find_layout(head, name, wanted, is_text=False)
    body = Body(table, name, "row")
    pieces = body.finished(body.one_by_one(numbered[table.first - 1 :]))
    return Source.once(table.names, bool(table.header), pieces, separator="")


def _require_small(content: bytes, name: str, titles: list[str]) -> None:
    """The library holds the whole rectangle around a sheet's cells, however few they are."""
    if not content.startswith(b"PK"):  # the old format has no room for too many
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for title, member in _members(archive).items():
            if title in titles:
                with archive.open(member) as sheet:
                    n_rows, n_columns = _extent(sheet)
                if n_rows * n_columns > MOST_CELLS:
                    raise InputError(
                        f"The sheet {title!r} of {name} spans {n_rows:,} rows and {n_columns:,} "
                        f"columns. The limit is {MOST_CELLS:,} cells. Delete any stray cell far "
                        "from the table, or save it as CSV."
                    )


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's place in the archive, by its title."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    places = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    return {
        sheet.get("name", ""): posixpath.normpath(places[value]).lstrip("/")
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    n_rows, letters, text = 0, b"", b""
    while chunk := sheet.read(2**22):
        text = text[-200:] + chunk
        if found := FILLED_CELL.findall(text):
            n_rows = max(n_rows, *(int(row) for _, row in found))
            letters = max(letters, *{column.upper().rjust(9) for column, _ in found})
    digits = enumerate(reversed(letters.strip()))
    return n_rows, sum((letter - ord("A") + 1) * 26**place for place, letter in digits)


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
