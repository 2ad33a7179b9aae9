"""Checks that the rows of X line up with their targets, weights and groups."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

import narwhals as nw
import numpy as np

from rbfit.errors import InputError
from rbfit.tables import dask_rows, lazy

# An unstable order can repeat by chance, so a fast query is rerun several times.
MAX_RUNS, CHECKING_SECONDS = 20, 0.5


def require_same_order(*tables: Any, name: str = "y") -> None:
    """Raise if pandas indexes hold the same labels in different orders: pairing is by position."""
    is_pandas = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    indexes = [table.index for table in tables if any(is_it(table) for is_it in is_pandas)]
    for index in indexes[1:]:
        first = indexes[0]
        differs = len(index) == len(first) and not index.equals(first)
        comparable = index.nlevels == first.nlevels
        if differs and comparable and index.isin(first).all() and first.isin(index).all():
            row = int(np.argmax(index.to_numpy() != first.to_numpy()))
            raise InputError(
                "X and what comes with it have the same index labels in different orders: row "
                f"{row + 1} is {first[row]} in one and {index[row]} in the other. To pair them by "
                f"label, pass {name}.loc[X.index]. To pair them by position, pass "
                f"{name}.to_numpy()."
            )


def in_one_query(X: Any, vectors: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Move lazy polars vectors into a lazy X as columns, and return their names in their place.

    Two runs of a query may order its rows differently, so it is checked for repeatability."""
    if not lazy.is_lazy_frame(X):
        return X, [_collected_in_order(v) if lazy.is_lazy_frame(v) else v for v in vectors]
    import polars as pl

    arrays = [v for v in vectors if not dask_rows.is_constant(v)]
    names = {k: f"rbfit's vector {k}" for k, v in enumerate(vectors) if lazy.is_lazy_frame(v)}
    if names:
        parts = [X, *(_as_one_column(vectors[k], name) for k, name in names.items())]
        lengths = [part.select(pl.len()).collect(engine="streaming").item() for part in parts]
        for length in lengths[1:]:
            dask_rows.require_length(length, lengths[0])
        X = pl.concat(parts, how="horizontal")
    if arrays:
        _require_repeatable(X, in_order=len(arrays) > len(names))
    return X, [names.get(k, vector) for k, vector in enumerate(vectors)]


def _as_one_column(vector: Any, name: str) -> Any:
    import polars as pl

    cells = pl.first() if len(vector.collect_schema()) == 1 else pl.struct(pl.all())
    return vector.select(cells.alias(name))


def _collected_in_order(vector: Any) -> Any:
    _require_repeatable(vector, in_order=True)
    return _as_one_column(vector, "vector").collect().to_series()


def _require_repeatable(query: Any, in_order: bool) -> None:
    """Raise unless every run gives the same rows; if `in_order`, in the order of `collect` too."""
    import polars as pl

    # Float32 hides the last digits of sums, which vary with how threads split the work.
    query = query.cast({pl.Float64: pl.Float32, pl.Categorical: pl.String})
    query = query.with_row_index("rbfit's row") if in_order else query

    def digests() -> list[tuple[int, int]]:
        return [(len(piece), piece.hash_rows().sum()) for piece in lazy.pieces(query)]

    first, end, runs = digests(), monotonic() + CHECKING_SECONDS, 1
    repeats = not (in_order and first) or (
        query.head(first[0][0]).collect().hash_rows().sum() == first[0][1]
    )
    while repeats and (runs < 2 or (runs < MAX_RUNS and monotonic() < end)):
        repeats = (sum(d for _, d in first) - sum(d for _, d in digests())) % 2**64 == 0
        runs += 1
    if not repeats:
        raise InputError(
            "This lazy frame gives other rows, or another order, each time that it runs, as after "
            "a join, a group_by or a sample. X would not line up with what comes with it. Keep y, "
            "the weights and the groups in the frame and pass their names, as in fit(frame, 'y'), "
            "or collect it first."
        )


def computed_together(X: Any, vectors: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Compute a Dask frame and its series in one graph, so that they share any shuffle."""
    positions = [k for k, vector in enumerate(vectors) if dask_rows.is_frame(vector)]
    if not (positions and dask_rows.is_frame(X)):
        return X, list(vectors)
    import dask
    import pandas as pd

    graphs = [dask_rows.of(v, optimized=False) for v in (X, *(vectors[k] for k in positions))]
    X, *series = map(pd.concat, dask.compute(*graphs))
    by_position = dict(zip(positions, series, strict=True))
    return X, [by_position.get(k, vector) for k, vector in enumerate(vectors)]
