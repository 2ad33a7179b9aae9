"""Pieces that stay on the workers of a Dask cluster, and are made again if they are lost."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import TYPE_CHECKING, Any

from rbfit.compute import tasks
from rbfit.compute.pieces import Divider, Loader, Result
from rbfit.compute.resources import Resources, row_slices
from rbfit.tables.spool import Spool

if TYPE_CHECKING:
    from rbfit.compute.cluster import Cluster

MAX_HELD_BYTES = 2**14  # of a loader that the scheduler may keep: a path, but no rows
RESULTS_PER_SUM = 8  # few enough for one worker to hold at once
GONE = ("cancelled", "lost", "error")

Maker = Callable[[Sequence[int], Resources], list[Any]]  # the futures of these pieces


class ClusterPieces:
    """Nothing is sent or computed until a pass needs it."""

    def __init__(self, cluster: "Cluster", count: int, make: Maker) -> None:
        self.cluster, self.count, self._make = cluster, count, make
        self._made: dict[int, Any] = {}

    @classmethod
    def of(cls, cluster: "Cluster", loaders: Iterable[Loader]) -> "ClusterPieces":
        """A loader with a `graph` is part of a Dask collection. The others may hold rows, so they
        wait on this machine's disk."""
        graphs, waiting = [], Spool[bytes]()
        for loader in loaders:
            if hasattr(loader, "graph"):
                graphs.append(loader.graph)
            else:
                waiting.append(tasks.packed(loader))
        if graphs:
            return cls(cluster, len(graphs), partial(_computed, cluster, graphs))
        return cls(cluster, len(waiting), partial(_sent, cluster, waiting))

    def _futures(self, numbers: Sequence[int], resources: Resources) -> list[Any]:
        """All that are missing are made, since one shuffle gives every pile."""
        made = self._made
        if missing := [k for k in range(self.count) if k not in made or made[k].status in GONE]:
            made.update(zip(missing, self._make(missing, resources), strict=True))
        return [made[number] for number in numbers]

    def _run(
        self,
        name: str,
        work: Callable[[Any, Resources], Any],
        numbers: Sequence[int],
        resources: Resources,
    ) -> list[Any]:
        cluster, pieces = self.cluster, self._futures(numbers, resources)
        job = cluster.held(cluster.job(work, resources, len(pieces)))
        return [cluster.submit(name, tasks.run, job, piece) for piece in pieces]

    def map(
        self, work: Callable[[Any, Resources], Result], numbers: Sequence[int], resources: Resources
    ) -> list[Result]:
        results: list[Result] = []

        def attempt() -> list[Result]:
            futures = self._run("piece", work, numbers[len(results) :], resources)[::-1]
            while futures:
                results.append(pickle.loads(self.cluster.wait(futures.pop(), resources)))
            return results

        return self.cluster.outlasting(attempt)

    def fold(
        self,
        work: Callable[[Any, Resources], Result],
        combine: Callable[[Result, Result], Result],
        resources: Resources,
    ) -> Result:
        """The workers combine the results in a fixed order, and one comes back. It is None if no
        piece has rows."""
        # A sum goes before other tasks, since it frees its terms.
        add = partial(self.cluster.submit, "sum", tasks.combined, tasks.packed(combine), priority=1)

        def attempt() -> bytes:
            futures = self._run("pass", work, range(self.count), resources) or [add()]
            while len(futures) > 1:
                futures = [add(*futures[at]) for at in row_slices(len(futures), RESULTS_PER_SUM)]
            return self.cluster.wait(futures[0], resources)

        return pickle.loads(self.cluster.outlasting(attempt))

    def mapped(self, change: Callable[[Any], Any], resources: Resources) -> "ClusterPieces":
        make = partial(self._run, "encode", partial(_changed, change))
        return ClusterPieces(self.cluster, self.count, make)

    def shuffled(self, divide: Divider, count: int, resources: Resources) -> "ClusterPieces":
        """By Dask's peer-to-peer shuffle, which goes through the workers' disks."""
        return ClusterPieces(self.cluster, count, partial(self._piles, divide, count))

    def _piles(
        self, divide: Divider, count: int, numbers: Sequence[int], resources: Resources
    ) -> list[Any]:
        import dask
        import dask.dataframe as dd

        pieces = self._futures(range(self.count), resources)
        how = self.cluster.held(tasks.packed(divide))
        parts = [dask.delayed(tasks.divided)(how, piece, k) for k, piece in enumerate(pieces)]
        frame = dd.from_delayed(parts, tasks.parts_frame([], 0), verify_meta=False)
        frame = frame.set_index(tasks.PILE, divisions=list(range(count + 1)), shuffle_method="p2p")
        piles = frame.to_delayed()
        return self.cluster.client.compute([dask.delayed(tasks.piled)(piles[k]) for k in numbers])


def _changed(change: Callable[[Any], Any], piece: Any, _: Resources) -> Any:
    return change(piece)


def _computed(
    cluster: "Cluster", graphs: list[Any], numbers: Sequence[int], _: Resources
) -> list[Any]:
    import dask

    return cluster.client.compute([dask.delayed(tasks.packed)(graphs[k]) for k in numbers])


def _sent(
    cluster: "Cluster", waiting: Spool[bytes], numbers: Sequence[int], resources: Resources
) -> list[Any]:
    def send(loader: bytes) -> Any:
        if len(loader) <= MAX_HELD_BYTES:
            return cluster.held(loader)
        cluster.wait_for_a_worker(resources)
        resources.check_clock()
        try:
            return cluster.client.scatter([loader], hash=False)[0]
        except OSError as error:  # its worker has just gone
            raise CancelledError(str(error)) from error

    return [send(waiting[number]) for number in numbers]
