"""One hyper-parameter at a time, in rounds of ever shorter steps."""

import numpy as np

from rbfit.searches.space import SearchSpace

STEPS = (1 / 6, 1 / 12, 1 / 24)  # as shares of an axis
MAX_ROUNDS = 4  # at each step


def search(space: SearchSpace) -> None:
    best = np.full(len(space.axes), 0.5)
    directions = np.eye(len(best))
    # A coarse scan of each whole axis keeps a plateau from ending the search.
    for direction in directions:
        line = best + np.linspace(-0.5, 0.5, 7)[:, None] * direction
        best = line[space.log_errors(line).argmin()]
    for step in np.repeat(STEPS, MAX_ROUNDS):
        for direction in directions:
            line = np.clip(best + np.outer([0, -step, step], direction), 0, 1).round(9)
            best = line[space.log_errors(line).argmin()]
