"""Making sure that each row of X meets its own target, weight and group."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

import narwhals as nw
import numpy as np

from rbfit.errors import InputError
from rbfit.tables import dask_rows, lazy

# A few tied rows may well come in one order twice, so a quick query is run more often.
MAX_RUNS, CHECKING_SECONDS = 20, 0.5


def require_same_order(*tables: Any) -> None:
    """Rows are paired by position, where a user of pandas may expect them to be by label."""
    is_pandas = nw.dependencies.is_pandas_dataframe, nw.dependencies.is_pandas_series
    indexes = [table.index for table in tables if any(is_it(table) for is_it in is_pandas)]
    for index in indexes[1:]:
        first = indexes[0]
        differs = len(index) == len(first) and not index.equals(first)
        if (
            differs
            and index.nlevels == first.nlevels
            and index.isin(first).all()
            and first.isin(index).all()
        ):
            row = int(np.argmax(index.to_numpy() != first.to_numpy()))
            raise InputError(
                "X and what comes with it have the same index labels in different orders: row "
                f"{row + 1} is {first[row]} in one and {index[row]} in the other. To pair them by "
                "label, pass y.loc[X.index]. To pair them by position, pass y.to_numpy()."
            )


def in_one_query(X: Any, vectors: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Polars' lazy vectors become columns of a lazy X, and their names stand in for them.

    Two runs of a query may give its rows in different orders, so what stays apart is checked."""
    if not lazy.is_lazy_frame(X):
        return X, [_collected_in_order(v) if lazy.is_lazy_frame(v) else v for v in vectors]
    import polars as pl

    given = [v for v in vectors if v is not None and not isinstance(v, str) and not np.isscalar(v)]
    names = {k: f"rbfit's vector {k}" for k, v in enumerate(vectors) if lazy.is_lazy_frame(v)}
    if names:
        parts = [X, *(_as_one_column(vectors[k], name) for k, name in names.items())]
        lengths = [part.select(pl.len()).collect(engine="streaming").item() for part in parts]
        for length in lengths[1:]:
            dask_rows.require_length(length, lengths[0])
        X = pl.concat(parts, how="horizontal")
    if given:
        _require_repeatable(X, in_order=len(given) > len(names))
    return X, [names.get(k, vector) for k, vector in enumerate(vectors)]


def _as_one_column(vector: Any, name: str) -> Any:
    import polars as pl

    cells = pl.first() if len(vector.collect_schema()) == 1 else pl.struct(pl.all())
    return vector.select(cells.alias(name))


def _collected_in_order(vector: Any) -> Any:
    _require_repeatable(vector, in_order=True)
    return _as_one_column(vector, "vector").collect().to_series()


def _require_repeatable(query: Any, in_order: bool) -> None:
    """Each run must give the same rows. For their order, so must the start of a plain `collect`."""
    import polars as pl

    # A sum's last digits depend on how the threads shared it out.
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
    """A Dask frame and its Dask series in memory, since apart each has a shuffle of its own."""
    places = [k for k, vector in enumerate(vectors) if dask_rows.is_frame(vector)]
    if not (places and dask_rows.is_frame(X)):
        return X, list(vectors)
    import dask
    import pandas as pd

    graphs = [dask_rows.of(each, optimized=False) for each in (X, *(vectors[k] for k in places))]
    X, *found = map(pd.concat, dask.compute(*graphs))
    by_place = dict(zip(places, found, strict=True))
    return X, [by_place.get(k, vector) for k, vector in enumerate(vectors)]
