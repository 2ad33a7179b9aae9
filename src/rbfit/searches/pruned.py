"""A grid that abandons a direction once the error keeps rising."""

from collections.abc import Callable
from math import inf

from rbfit.searches.space import SearchSpace

PATIENCE = 2  # steps without a gain


def search(space: SearchSpace) -> None:
    """Walk along σ. At each σ, walk along λ from the previous σ's best."""
    sigmas, alphas = (axis.grid for axis in space.axes)
    start = len(alphas) // 2

    def least_error(row: int) -> float:
        nonlocal start
        start, error = _walk(
            lambda column: space.objective.errors([(sigmas[row], alphas[column])])[0],
            len(alphas),
            start,
        )
        return error

    _walk(least_error, len(sigmas), len(sigmas) // 2)


def _walk(error: Callable[[int], float], size: int, start: int) -> tuple[int, float]:
    best, best_error = start, error(start)
    for direction in (range(start - 1, -1, -1), range(start + 1, size)):
        rises, previous = 0, error(start)
        for position in direction:
            current = error(position)
            rises = 0 if current < previous or best_error == inf else rises + 1
            previous = current
            if current < best_error:
                best, best_error = position, current
            if rises == PATIENCE:
                break
    return best, best_error
