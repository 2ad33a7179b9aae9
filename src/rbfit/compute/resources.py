"""Threads and memory.

BLAS is held at one thread while rbfit works, and our own threads share out the tiles. NumPy and
SciPy each bundle an OpenBLAS, whose waiting threads would spin against each other and against ours.
"""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from operator import call
from time import monotonic
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from rbfit import team
from rbfit.team import Item, Other, Result

BYTES_OF_A_FOLD = 1.5e9  # at most, for what one member does on it


class OutOfTime(Exception):
    """The deadline has passed. All long work checks the clock, most of it in `Resources.map`."""


@dataclass(frozen=True)
class Resources:
    threads: int = 1
    memory: float = float("inf")  # bytes of working arrays
    deadline: float = float("inf")  # on the monotonic clock
    device: str | None = None  # PyTorch's name for it
    compiles: bool = True  # False for kernel matrices so small that NumPy will do

    @property
    def serial(self) -> "Resources":
        """The resources that one of the threads may use."""
        return replace(self, threads=1, memory=self.memory / self.threads)

    @property
    def folds_at_once(self) -> int:
        """As memory allows. It ignores the threads, so that their count changes no model."""
        return int(min(self.memory, 1e15) // BYTES_OF_A_FOLD)

    def check_clock(self) -> None:
        team.check_wanted()
        if monotonic() > self.deadline:
            raise OutOfTime

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], at_once: int | None = None
    ) -> Iterator[Result]:
        """Runs `work` on each item, on the threads, and yields the results in order."""

        def in_time(item: Item) -> Result:
            self.check_clock()
            return work(item)

        with serial_blas:
            if self.threads == 1 or len(items) <= 1 or at_once == 1:
                yield from map(in_time, items)
            else:
                with self._helped(job := team.Job(in_time, items, at_once or self.threads)):
                    yield from job.results()

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Keeps the threads at hand, for work that is `team.shared` and knows no resources."""
        with serial_blas, ExitStack() as stack:
            if self.threads > 1 and not team.is_within_a_job():
                stack.enter_context(self._helped(job := team.Job(id, (), 0)))
                stack.enter_context(job.hosting())
            yield

    @contextmanager
    def _helped(self, job: team.Job) -> Iterator[None]:
        if job.parent:  # whose threads will come
            yield
            return
        with serial_blas.pool(self.threads - 1) as pool:
            for _ in range(self.threads - 1):
                pool.submit(job.help)
            yield

    def run(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        for _ in self.map(work, items):
            pass

    def both(self, one: Callable[[], Result], other: Callable[[], Other]) -> tuple[Result, Other]:
        works: list[Any] = [one, other]
        first, second = self.map(call, works)
        return first, second

    def rows_that_fit(self, bytes_per_row: float, most: int) -> int:
        """How many rows each thread may hold, leaving half the budget to the caller."""
        return int(max(1, min(most, self.memory / (2 * self.threads * bytes_per_row))))


def row_slices(stop: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: Sequence[int], process_wide: bool) -> None:
    """Limits MKL and OpenMP on this thread. Other libraries have only a `process_wide` limit."""
    for library, count in zip(_blas(), counts, strict=True):
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp":
            library.set_num_threads(count)
        elif process_wide:
            # From threadpoolctl 3.8, OpenBLAS heeds only the thread that set its limit first.
            release = getattr(library, "clear_controlling_thread", lambda force: None)
            release(force=True)
            library.set_num_threads(count)
            release(force=True)


def _be_serial(process_wide: bool = False) -> None:
    _set_threads([1] * len(_blas()), process_wide)


class _SerialBlas:
    """The last of several concurrent callers restores the limit of the process. It also ends our
    own threads, so that a later fork inherits none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.callers = Counter[int]()  # how deep each thread is
        self.idle: defaultdict[int, list[ThreadPoolExecutor]] = defaultdict(list)

    @contextmanager
    def pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        """Lent to one caller at a time. Starting threads for each step of a factorization would
        cost what they gain."""
        with self.lock:
            idle = self.idle[threads]
            pool = idle.pop() if idle else ThreadPoolExecutor(threads, initializer=_be_serial)
        try:
            yield pool
        except BaseException:
            pool.shutdown()
            raise
        with self.lock:
            self.idle[threads].append(pool)

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.original = [library.num_threads for library in _blas()]
            if not self.callers[thread := threading.get_ident()]:
                _be_serial(process_wide=not self.callers)
            self.callers[thread] += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= Counter([thread := threading.get_ident()])
            if not self.callers[thread]:
                _set_threads(self.original, process_wide=not self.callers)
            if not self.callers:
                for pool in chain.from_iterable(self.idle.values()):
                    pool.shutdown()
                self.idle.clear()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)
