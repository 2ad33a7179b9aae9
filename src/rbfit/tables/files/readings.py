"""How one column's cells become values."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.tables.files import dates, numbers
from rbfit.tables.files.source import Piece
from rbfit.tables.frames import Column, series_column
from rbfit.tables.text import folded

MOST_STRAY_WORDS = 0.05  # of the cells in a column of numbers or dates


@dataclass(frozen=True)
class Reading:
    kind: str  # "number", "date" or "category"
    style: str = ""  # a number's decimal mark, or the order of a date's parts
    unit: str = ""
    levels: tuple[str, ...] = field(default=(), repr=False)  # the spellings to prefer

    def __str__(self) -> str:
        if self.kind == "date":
            return f"date ({self.style})" if self.style else "date"
        comma, unit = " with a decimal comma" * (self.style == "comma"), f" in {self.unit}"
        return self.kind + comma + unit * bool(self.unit)

    def read(self, piece: Piece, name: str) -> Column:
        cells = piece.cells[name]
        if self.kind == "category":
            return self._categories(cells)
        if self.kind == "date" and cells.dtype.is_numeric():
            cells = cells.cast(pl.String).str.strip_suffix(".0")
        values = self._values(piece, cells) if is_text(cells) else series_column(cells)[0]
        if np.isinf(values).any():
            place = piece.place(int(np.isinf(values).argmax()))
            raise InputError(
                f"Column {name!r} holds an infinite value in {place}. Make it a number or a gap."
            )
        return values, None

    def _values(self, piece: Piece, cells: pl.Series) -> Array:
        """A few stray words become gaps, with a warning. More are an error."""
        cells = text_of(cells)
        if self.kind == "date":
            values = dates.parsed(cells, self.style or "ymd")
        else:
            values = numbers.parsed(cells, self.style or "point", self.unit).to_numpy()
        stray = np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())
        if len(stray):
            row = int(stray[0])
            where = f"Column {cells.name!r} holds {cells[row][:60]!r} in {piece.place(row)}"
            if len(stray) > max(1, MOST_STRAY_WORDS * cells.count()):
                raise InputError(f"{where}, where a {self} is needed.")
            warn(f"{where}. {len(stray):,} cell(s) that are no {self.kind} are read as gaps.")
        return values

    def _categories(self, cells: pl.Series) -> Column:
        cells, exact = text_of(cells), set(self.levels)
        alike = {gist(level): level for level in self.levels}
        spelled = {text: level_of(text) for text in cells.drop_nulls().unique()}
        spelled = {t: s if s in exact else alike.get(gist(s), s) for t, s in spelled.items()}
        levels = tuple(sorted(set(spelled.values())))
        places = {level: float(place) for place, level in enumerate(levels)}
        codes = {text: places[level] for text, level in spelled.items()}
        coded = cells.replace_strict(codes, default=None, return_dtype=pl.Float64)
        return coded.cast(pl.Float64).to_numpy(), levels


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def text_of(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(
            f"Column {cells.name!r} holds {cells.dtype}, not one value a row. Drop it."
        )
    return numbers.without_gaps(cells.cast(pl.String))


def gist(level: str) -> str:
    """The same whatever the case or a closing full stop. Single letters keep their case."""
    stem = level.removesuffix(".")
    return folded(stem) if len(stem) > 1 else stem


def level_of(text: str) -> str:
    """One Unicode form, plain spaces, and 3 for 3.0."""
    whole, point, zeros = text.partition(".")
    if point and whole.lstrip("-").isdecimal() and not zeros.strip("0"):
        return whole
    return unicodedata.normalize("NFC", " ".join(text.split()))
