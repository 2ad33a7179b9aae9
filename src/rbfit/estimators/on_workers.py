"""Predictions for a Dask collection that stay on the workers."""

import pickle
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from itertools import starmap
from typing import Any, TypeVar, cast

import numpy as np

from rbfit import options
from rbfit.compute import tasks
from rbfit.compute.cluster import connected
from rbfit.errors import messenger
from rbfit.tables import dask_rows

Method = TypeVar("Method", bound=Callable[..., Any])


def lazy_on_dask(method: Method) -> Method:
    """With a Dask backend, the method gives a Dask array for a Dask collection."""

    @wraps(method)
    def either(self: Any, X: Any, *given: Any, **named: Any) -> Any:
        if self.backend == "cpu" or not dask_rows.is_dask(X) or named.get("return_cov"):
            return method(self, X, *given, **named)
        if (address := options.backend(self.backend).address) is None:
            return method(self, X, *given, **named)
        self._require_fit()
        alone = copy(self).set_params(backend="cpu", n_jobs=1)
        return _lazily(alone, partial(_called, method.__name__, given, named), X, address)

    return cast(Method, either)


def _called(name: str, given: tuple[Any, ...], named: dict[str, Any], model: Any, X: Any) -> Any:
    return getattr(model, name)(X, *given, **named)


def _lazily(model: Any, call: Callable[[Any, Any], Any], X: Any, address: str) -> Any:
    import dask
    import dask.array as da

    # A row of gaps shows the results' shapes, and checks the other arguments.
    like = call(model, model._encoder.blank_rows(1))
    likes = like if isinstance(like, tuple) else (like,)
    held, parts = dask.delayed(pickle.loads)(tasks.packed(model)), dask_rows.of(X)
    work = partial(_on_partition, call, tuple(own[:0] for own in likes))
    results = [dask.delayed(work)(held, part) for part in parts]
    sizes: Any = dask_rows.known_sizes(X) or [np.nan] * len(parts)

    def array(k: int, own: Any) -> Any:
        shapes = ((size, *own.shape[1:]) for size in sizes)
        chunks = zip(results, shapes, strict=True)
        return da.concatenate([da.from_delayed(r[k], shape, meta=own[:0]) for r, shape in chunks])

    def get(graph: Any, keys: Any, **_: Any) -> Any:
        with connected(address) as client:
            return client.get(graph, keys)

    arrays = list(starmap(array, enumerate(likes)))
    for own in arrays if address else ():  # Dask takes this unless a client is current
        own.__dask_scheduler__ = get
    return tuple(arrays) if isinstance(like, tuple) else arrays[0]


def _on_partition(
    call: Callable[[Any, Any], Any], nothing: tuple[Any, ...], model: Any, X: Any
) -> tuple[Any, ...]:
    import distributed

    if not len(X):
        return nothing
    before = messenger.set(distributed.warn)
    try:
        found = call(model, X)
    finally:
        messenger.reset(before)
    return found if isinstance(found, tuple) else (found,)
