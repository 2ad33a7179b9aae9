"""Simulated annealing."""

import numpy as np

from rbfit.searches.space import SearchSpace, reflected

STARTS = 5  # so that the walk does not begin on a plateau
STEPS = 35  # for as many points in all as the random search has
# The first and last (temperature, stride): in log error, and as a share of an axis.
FIRST, LAST = (0.1, 0.25), (0.002, 0.04)


def search(space: SearchSpace) -> None:
    starts = space.draw(STARTS)
    errors = space.log_errors(starts)
    current, error = starts[errors.argmin()], errors.min()
    for temperature, stride in np.geomspace(FIRST, LAST, STEPS):
        proposal = reflected(space.rng.normal(current, stride))
        (new_error,) = space.log_errors(proposal[None])
        if new_error - error < temperature * space.rng.exponential():
            current, error = proposal, new_error
