"""A Dask array for programs that expect a NumPy one. Only a prediction on Dask imports this."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from inspect import isfunction
from typing import Any

import dask
import dask.array as da
import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cluster import connected
from rbfit.tables import partitions

# What both kinds of array have, but which is no operation on their values.
NO_OPERATIONS = {"__reduce__", "__repr__", "__array__"}


class LazyArray(da.Array):
    """It counts its rows when they are first needed, computes what only NumPy's arrays can do, and
    runs on the named scheduler unless a client is current. So do the arrays made from it."""

    _address = ""
    _uncounted: Sequence[Any] = ()  # the pieces of rows that it has a chunk for

    @classmethod
    def of(
        cls, results: Sequence[Any], like: Array, X: Any, parts: Sequence[Any], address: str
    ) -> "LazyArray":
        """From the delayed results for these parts of X."""
        sizes: Sequence[float] | None = partitions.known_sizes(X)
        chunks = [
            da.from_delayed(result, (size, *like.shape[1:]), meta=like[:0])
            for result, size in zip(results, sizes or [np.nan] * len(parts), strict=True)
        ]
        found = cls._around(da.concatenate(chunks), address)
        found._uncounted = () if sizes else parts
        return found

    @classmethod
    def _around(cls, array: Any, address: str) -> "LazyArray":
        found: LazyArray = cls(array.dask, array.name, array.chunks, meta=array._meta)
        found._address = address
        return found

    @property
    def __dask_scheduler__(self) -> Callable[..., Any]:
        return _scheduler_at(self._address) if self._address else da.Array.__dask_scheduler__

    def _count(self) -> None:
        if parts := self._uncounted:
            scheduler = dask.base.get_scheduler(collections=[self])
            sizes = partitions.counted(parts, lambda each: dask.compute(*each, scheduler=scheduler))
            self._uncounted, self._chunks = (), (tuple(sizes), *self.chunks[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        self._count()
        return tuple(map(sum, self.chunks))

    @property
    def ndim(self) -> int:
        return len(self.chunks)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A Dask array has no attribute {name!r}.")
        return getattr(self.compute(), name)

    def __format__(self, how: str) -> str:
        return format(self.compute(), how)

    def __str__(self) -> str:
        return str(self.compute())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.compute(), digits)


@cache  # since Dask computes collections together only if their schedulers are the same object
def _scheduler_at(address: str) -> Callable[..., Any]:
    def get(graph: Any, keys: Any, **_: Any) -> Any:
        with connected(address) as client:
            return client.get(graph, keys)

    return get


def _passed_on(operation: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(operation)
    def method(self: LazyArray, *given: Any, **named: Any) -> Any:
        self._count()
        found = operation(self, *given, **named)
        return LazyArray._around(found, self._address) if type(found) is da.Array else found

    return method


for _name, _operation in vars(da.Array).items():
    if isfunction(_operation) and hasattr(np.ndarray, _name) and _name not in NO_OPERATIONS:
        setattr(LazyArray, _name, _passed_on(_operation))
