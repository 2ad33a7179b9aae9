"""Timing rbfit and a peer in one run."""

import time

SETTLE_SECONDS = 0.2  # BLAS's threads spin for a while after a call, and would slow the next


def best_time(work, repeats):
    """The fastest of some runs, and the result."""
    times = []
    for _ in range(repeats):
        time.sleep(SETTLE_SECONDS)
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result
