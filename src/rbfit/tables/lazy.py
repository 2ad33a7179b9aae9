"""Memory-mapped arrays, polars lazy frames and Dask collections, a piece at a time."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rbfit.errors import InputError
from rbfit.tables import dask_rows
from rbfit.tables.dask_rows import is_dask

CELLS_PER_PIECE = 2**21


@dataclass(frozen=True)
class Loaders:
    """Input whose pieces include their targets and weights. Each loader returns a Batch or None."""

    each: Callable[[], Iterator[Callable[[], Any]]]


def is_lazy_frame(X: Any) -> bool:
    return type(X).__name__ == "LazyFrame" and type(X).__module__.startswith("polars.")


def is_lazy(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return isinstance(X, np.memmap) and X.ndim == 2 and X.size > CELLS_PER_PIECE
    return is_lazy_frame(X) or is_dask(X)


def collected(X: Any) -> Any:
    return X.collect() if is_lazy_frame(X) else X.compute() if is_dask(X) else X


def rows_per_piece(n_columns: int) -> int:
    return max(1, CELLS_PER_PIECE // max(n_columns, 8))


def pieces(X: Any) -> Iterator[Any]:
    if is_dask(X):
        yield from (part.compute() for part in dask_rows.of(X))
    elif is_lazy_frame(X):
        yield from X.collect_batches(chunk_size=rows_per_piece(len(X.collect_schema())))
    else:
        step = rows_per_piece(X.shape[1])
        for start in range(0, len(X), step):
            yield np.array(X[start : start + step])
            if X.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):  # or read pages stay resident
                X._mmap.madvise(mmap.MADV_DONTNEED)


def loaders(
    X: Any, vectors: Sequence[Any], make: Callable[..., Any], compute: dask_rows.Compute
) -> Iterator[Callable[[], Any]]:
    """One loader per piece of X, which returns make(name, piece, *matching rows of vectors).

    A vector may be None, or the name of a column of X, which is then dropped from the inputs. It
    may not be a lazy frame."""
    names = [vector if isinstance(vector, str) else None for vector in vectors]
    vectors = [None if name else vector for name, vector in zip(names, vectors, strict=True)]
    make = partial(_with_columns, make, names)
    if is_dask(X):
        vectors = [v if v is None or is_dask(v) else _as_array(v) for v in vectors]
        yield from dask_rows.loaders(X, vectors, make, compute)
        return
    vectors = [None if vector is None else _as_array(vector) for vector in vectors]
    start = 0
    for piece in pieces(X):
        rows = slice(start, start := start + len(piece))
        parts = [None if vector is None else vector[rows].copy() for vector in vectors]
        yield partial(make, f"the piece that follows row {rows.start:,}", piece, *parts)
    for vector in vectors:
        if vector is not None:
            dask_rows.require_length(len(vector), start)


def _as_array(vector: Any) -> Any:
    return vector if np.ma.isMA(vector) else np.asarray(vector)


def _with_columns(
    make: Callable[..., Any], names: list[str | None], place: str, X: Any, *vectors: Any
) -> Any:
    if not any(names):
        return make(place, X, *vectors)
    columns = list(getattr(X, "columns", []))
    if missing := [name for name in names if name and name not in columns]:
        raise InputError(f"X has no column {missing[0]!r}.")
    arrays = [X[name].to_numpy() if name else v for name, v in zip(names, vectors, strict=True)]
    return make(place, X[[name for name in columns if name not in names]], *arrays)
