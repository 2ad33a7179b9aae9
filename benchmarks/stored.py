"""One fit in a process of its own, with its result kept so that a run can resume."""

import multiprocessing
import os
import resource
import signal
import time

import numpy as np

MAX_SECONDS = 600


def _fit(contender, make_split, path):
    os.setsid()  # so that a peer's own workers can be stopped with it
    split = make_split()
    start = time.perf_counter()
    result = contender(split)
    times = {"seconds": time.perf_counter() - start}
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    np.savez(path, megabytes=megabytes, **times, **result)


def result(contender, make_split, path):
    """What is stored at `path`, made first if there is nothing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        context = multiprocessing.get_context("fork")
        process = context.Process(target=_fit, args=(contender, make_split, path))
        process.start()
        try:
            process.join(MAX_SECONDS)
        finally:
            if late := process.is_alive():
                os.killpg(process.pid, signal.SIGKILL)
        if late:
            np.savez(path, seconds=np.inf)
        print(f"{path.stem}: {np.load(path)['seconds']:.1f} s", flush=True)
    return dict(np.load(path))
