"""Dask collections as pieces of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rbfit.errors import InputError

Compute = Callable[[Sequence[Any]], Sequence[Any]]  # evaluates delayed objects


def is_dask(X: Any) -> bool:
    return any(kind.__module__.startswith(("dask.", "dask_expr.")) for kind in type(X).__mro__)


def is_frame(X: Any) -> bool:
    return is_dask(X) and hasattr(X, "map_partitions")


def is_constant(vector: Any) -> bool:
    """Whether what comes with X is the same for every piece: None, a number or a column's name."""
    return vector is None or np.isscalar(vector)


def compute_here(graphs: Sequence[Any]) -> Sequence[Any]:
    import dask

    return dask.compute(*graphs)


def of(X: Any, optimized: bool = True) -> list[Any]:
    """X as delayed blocks of rows. Optimizing may fuse partitions, so these may not match X's."""
    if is_frame(X):
        return X.to_delayed(optimize_graph=optimized)
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())


def known_sizes(X: Any) -> Sequence[int] | None:
    return None if is_frame(X) or np.isnan(X.chunks[0]).any() else X.chunks[0]


def _bounds(X: Any, parts: Sequence[Any], compute: Compute) -> Any:
    """The row at which each of X's parts starts, and then the number of rows."""
    import dask

    return np.cumsum([0, *(known_sizes(X) or compute([dask.delayed(len)(p) for p in parts]))])


@dataclass(frozen=True)
class Partition:
    graph: Any

    def __call__(self) -> Any:
        return self.graph.compute()


def loaders(
    X: Any, vectors: Sequence[Any], make: Callable[..., Any], compute: Compute
) -> Iterator[Partition]:
    """One loader per partition, which returns make(name, partition, *matching rows of vectors).

    A vector is a constant, an array or a Dask collection."""
    import dask

    # If optimized separately, X and y from one frame would each rerun any shuffle or join, and
    # could come out in different row orders.
    optimized = not any(map(is_frame, vectors))
    parts = of(X, optimized)
    ends = None if all(map(is_constant, vectors)) else _bounds(X, parts, compute)
    columns = [
        [vector] * len(parts) if is_constant(vector) else _cut(vector, ends, optimized, compute)
        for vector in vectors
    ]
    for number, arguments in enumerate(zip(parts, *columns, strict=True)):
        yield Partition(dask.delayed(make)(f"partition {number:,}", *arguments))


def _cut(vector: Any, ends: Any, optimized: bool, compute: Compute) -> list[Any]:
    """Split a vector into delayed pieces at the row offsets `ends`."""
    import dask

    if not is_dask(vector):
        require_length(len(vector), ends[-1])
        return [dask.delayed(vector[start:stop], pure=False) for start, stop in pairwise(ends)]
    parts = of(vector, optimized)
    bounds = _bounds(vector, parts, compute)
    require_length(bounds[-1], ends[-1])

    def between(start: int, stop: int) -> Any:
        first = min(int(np.searchsorted(bounds, start, "right")) - 1, len(parts) - 1)
        last = max(int(np.searchsorted(bounds, stop)), first + 1)
        return dask.delayed(_rows)(parts[first:last], int(start - bounds[first]), int(stop - start))

    return [between(start, stop) for start, stop in pairwise(ends)]


def require_length(length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but what comes with it has {length:,}.")


def _rows(parts: Sequence[Any], start: int, count: int) -> Any:
    if len(parts) == 1 and hasattr(parts[0], "iloc"):  # keep the index for the order check
        return parts[0].iloc[start : start + count]
    arrays = [np.asanyarray(part) for part in parts]
    join = np.ma.concatenate if any(map(np.ma.isMA, arrays)) else np.concatenate
    return join(arrays)[start : start + count]
