"""Work in a process of its own, whose peak of memory is its own too."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor


def _timed(prepare, work):
    given = prepare()
    start = time.perf_counter()
    result = work(given)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, result


def measured(prepare, work):
    """The seconds of work(prepare()), the process's peak in GB, and the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_timed, prepare, work).result()
