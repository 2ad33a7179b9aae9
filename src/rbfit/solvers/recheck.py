"""Checking, on all rows, a λ that was tuned on a sample."""

from collections.abc import Callable
from math import inf

from rbfit.errors import IllConditioned

MAX_STEPS = 4  # each is a solve at full size
MIN_GAIN = 0.002  # of the error. Less is not worth another solve.


def walk(error_at: Callable[[float], float], alpha: float, step: float) -> float:
    """The best λ found by steps down from `alpha` while the error falls, or else by steps up."""

    def error(value: float) -> float:
        try:
            return error_at(value)
        except IllConditioned:
            return inf

    best, least = alpha, error(alpha)
    for factor in (1 / step, step):
        for _ in range(MAX_STEPS):
            if not (stepped := error(best * factor)) < (1 - MIN_GAIN) * least:
                break
            best, least = best * factor, stepped
        if best != alpha:
            break
    return best
