"""What runs on a Dask worker.

Dask sees only bytes. So it knows the size of what it holds and spills it in time, and it neither
searches our objects for its own collections nor unpacks them on the scheduler.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from time import monotonic
from typing import Any

from rbfit.compute.resources import Resources, serial_blas

PILE, PIECE, PART = "pile", "piece", "part"  # the columns of the frame that is shuffled


def packed(value: Any) -> bytes:
    import cloudpickle  # which comes with Dask, and takes closures

    return cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def opened(piece: bytes) -> Any:
    """A piece may travel as its loader."""
    content = pickle.loads(piece)
    return content() if callable(content) else content


def job(work: Callable[[Any, Resources], Any], resources: Resources, threads: int) -> bytes:
    """Its deadline is sent as the seconds that are left, since clocks differ."""
    left = resources.deadline - monotonic()
    return packed((work, replace(resources, threads=threads, deadline=left)))


def run(job: bytes, piece: bytes) -> bytes:
    """The job's work on the piece. Where there are no rows, there is no result."""
    from distributed import get_worker

    work, sent = pickle.loads(job)
    threads = min(sent.threads, get_worker().state.nthreads)
    resources = replace(sent, threads=threads, deadline=monotonic() + sent.deadline)
    with serial_blas:
        return packed(None if (content := opened(piece)) is None else work(content, resources))


def combined(combine: bytes, *results: bytes) -> bytes:
    present = (result for result in map(pickle.loads, results) if result is not None)
    first = next(present, None)
    return packed(reduce(pickle.loads(combine), present, first))


def parts_frame(parts: list[tuple[int, bytes]], piece: int) -> Any:
    """One of its rows is all that a piece gives to a pile, so wide tables cost no more."""
    import pandas as pd
    import pyarrow as pa

    piles = pd.Series([pile for pile, _ in parts], dtype="int64")
    content = pd.Series([part for _, part in parts], dtype=pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame({PILE: piles, PIECE: piece, PART: content})


def divided(divide: bytes, piece: bytes, number: int) -> Any:
    with serial_blas:
        parts = () if (content := opened(piece)) is None else pickle.loads(divide)(content)
        return parts_frame([(pile, packed(part)) for pile, part in parts], number)


def piled(frame: Any) -> bytes:
    return packed([pickle.loads(part) for part in frame.sort_values(PIECE)[PART]])
