"""Restoring the periods and categoricals that pandas records in a Parquet file's metadata."""

import io
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import polars as pl

from rbfit.errors import InputError
from rbfit.tables.table import level_text

Casts = dict[str, Callable[[pl.Series], pl.Series]]


def casts(notes: dict[str, Any], file: Any) -> Casts:
    """Converters by column: periods to their start times, and categoricals to ordered levels."""
    by_name: Casts = {}
    for column in notes.get("columns", ()):
        name, stored = str(column.get("field_name")), str(column.get("numpy_type"))
        metadata = column.get("metadata") or {}
        if stored.startswith("period["):
            by_name[name] = partial(_periods, stored[len("period[") : -1])
        elif column.get("pandas_type") == "categorical":
            order = _order(file, name) if metadata.get("ordered") and find_spec("pyarrow") else None
            by_name[name] = partial(_categories, order)
    return by_name


def as_parquet(content: bytes, name: str) -> bytes:
    """A pandas Feather file converted to Parquet, to keep the metadata that polars would drop."""
    from pyarrow import ArrowException, feather, parquet

    try:
        parquet.write_table(feather.read_table(io.BytesIO(content)), converted := io.BytesIO())
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read: {error}") from None
    return converted.getvalue()


def _periods(frequency: str, ordinals: pl.Series) -> pl.Series:
    if not find_spec("pandas"):
        raise InputError(
            f"Column {ordinals.name!r} holds pandas' periods. Install pandas for them."
        )
    import pandas as pd

    counts = ordinals.to_physical().fill_null(pd.NaT.value).to_numpy()
    starts = pd.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp()
    return pl.Series(ordinals.name, starts.to_numpy().astype("datetime64[us]"))


def _order(file: Any, name: str) -> list[str] | None:
    """A categorical's levels in order, read with pyarrow since polars drops it. Numbers ascend."""
    from pyarrow import parquet

    reader = parquet.ParquetFile(io.BytesIO(file) if isinstance(file, bytes) else file)
    cells = reader.read([name]).column(0).combine_chunks()
    levels = cells.dictionary if hasattr(cells, "dictionary") else cells.unique().drop_null().sort()
    return list(dict.fromkeys(map(level_text, levels.to_pylist())))


def _categories(order: list[str] | None, cells: pl.Series) -> pl.Series:
    texts = {cell: level_text(cell) for cell in cells.drop_nulls().unique()}
    text = cells.cast(pl.String) if cells.dtype == pl.Categorical else cells
    text = text.replace_strict(texts, default=None, return_dtype=pl.String)
    return text.cast(pl.Enum(order) if order and {*order} >= {*texts.values()} else pl.Categorical)
