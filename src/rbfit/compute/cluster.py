"""Pieces that stay on the workers of a Dask cluster.

Each is the result of a task, never scattered, so Dask makes it again if its worker is lost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.util import find_spec
from typing import Any

from rbfit.compute.pieces import Loader, Result
from rbfit.compute.resources import Resources
from rbfit.errors import InputError

CONNECT_SECONDS = 10
HOW_TO_START = (
    "Start one with `from dask.distributed import Client; Client()`, or run `dask scheduler` and "
    "`dask worker ADDRESS` and use backend='dask:ADDRESS'."
)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The current client, or with an address, a new one for as long as it is needed."""
    if find_spec("distributed") is None:
        raise InputError("backend='dask' needs Dask: pip install 'rbfit[dask]'.")
    from distributed import Client, get_client

    try:
        client = (
            Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            if address
            else get_client()
        )
    except (OSError, ValueError) as error:
        fault = (
            f"No Dask scheduler answers at {address!r}" if address else "No Dask client is running"
        )
        raise InputError(f"{fault}. {HOW_TO_START}") from error
    try:
        yield client
    finally:
        if address:
            client.close()


class ClusterPieces:
    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures

    @classmethod
    def load(cls, client: Any, loaders: Iterable[Loader]) -> "ClusterPieces":
        """A loader with a `graph` is part of a Dask collection. The others go round the workers."""
        loaders, workers = list(loaders), sorted(client.nthreads())
        if graphs := [loader.graph for loader in loaders if hasattr(loader, "graph")]:
            return cls(client, client.compute(graphs))
        futures = [
            client.submit(
                _loaded,
                _Opaque(loader),
                pure=False,
                workers=workers[number % len(workers)] if workers else None,
                allow_other_workers=bool(workers),
            )
            for number, loader in enumerate(loaders)
        ]
        return cls(client, futures)

    def mapped(self, change: Callable[[Any], Any], resources: Resources) -> "ClusterPieces":
        futures = self.client.map(_changed, self.futures, change=_Opaque(change), pure=False)
        return ClusterPieces(self.client, futures)

    def _batches(self) -> list[list[Any]]:
        """A few for each worker, of pieces that it holds. Their number bounds a pass's traffic."""
        from distributed import wait

        wait(self.futures)
        holders, threads = self.client.who_has(self.futures), self.client.nthreads()
        by_worker = defaultdict(list)
        for future in self.futures:
            by_worker[min(holders.get(future.key) or [""])].append(future)
        return [
            held[first::count]
            for worker, held in sorted(by_worker.items())
            for count in [min(len(held), threads.get(worker, 1))]
            for first in range(count)
        ]

    def fold(
        self,
        work: Callable[[Any, Resources], Result],
        combine: Callable[[Result, Result], Result],
        resources: Resources,
    ) -> Result:
        resources.check_clock()
        job = _Opaque((work, combine, Resources(memory=resources.memory)))
        partials = [
            self.client.submit(_folded, job, *batch, pure=False) for batch in self._batches()
        ]
        results = (future.result() for future in partials)
        return reduce(combine, (result for result in results if result is not None))


class _Opaque:
    """Keeps Dask from searching an argument for its own collections."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _loaded(loader: _Opaque) -> Any:
    return loader.content()


def _changed(piece: Any, change: _Opaque) -> Any:
    return None if piece is None else change.content(piece)


def _folded(job: _Opaque, *pieces: Any) -> Any:
    work, combine, resources = job.content
    present = [piece for piece in pieces if piece is not None]
    return reduce(combine, (work(piece, resources) for piece in present)) if present else None
