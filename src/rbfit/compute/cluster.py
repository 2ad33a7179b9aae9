"""A Dask cluster, whose workers may be late, and may come and go."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain, islice
from math import ceil
from threading import Event
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from rbfit.compute import tasks
from rbfit.compute.cluster_pieces import ClusterPieces
from rbfit.compute.executor import Executor
from rbfit.compute.pieces import Pieces
from rbfit.compute.resources import OutOfTime, Resources, row_slices
from rbfit.errors import InputError, warn
from rbfit.team import Item, Result

CONNECT_SECONDS = 10  # so that a wrong address is named soon
SECONDS_BETWEEN_LOOKS = 0.25  # for workers, since each look asks the scheduler
QUIET_SECONDS = 2  # of waiting for a worker, before we say so
TASKS_PER_THREAD = 3  # that are under way at once. The scheduler holds their rows until they end.
MAX_ATTEMPTS = 20  # of one pass, so that a cluster that keeps failing ends the fit
MIN_PIECES = 8  # since the workers may not all have come
HOW_TO_START = (
    "Start one with `from dask.distributed import Client; Client()`, or run `dask scheduler` and "
    "`dask worker ADDRESS` and use backend='dask:ADDRESS'."
)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The current client, or with an address, a new one for as long as it is needed."""
    if find_spec("distributed") is None:
        raise InputError("backend='dask' needs Dask: pip install 'rbfit[dask]'.")
    import dask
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
        # Its advice is to scatter, but a task that holds its own rows outlives its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield client
    finally:
        if address:
            client.close()


class Cluster(Executor):
    is_remote = True

    def __init__(self, client: Any, patience: float) -> None:
        """It waits for workers until `patience` seconds from now."""
        self.client, self.waited = client, 0.0
        self._deadline = monotonic() + patience
        self._has_warned, self._abandoned = False, Event()

    def threads(self) -> int:
        """The number of threads that all the workers have now."""
        return sum(self.client.nthreads().values())

    def submit(self, name: str, function: Callable[..., Any], *given: Any, **options: Any) -> Any:
        return self.client.submit(function, *given, key=f"{name}-{uuid4().hex}", **options)

    def held(self, content: bytes) -> Any:
        """A future of something small that many tasks need. The scheduler keeps a copy."""
        return self.submit("held", bytes, content)

    def job(self, work: Callable[[Any, Resources], Any], resources: Resources, count: int) -> bytes:
        """Packs the work of `count` tasks. If they are few, each may use several threads."""
        return tasks.job(work, resources, max(1, self.threads() // max(count, 1)))

    def wait(self, future: Any, resources: Resources) -> Any:
        """Its result."""
        idle = 0.0
        while not future.done():
            resources.check_clock()
            if self._abandoned.is_set():
                raise OutOfTime
            start = monotonic()
            with suppress(TimeoutError):
                future.exception(min(SECONDS_BETWEEN_LOOKS, max(resources.deadline - start, 0.01)))
            if not future.done() and not self.threads():
                idle, self.waited = idle + monotonic() - start, self.waited + monotonic() - start
                self._without_workers(idle)
        return _result(future)

    def _without_workers(self, seconds: float) -> None:
        is_late = monotonic() > self._deadline
        if (is_late or seconds > QUIET_SECONDS) and not self._has_warned:
            self._has_warned, address = True, self.client.scheduler.address
            warn(
                f"The Dask scheduler at {address} has no workers, so the fit waits for one. Start "
                f"it with `dask worker {address}`."
            )
        if is_late:
            raise OutOfTime

    def wait_for_a_worker(self, resources: Resources) -> None:
        """Submits a task to wait on, since an adaptive cluster starts workers only for tasks."""
        if not self.threads():
            self.wait(self.held(b""), resources)

    def compute(self, graphs: Sequence[Any], resources: Resources) -> list[Any]:
        """The values of Dask's delayed objects."""
        return [self.wait(future, resources) for future in self.client.compute(list(graphs))]

    def outlasting(self, attempt: Callable[[], Result]) -> Result:
        """Dask repeats lost tasks, but cancels those whose rows were sent to a lost worker. Each
        attempt sends such rows again."""
        for _ in range(MAX_ATTEMPTS):
            try:
                return attempt()
            except CancelledError as error:
                cause = error
            if self.client.status != "running":
                raise InputError("The connection to the Dask scheduler was lost.") from cause
            sleep(SECONDS_BETWEEN_LOOKS)  # until the client has heard of all that is gone
        raise InputError(f"The Dask cluster keeps losing the fit's rows: {cause}") from cause

    def map(
        self,
        work: Callable[[Item, Resources], Result],
        items: Sequence[Any],
        resources: Resources,
        at_once: int | None = None,
        load: Callable[[Any], Item] = lambda item: item,
        together: int = 1,
    ) -> list[Result]:
        name, count = getattr(work, "func", work).__name__.strip("_"), len(items)
        together = max(1, min(together, count // (TASKS_PER_THREAD * self.threads() or 1)))
        job, unsent = self.job(partial(_each, work), resources, count), map(load, items)
        batches = iter(lambda: list(islice(unsent, together)), [])
        pending, results = deque[Any](), list[bytes]()
        try:
            for batch in batches:
                pending.append(self.submit(name, tasks.run, job, tasks.packed(batch)))
                while len(pending) >= TASKS_PER_THREAD * max(self.threads(), 1):
                    results.append(self.wait(pending.popleft(), resources))
            while pending:
                results.append(self.wait(pending.popleft(), resources))
        except CancelledError as error:
            raise InputError(f"Dask cancelled the fit's tasks: {error}") from error
        finally:
            pending.clear()  # which withdraws them
        return list(chain.from_iterable(map(pickle.loads, results)))

    def side_by_side(
        self, work: Callable[[Item], Result], items: Sequence[Item], resources: Resources
    ) -> list[Result]:
        """The work mostly waits for the workers. If one item fails, the others give up."""
        if len(items) < 2:
            return list(map(work, items))
        try:
            with ThreadPoolExecutor(len(items)) as pool:
                try:
                    return list(pool.map(work, items))
                finally:
                    self._abandoned.set()
        finally:
            self._abandoned.clear()

    def spread(self, rows: Any, max_rows: int) -> Pieces:
        share = ceil(len(rows) / max(self.threads(), MIN_PIECES))
        parts = map(rows.take, row_slices(len(rows), max(1, min(max_rows, share))))
        return ClusterPieces.of(self, (partial(replace, part) for part in parts))


def _each(
    work: Callable[[Item, Resources], Result], items: list[Item], resources: Resources
) -> list[Result]:
    return [work(item, resources) for item in items]


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise InputError(
            "One task of the fit has ended several Dask workers, most likely for lack of memory. "
            "Give them more, or lower memory_budget to what each of their threads has."
        ) from error
