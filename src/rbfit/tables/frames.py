"""Arrays, frames and dicts to a raw Table, in which text is not yet parsed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse

from rbfit.errors import InputError
from rbfit.tables import pairing, series
from rbfit.tables.lazy import collected
from rbfit.tables.series import MAX_EXACT, NUMBERS, TEXTS, Column, column_of
from rbfit.tables.table import Table, require_few_columns


def raw_table(X: Any, wanted: Sequence[str] | None = None) -> Table:
    """X as a raw Table. If X has all the `wanted` columns, its others are ignored."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return _checked(_from_array(X))
    row = None if wanted is None else _plain_row(X)
    if (columns := row or named_columns(X := collected(X))) is None:
        return _checked(_from_array(X))
    labels = list(columns)
    _require_distinct(names := list(map(str, labels)))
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
    declared = frozenset(j for j, column in enumerate(cells) if series.is_categorical(column))
    table = from_columns(raw_columns, names if named else None)
    if wanted is None:  # a fitted model keeps the orders of training
        orders = {j: order for j in table.levels if (order := series.declared_order(cells[j]))}
        table, declared = replace(table, orders=orders), declared.union(orders)
    return _checked(replace(table, declared=declared, labels=None if named else tuple(names)))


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


def _checked(table: Table) -> Table:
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


def _require_distinct(names: Iterable[Any]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {repeated[0]!r}.")


class _FrameColumns(Mapping[Any, Any]):
    """A frame as a mapping that fetches columns on demand, since a model may need only a few."""

    def __init__(self, X: Any) -> None:
        try:
            self.frame = nw.from_native(X, eager_only=True)
        except nw.exceptions.DuplicateError:
            _require_distinct(getattr(X, "column_names", X.columns))
            raise

    def __getitem__(self, label: Any) -> Any:
        return self.frame.get_column(label)

    def __iter__(self) -> Any:
        return iter(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame.columns)


def named_columns(X: Any) -> Mapping[Any, Any] | None:
    """The columns by label of a frame, a dict, a list of dicts or a record array; else None."""
    if isinstance(X, Mapping) and not issparse(X):
        is_row = not any(map(series.is_sequence, X.values()))
        return {name: [cell] for name, cell in X.items()} if is_row else X
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return {name: [row.get(name) for row in X] for name in names}
    if isinstance(X, np.ndarray):
        return {name: X[name] for name in X.dtype.names} if X.dtype.names else None
    return _FrameColumns(X) if nw.dependencies.is_into_dataframe(X) else None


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
    return rest, *(series.native(columns[v]) if isinstance(v, str) else v for v in vectors)


def from_columns(columns: Sequence[Column], names: Sequence[str] | None) -> Table:
    values = np.array([column.values for column in columns]).T if columns else np.empty((1, 0))
    levels = {j: column.levels for j, column in enumerate(columns) if column.levels is not None}
    dates = frozenset(j for j, column in enumerate(columns) if column.is_date)
    zoned = {j: column.zone for j, column in enumerate(columns) if column.zone}
    return Table(values, None if names is None else tuple(names), levels, dates, zones=zoned)


def joined(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of tables, with the levels that occur in any."""
    values, levels = np.concatenate([table.values for table in tables]), dict[int, Any]()
    for j in sorted({j for table in tables for j in table.levels}):
        columns = (Column(t.values[:, j], t.levels.get(j), j in t.dates) for t in tables)
        texts, rows = list[str](), []
        for distinct, codes in map(series.distinct_texts, columns):
            rows.append(len(texts) + codes)
            counts = np.bincount(codes, minlength=len(distinct)).tolist()
            texts += [text if count else "" for text, count in zip(distinct, counts, strict=True)]
        values[:, j], levels[j], *_ = series.from_texts(texts).take(np.concatenate(rows))
    dates = frozenset(j for table in tables for j in table.dates if j not in levels)
    return replace(tables[0], values=values, levels=levels, dates=dates)


def _from_array(X: Any) -> Table:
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
    if isinstance(X, list | tuple) and any(map(np.ma.isMA, X)):
        X = np.ma.array(X)
    if np.ma.isMA(X):
        array = X
    elif array.dtype.kind in "biuf" and not series.holds_long(array):
        return Table(np.asarray(array, dtype=np.float64))
    columns = array.T.tolist() if array.dtype == object else array.T
    return from_columns(list(map(column_of, columns)), None)
