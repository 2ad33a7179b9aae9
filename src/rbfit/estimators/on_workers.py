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
    def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if self.backend == "cpu" or not dask_rows.is_dask(X) or kwargs.get("return_cov"):
            return method(self, X, *args, **kwargs)
        if (address := options.backend(self.backend).address) is None:
            return method(self, X, *args, **kwargs)
        self._require_fit()
        local_model = copy(self).set_params(backend="cpu", n_jobs=1)
        return _lazily(local_model, partial(_called, method.__name__, args, kwargs), X, address)

    return cast(Method, wrapper)


def _called(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], model: Any, X: Any) -> Any:
    """The method's results as a tuple, even if there is one."""
    result = getattr(model, name)(X, *args, **kwargs)
    return result if isinstance(result, tuple) else (result,)


def _lazily(model: Any, call: Callable[[Any, Any], Any], X: Any, address: str) -> Any:
    import dask
    import dask.array as da

    # A row of gaps shows the results' shapes, and checks the other arguments.
    examples = call(model, model._encoder.blank_rows(1))
    held, parts = dask.delayed(pickle.loads)(tasks.packed(model)), dask_rows.of(X)
    work = partial(_on_partition, call, tuple(output[:0] for output in examples))
    results = [dask.delayed(work)(held, part) for part in parts]
    sizes: Any = dask_rows.known_sizes(X) or [np.nan] * len(parts)

    def array(k: int, like: Any) -> Any:
        shapes = ((size, *like.shape[1:]) for size in sizes)
        chunks = zip(results, shapes, strict=True)
        return da.concatenate([da.from_delayed(r[k], shape, meta=like[:0]) for r, shape in chunks])

    def get(graph: Any, keys: Any, **_: Any) -> Any:
        with connected(address) as client:
            return client.get(graph, keys)

    arrays = list(starmap(array, enumerate(examples)))
    for result in arrays if address else ():  # Dask uses this scheduler unless a client is current
        result.__dask_scheduler__ = get
    return tuple(arrays) if len(arrays) > 1 else arrays[0]


def _on_partition(call: Callable[[Any, Any], Any], empty: Any, model: Any, X: Any) -> Any:
    import distributed

    if not len(X):
        return empty
    token = messenger.set(distributed.warn)
    try:
        return call(model, X)
    finally:
        messenger.reset(token)
