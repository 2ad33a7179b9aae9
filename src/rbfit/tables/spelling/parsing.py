"""A column of text to numbers or days, by its reading."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.readings import Reading
from rbfit.tables.spelling import dates, numbers


@dataclass(frozen=True, eq=False)
class Parsed:
    values: Array  # NaN for a gap or an unreadable cell
    stray: Array  # True where a cell is neither a gap nor readable
    foreign: Array  # True where a cell is readable only in a style other than the reading's


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(
            f"Column {cells.name!r} holds {cells.dtype}, not one value a row. Drop it."
        )
    return cells.cast(pl.String)


def parse(reading: Reading, cells: pl.Series) -> Parsed:
    """Parse a column of text: plain cells in one fast pass, then each distinct other cell once."""
    is_date, style = reading.kind == "date", reading.style
    quick = dates.plain(cells, style) if is_date else numbers.plain(cells, style or "point")
    values, (stray, foreign) = quick.to_numpy(), np.zeros((2, len(cells)), bool)
    if is_date and reading.missing:
        quick = quick.set(cells.is_in(list(reading.missing)).fill_null(False), None)
    if quick.null_count() > cells.null_count():
        rows = (quick.is_null() & cells.is_not_null()).arg_true()
        rest = cells.gather(rows)
        distinct = rest.unique()
        codes = rest.cast(pl.Enum(distinct)).to_physical().to_numpy()
        text = numbers.without_gaps(distinct, reading.missing)
        parsed, is_foreign = dates.parsed(text, reading) if is_date else _numbers(text, reading)
        values, slow = values.copy(), rows.to_numpy()
        values[slow] = parsed.to_numpy()[codes]
        stray[slow] = (parsed.is_null() & text.is_not_null()).to_numpy()[codes]
        foreign[slow] = is_foreign.fill_null(False).to_numpy()[codes]
    return Parsed(values, stray, foreign)


def _numbers(text: pl.Series, reading: Reading) -> tuple[pl.Series, pl.Series]:
    mark = reading.style or "point"
    values = numbers.parsed(text, mark, reading.unit)
    if values.null_count() == text.null_count():
        return values, values.is_null() & False
    other = numbers.parsed(text, numbers.OTHER_MARK[mark], reading.unit)
    return values.fill_null(other), values.is_null() & other.is_not_null()
