"""How models of file format 1 read arrays and frames: by what each batch's own cells look like."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from rbfit.tables import frames
from rbfit.tables.frames import Column, is_gap, text_column
from rbfit.tables.lazy import collected
from rbfit.tables.table import Table

MILLISECONDS_PER_DAY = 86_400_000


def table(X: Any, wanted: Sequence[str] | None) -> Table:
    """`wanted` names the columns to take from a frame."""
    if (columns := frames.named_columns(X := collected(X))) is None:
        array = frames.two_dimensional(X)
        if array.dtype.kind in "biuf":
            return frames.raw_table(X)
        return frames.checked(frames.from_columns(list(map(_column, array.T.tolist())), None))
    names = list(columns)
    named = all(isinstance(name, str) for name in names)
    if named and wanted is not None and set(wanted) <= set(names):
        names = list(wanted)
    found = [_column(columns[name]) for name in names]
    return frames.checked(frames.from_columns(found, names if named else None))


def _column(cells: Any) -> Column:
    if isinstance(cells, nw.Series):
        if cells.dtype == nw.Duration:
            milliseconds = cells.dt.total_milliseconds().cast(nw.Float64).to_numpy()
            return Column(milliseconds / MILLISECONDS_PER_DAY)
        if cells.dtype not in (nw.Object, nw.Unknown, nw.String, nw.Boolean):
            return frames.series_column(cells)
        cells = cells.to_list()
    try:
        return Column(np.array([np.nan if is_gap(cell) else float(cell) for cell in cells]))
    except (TypeError, ValueError):
        return text_column(list(cells))
