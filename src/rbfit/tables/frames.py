"""Arrays and data frames to a Table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.lazy import collected
from rbfit.tables.table import Table, level_text, require_few_columns

Column = tuple[Array, tuple[str, ...] | None]  # its values, and its levels if it is text

MILLISECONDS_PER_DAY = 86_400_000


def as_table(X: Any, wanted: Sequence[str] | None = None) -> Table:
    """`wanted` names the columns to read from a frame. The others may hold anything."""
    if isinstance(X, Table):
        table = X
    elif isinstance(X, np.ndarray):
        table = _from_array(X)
    elif nw.dependencies.is_into_dataframe(X := collected(X)):
        table = _from_frame(X, wanted)
    else:
        table = _from_array(X)
    for size, unit in zip(table.values.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise InputError(
                f"Found 0 {unit}(s) (shape={table.values.shape}) while a minimum of 1 is required."
            )
    if np.isinf(table.values).any():
        row, column = np.argwhere(np.isinf(table.values))[0]
        raise InputError(
            f"Column {table.name(column)!r} holds an infinite value in row {row + 1}. "
            "Replace it with a number or a gap."
        )
    return table


def from_columns(columns: Sequence[Column], names: Sequence[str] | None) -> Table:
    values = np.array([values for values, _ in columns]).T.copy() if columns else np.empty((1, 0))
    levels = {j: levels for j, (_, levels) in enumerate(columns) if levels is not None}
    return Table(values, None if names is None else tuple(names), levels)


def joined(tables: Sequence[Table]) -> Table:
    """End to end, with the levels that occur in any of them."""
    values, levels = np.concatenate([table.values for table in tables]), {}
    for column in sorted({column for table in tables for column in table.levels}):
        parts = [_texts(table, column) for table in tables]
        levels[column] = tuple(sorted({text for texts, _ in parts for text in texts if text}))
        places = {level: place for place, level in enumerate(levels[column])}
        values[:, column] = np.concatenate(
            [np.array([places.get(text, np.nan) for text in texts])[at] for texts, at in parts]
        )
    return replace(tables[0], values=values, levels=levels)


def _texts(table: Table, column: int) -> tuple[list[str], Array]:
    """A column's distinct cells as text, and which of them each row holds."""
    distinct, at = np.unique(table.values[:, column], return_inverse=True)
    known = table.levels.get(column)
    return [
        "" if np.isnan(value) else level_text(value) if known is None else known[int(value)]
        for value in distinct
    ], at


def _from_frame(X: Any, wanted: Sequence[str] | None) -> Table:
    try:
        frame = nw.from_native(X, eager_only=True)
    except nw.exceptions.DuplicateError:
        repeated = [name for name, count in Counter(X.columns).items() if count > 1]
        raise InputError(f"More than one column is named {repeated[0]!r}.") from None
    names = frame.columns
    named = all(isinstance(name, str) for name in names)
    if named and wanted is not None and set(wanted) <= set(names):
        names = list(wanted)
    require_few_columns(len(names))
    columns = [frame.get_column(name) for name in names]
    dates = frozenset(
        j for j, series in enumerate(columns) if series.dtype in (nw.Date, nw.Datetime)
    )
    return replace(
        from_columns(list(map(series_column, columns)), names if named else None), dates=dates
    )


def series_column(native: Any) -> Column:
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy().astype(np.float64), None
    if dtype in (nw.Date, nw.Datetime):
        return series.dt.timestamp("ms").cast(nw.Float64).to_numpy() / MILLISECONDS_PER_DAY, None
    if dtype == nw.Duration:
        milliseconds = series.dt.total_milliseconds().cast(nw.Float64).to_numpy()
        return milliseconds / MILLISECONDS_PER_DAY, None
    if dtype.is_nested():
        raise InputError(f"Column {series.name!r} holds {dtype}, not one number or text a row.")
    cells = [
        None if gap else cell
        for cell, gap in zip(series.to_list(), series.is_null().to_list(), strict=True)
    ]
    return text_column(cells) if dtype in (nw.Categorical, nw.Enum) else _from_cells(cells)


def _from_array(X: Any) -> Table:
    if issparse(X):
        raise InputError("Sparse input is not supported. Pass X.toarray().")
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    if array.dtype.kind == "U" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # the numbers in a list of mixed rows stay numbers
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table, got a {array.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    require_few_columns(array.shape[1])
    if array.dtype.kind in "biuf":
        return Table(np.asarray(array, dtype=np.float64))
    return from_columns([_from_cells(column.tolist()) for column in array.T], None)


def is_gap(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):  # pandas is optional
        return True
    return not cell.strip() if isinstance(cell, str) else isinstance(cell, Real) and cell != cell


def _from_cells(cells: list[Any]) -> Column:
    """A column of Python objects is numbers if every one of them is, or spells, a number."""
    try:
        return np.array([np.nan if is_gap(cell) else float(cell) for cell in cells]), None
    except (TypeError, ValueError):
        return text_column(cells)


def text_column(cells: list[Any]) -> Column:
    texts = [None if is_gap(cell) else level_text(cell) for cell in cells]
    levels = tuple(sorted({text for text in texts if text is not None}))
    codes: dict[str | None, float] = {None: np.nan, **{text: j for j, text in enumerate(levels)}}
    return np.array([codes[text] for text in texts], dtype=np.float64), levels
