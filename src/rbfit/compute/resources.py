"""Threads and memory.

BLAS is held at one thread while rbfit works, and our own threads share out the tiles. NumPy and
SciPy each bundle an OpenBLAS, whose waiting threads would spin against each other and against ours.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from time import monotonic
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        """What one of the threads may use."""
        return replace(self, threads=1, memory=self.memory / self.threads)

    def check_clock(self) -> None:
        if monotonic() > self.deadline:
            raise OutOfTime

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in order."""

        def in_time(item: Item) -> Result:
            self.check_clock()
            return work(item)

        with serial_blas:
            if self.threads == 1 or len(items) <= 1:
                yield from map(in_time, items)
            else:
                with serial_blas.pool(self.threads) as pool:
                    yield from pool.map(in_time, items)

    def run(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        for _ in self.map(work, items):
            pass

    def rows_that_fit(self, bytes_per_row: float, most: int) -> int:
        """How many rows each thread may hold, leaving half the budget to the caller."""
        return int(max(1, min(most, self.memory / (2 * self.threads * bytes_per_row))))


def row_slices(stop: int, step: int, start: int = 0) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """The limit is process-wide, so the last of several concurrent callers restores it. It also
    ends our own threads, so that a later fork inherits none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.idle: defaultdict[int, list[ThreadPoolExecutor]] = defaultdict(list)

    @contextmanager
    def pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        """Lent to one caller at a time, so nested work cannot deadlock. Starting threads for each
        step of a factorization would cost what they gain."""
        with self.lock:
            pool = self.idle[threads].pop() if self.idle[threads] else ThreadPoolExecutor(threads)
        try:
            yield pool
        except BaseException:
            pool.shutdown()
            raise
        with self.lock:
            self.idle[threads].append(pool)

    def __enter__(self) -> None:
        with self.lock:
            if self.callers == 0:
                self.limit = _blas().limit(limits=1)
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self.limit.restore_original_limits()
                for pool in chain.from_iterable(self.idle.values()):
                    pool.shutdown()
                self.idle.clear()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)
