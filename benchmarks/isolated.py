"""Work in a process of its own, whose peak of memory is its own too."""

import multiprocessing
import os
import resource
import subprocess
import sys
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


def command(*arguments):
    """The seconds, the peak in GB and the output of an rbfit command."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "rbfit", *arguments], stdout=subprocess.PIPE
    ) as run:
        out, usage = run.stdout.read(), os.wait4(run.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, out
