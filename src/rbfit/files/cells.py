"""Parsing one column of a file's piece according to its reading."""

import polars as pl

from rbfit.files.source import Piece
from rbfit.tables import columns
from rbfit.tables.readings import Reading
from rbfit.tables.series import Column, column_of
from rbfit.tables.spelling.parsing import as_text, parse


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def read_cells(reading: Reading, piece: Piece, name: str) -> Column:
    cells = piece.cells[name]
    is_code = reading.kind == "category" and cells.dtype.is_integer()  # a float would round it
    if not (is_text(cells) or is_code or cells.dtype == pl.Binary):
        return columns.read_column(reading, column_of(cells), name, piece.place)
    cells = as_text(cells)
    if reading.kind == "category":
        levels = cells.drop_nulls().unique().sort()
        codes = cells.cast(pl.Enum(levels)).to_physical().cast(pl.Float64).to_numpy()
        return columns.read_column(reading, Column(codes, tuple(levels)), name, piece.place)
    parsed = parse(reading, cells)
    columns.check(reading, parsed, name, cells.__getitem__, piece.place)
    return columns.finished(reading, parsed.values, name, piece.place)
