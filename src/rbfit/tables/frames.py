"""Arrays, frames and dicts to a raw Table, in which text is not yet parsed."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables import pairing, zones
from rbfit.tables.lazy import collected
from rbfit.tables.table import MICROSECONDS_PER_DAY, Table, level_text, require_few_columns

EPOCH = np.datetime64(0, "us")
FIRST_DAY = datetime.datetime.min
DAY = np.timedelta64(MICROSECONDS_PER_DAY, "us")
LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
MAX_EXACT = 2**53  # float64 holds every integer up to this
NUMBERS, TEXTS = {float, int, type(None)}, {str, type(None)}


class Column(NamedTuple):
    values: Array  # numbers or days; for text, positions among the levels. NaN is a gap.
    levels: tuple[str, ...] | None = None  # sorted
    is_date: bool = False
    zone: str = ""  # the time zone of the dates


def raw_table(X: Any, wanted: Sequence[str] | None = None) -> Table:
    """X as a raw Table. If X has all the `wanted` columns, its others are ignored."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return checked(_from_array(X))
    row = None if wanted is None else _plain_row(X)
    if (columns := row or named_columns(X := collected(X))) is None:
        return checked(_from_array(X))
    labels = list(columns)
    names = list(map(str, labels))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {repeated[0]!r}.")
    named = any(isinstance(label, str) for label in labels)
    if named and wanted is not None and set(wanted) <= set(names):
        by_name = dict(zip(names, labels, strict=True))
        names, labels = list(wanted), [by_name[name] for name in wanted]
    require_few_columns(len(names))
    cells = [columns[label] for label in labels]
    if row is None and isinstance(X, Mapping):
        pairing.require_same_order(*cells)
    raw_columns = list(map(column_of, cells))
    if len({len(column.values) for column in raw_columns}) > 1:
        raise InputError("The columns of X differ in length.")
    declared = frozenset(j for j, series in enumerate(cells) if _is_categorical(series))
    table = from_columns(raw_columns, names if named else None)
    if wanted is None:  # a fitted model keeps the orders of training
        orders = {j: order for j in table.levels if (order := _declared_order(cells[j]))}
        table, declared = replace(table, orders=orders), declared.union(orders)
    return checked(replace(table, declared=declared, labels=None if named else tuple(names)))


def _plain_row(X: Any) -> dict[Any, list[Any]] | None:
    """A one-row frame of numbers and text as a dict, or None. Much faster than going by column."""
    if nw.dependencies.is_pandas_dataframe(X) and len(X) == 1:
        labels, row = X.columns.tolist(), X.to_numpy(object)[0].tolist()
    elif nw.dependencies.is_polars_dataframe(X) and len(X) == 1:
        labels, row = X.columns, X.row(0)
    else:
        return None
    columns = {label: [cell] for label, cell in zip(labels, row, strict=True)}
    return columns if len(columns) == len(row) and set(map(type, row)) <= NUMBERS | TEXTS else None


def checked(table: Table) -> Table:
    if not table.values.size:
        unit = "feature" if len(table) else "sample"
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


def eager_frame(X: Any) -> Any:
    try:
        return nw.from_native(X, eager_only=True)
    except nw.exceptions.DuplicateError:
        repeated = [name for name, count in Counter(X.columns).items() if count > 1]
        raise InputError(f"More than one column is named {repeated[0]!r}.") from None


class _FrameColumns(Mapping[Any, Any]):
    """A frame as a mapping that fetches columns on demand, since a model may need only a few."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def __getitem__(self, label: Any) -> Any:
        return self.frame.get_column(label)

    def __iter__(self) -> Any:
        return iter(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame.columns)


def named_columns(X: Any) -> Mapping[Any, Any] | None:
    """The columns by label of a frame, a dict, a list of dicts or a record array; else None."""
    if isinstance(X, Mapping) and not issparse(X):
        is_row = not any(map(_is_sequence, X.values()))
        return {name: [cell] for name, cell in X.items()} if is_row else X
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return {name: [row.get(name) for row in X] for name in names}
    if isinstance(X, np.ndarray):
        return {name: X[name] for name in X.dtype.names} if X.dtype.names else None
    return _FrameColumns(eager_frame(X)) if nw.dependencies.is_into_dataframe(X) else None


def _is_sequence(cells: Any) -> bool:
    return np.iterable(cells) and not isinstance(cells, str | bytes)


def without_named(X: Any, *passed: Any) -> tuple[Any, ...]:
    """Return (X, *passed). A vector that is passed as a column name is taken out of X."""
    X, vectors = pairing.computed_together(*pairing.in_one_query(X, passed))
    pairing.require_same_order(X, *vectors)
    names = [vector for vector in vectors if isinstance(vector, str)]
    if not names:
        return X, *vectors
    if (columns := named_columns(X := collected(X))) is None:
        raise InputError(f"{names[0]!r} names a column, but the columns of X have no names.")
    if absent := [name for name in names if name not in list(columns)]:
        raise InputError(f"X has no column {absent[0]!r}.")
    if isinstance(columns, _FrameColumns):
        rest = columns.frame.drop(list(dict.fromkeys(names))).to_native()
    else:
        rest = {label: cells for label, cells in columns.items() if label not in names}
    return rest, *(_native(columns[v]) if isinstance(v, str) else v for v in vectors)


def _native(cells: Any) -> Any:
    return cells.to_native() if isinstance(cells, nw.Series) else cells


def from_columns(columns: Sequence[Column], names: Sequence[str] | None) -> Table:
    values = np.array([column.values for column in columns]).T if columns else np.empty((1, 0))
    levels = {j: column.levels for j, column in enumerate(columns) if column.levels is not None}
    dates = frozenset(j for j, column in enumerate(columns) if column.is_date)
    zoned = {j: column.zone for j, column in enumerate(columns) if column.zone}
    return Table(values, None if names is None else tuple(names), levels, dates, zones=zoned)


def joined(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of tables, with the union of their levels."""
    values, levels = np.concatenate([table.values for table in tables]), {}
    for j in sorted({j for table in tables for j in table.levels}):
        parts = [
            distinct_texts(Column(table.values[:, j], table.levels.get(j), j in table.dates))
            for table in tables
        ]
        used = {texts[k] for texts, codes in parts for k in np.unique(codes)}
        levels[j] = tuple(sorted(used - {""}))
        recoded = {level: code for code, level in enumerate(levels[j])}
        values[:, j] = np.concatenate(
            [np.array([recoded.get(t, np.nan) for t in texts])[codes] for texts, codes in parts]
        )
    dates = frozenset(j for table in tables for j in table.dates if j not in levels)
    return replace(tables[0], values=values, levels=levels, dates=dates)


def distinct_texts(column: Column, unambiguous: bool = True) -> tuple[Sequence[str], Array]:
    """The column's distinct cells as text ("" for a gap), and each row's index into them."""
    if column.levels is not None:
        codes = np.where(np.isnan(column.values), len(column.levels), column.values)
        return (*column.levels, ""), codes.astype(np.intp)
    distinct, codes = np.unique(column.values, return_inverse=True)
    text = _date_text if column.is_date else number_text if unambiguous else level_text
    return ["" if np.isnan(value) else text(value) for value in distinct], codes


def number_text(number: Any) -> str:
    """A number as text that cannot be misread as thousands: 1.234 becomes "1.2340"."""
    text = level_text(float(number)) if isinstance(number, float | np.floating) else str(number)
    return text + "0" * bool(LIKE_THOUSANDS.fullmatch(text))


def _date_text(days: float) -> str:
    time = np.datetime64(round(days * MICROSECONDS_PER_DAY), "us")
    return str(np.datetime_as_string(time, unit="auto"))


def _is_categorical(cells: Any) -> bool:
    return isinstance(cells, nw.Series) and cells.dtype in (nw.Categorical, nw.Enum)


def _declared_order(cells: Any) -> tuple[str, ...]:
    """The ascending levels of an ordered categorical or an Enum. Empty for any other column."""
    dtype: Any = getattr(cells, "dtype", None)
    if nw.dependencies.is_polars_series(_native(cells)):
        dtype = nw.from_native(cells, series_only=True).dtype
    is_ordered = isinstance(dtype, nw.Enum) or getattr(dtype, "ordered", False)
    return tuple(map(level_text, dtype.categories)) if is_ordered else ()


def column_of(cells: Any) -> Column:
    if type(cells) is list:
        return _from_cells(cells)
    if isinstance(cells, nw.Series) or nw.dependencies.is_into_series(cells):
        return series_column(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1:
        return _from_vector(cells)
    if not _is_sequence(cells):
        raise InputError(f"X mixes columns with single values, such as {cells!r}.")
    return _from_cells(list(cells.values() if isinstance(cells, Mapping) else cells))


def series_column(native: Any) -> Column:
    if str(getattr(_native(native), "dtype", "")).startswith("period["):
        native = _native(native).dt.start_time
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if dtype.is_integer() and series.count() and _are_long([series.min(), series.max()]):
        return _with_gaps(series, lambda known: _long_numbers(known.to_list()))
    if dtype.is_numeric():
        return Column(series.cast(nw.Float64).to_numpy().astype(np.float64, copy=False))
    if dtype in (nw.Date, nw.Datetime):
        return _dates(series)
    if dtype.is_nested():
        raise InputError(f"Column {series.name!r} holds {dtype}, not one number or text a row.")
    if dtype == nw.Duration:
        return _from_vector(series.to_numpy())
    if dtype == nw.Boolean:
        return _booleans(series.cast(nw.Float64).to_numpy())
    read = text_column if _is_categorical(series) else _from_cells
    cells = series.to_native()
    if nw.dependencies.is_pandas_series(cells) and _has_codes(cells.dtype):
        codes, distinct = cells.factorize()  # a gap's code is −1
        column = read(distinct.tolist())
        return column._replace(values=np.append(column.values, np.nan)[codes])
    return _with_gaps(series, lambda known: read(known.to_list()))


def _dates(series: Any) -> Column:
    def days(times: Any) -> Array:
        return times.dt.timestamp("us").cast(nw.Float64).to_numpy() / MICROSECONDS_PER_DAY

    if not (name := getattr(series.dtype, "time_zone", None)):
        return Column(days(series), is_date=True)
    utc = days(series)
    if fixed := re.fullmatch(r"([+-])(\d\d):(\d\d)", str(name)):  # which polars cannot apply
        offsets = np.full(len(utc), float(fixed[1] + "1") * (60 * int(fixed[2]) + int(fixed[3])))
        local = utc + offsets / zones.MINUTES_PER_DAY
    else:
        local = days(series.dt.replace_time_zone(None))
        offsets = np.round((local - utc) * zones.MINUTES_PER_DAY)
    return Column(local, None, True, zones.named(str(name), offsets))


def _has_codes(dtype: Any) -> bool:
    """Whether `factorize` is exact for this dtype. Among objects, it merges 1 with True."""
    return dtype.name == "category" or getattr(dtype, "storage", None) == "pyarrow"


def _with_gaps(series: Any, read: Callable[[Any], Column]) -> Column:
    """Apply `read` to the non-null cells only, or pandas would turn integers into floats."""
    if not series.null_count():
        return read(series)
    column, values = read(series.drop_nulls()), np.full(len(series), np.nan)
    values[~series.is_null().to_numpy()] = column.values
    return column._replace(values=values)


def _are_long(numbers: Iterable[Any]) -> bool:
    return any(isinstance(n, int | np.integer) and abs(int(n)) > MAX_EXACT for n in numbers)


def _long_numbers(numbers: list[Any]) -> Column:
    """Large integers as text, since they may be codes that float64 would merge."""
    return _from_texts([None if is_gap(number) else number_text(number) for number in numbers])


def _booleans(values: Array) -> Column:
    """Booleans as the levels "False" and "True", since a category may mix them with others."""
    return Column(values.astype(np.float64), ("False", "True"))


def two_dimensional(X: Any) -> Array:
    if issparse(X):
        require_few_columns(X.shape[-1])
        X = X.toarray()
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    if isinstance(X, list | tuple) and (
        array.dtype.kind == "U" or (array.dtype.kind == "f" and (abs(array) >= MAX_EXACT).any())
    ):
        array = np.asarray(X, dtype=object)  # each cell in a list of mixed rows keeps its type
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D table, got a {array.ndim}D array instead. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    require_few_columns(array.shape[1])
    return array


def _from_array(X: Any) -> Table:
    array = two_dimensional(X)
    if isinstance(X, list | tuple) and any(map(np.ma.isMA, X)):
        X = np.ma.array(X)
    if np.ma.isMA(X):
        return from_columns(list(map(_from_vector, X.T)), None)
    is_long = array.dtype.kind in "iu" and array.size and _are_long([array.min(), array.max()])
    if array.dtype.kind in "biuf" and not is_long:
        return Table(np.asarray(array, dtype=np.float64))
    if array.dtype.kind == "O":
        return from_columns(list(map(_from_cells, array.T.tolist())), None)
    return from_columns(list(map(_from_vector, array.T)), None)


def _from_vector(cells: Array) -> Column:
    kind, data = cells.dtype.kind, np.ma.getdata(cells)
    if kind == "M":
        column = Column((data.astype(EPOCH.dtype) - EPOCH) / DAY, is_date=True)
    elif kind == "m":
        column = Column(data / DAY)
    elif kind in "iu" and len(data) and _are_long([data.min(), data.max()]):
        return _long_numbers(cells.tolist())
    elif kind in "biuf":
        column = _booleans(data) if kind == "b" else Column(data.astype(np.float64))
    else:
        return _from_cells(cells.tolist())
    return column._replace(values=np.where(np.ma.getmaskarray(cells), np.nan, column.values))


def is_gap(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True  # by name, since pandas is optional
    if isinstance(cell, str):
        return not cell.strip()
    return isinstance(cell, Real | Decimal | np.datetime64 | np.timedelta64) and cell != cell


def _from_cells(cells: list[Any]) -> Column:
    """A list as a column of numbers, dates or durations if all its cells agree, else of text."""
    kinds = set(map(type, cells))
    if not kinds <= {float, str, type(None)} and str not in kinds and _are_long(cells):
        return _long_numbers(cells)
    if kinds <= NUMBERS:
        return Column(np.array(cells, dtype=np.float64))
    if kinds <= TEXTS:
        return _from_texts(cells)
    typed = [None if is_gap(cell) else _typed(cell) for cell in cells]
    dated = {pair[1] for pair in typed if pair is not None}
    if len(dated) < 2 and None not in dated:
        values = np.array([np.nan if pair is None else pair[0] for pair in typed], float)
        return Column(values, is_date=True in dated)
    return _from_texts([None if pair is None else _text(*pair) for pair in typed])


def _typed(cell: Any) -> tuple[Any, bool | None]:
    """(number, False), (days, True) for a date, or (text, None)."""
    cell = getattr(cell, "start_time", cell)  # of a pandas Period
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        return cell.isoformat(), None  # text keeps its offset
    if isinstance(cell, datetime.date | np.datetime64):
        return (np.array(cell, EPOCH.dtype) - EPOCH) / DAY, True
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        exact = cell.to_timedelta64() if hasattr(cell, "to_timedelta64") else cell
        return np.timedelta64(exact) / DAY, False
    if isinstance(cell, datetime.time):
        since_midnight = datetime.datetime.combine(FIRST_DAY, cell, None) - FIRST_DAY
        return since_midnight / datetime.timedelta(days=1), False
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        return cell if isinstance(cell, int | np.integer) else float(cell), False
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell), None


def _text(value: Any, is_date: bool | None) -> str:
    return value if is_date is None else _date_text(value) if is_date else number_text(value)


def text_column(cells: list[Any]) -> Column:
    return _from_texts([None if is_gap(cell) else level_text(cell) for cell in cells])


def _from_texts(texts: Sequence[str | None]) -> Column:
    levels = tuple(sorted(filter(None, set(texts))))
    codes: dict[str | None, float] = {None: np.nan, "": np.nan}
    codes.update(zip(levels, range(len(levels)), strict=True))
    return Column(np.array([codes[text] for text in texts], dtype=np.float64), levels)
