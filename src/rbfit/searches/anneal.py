"""Simulated annealing."""

import numpy as np

from rbfit.searches.space import SearchSpace, reflected

STARTS = 5
STEPS = 35
# The temperature, in the log of the error, and the stride, as a share of an axis.
FIRST, LAST = (0.1, 0.25), (0.002, 0.04)


def search(space: SearchSpace) -> None:
    starts = space.draw(STARTS)
    errors = space.log_errors(starts)
    here, error = starts[errors.argmin()], errors.min()
    for temperature, stride in np.geomspace(FIRST, LAST, STEPS):
        there = reflected(space.rng.normal(here, stride))
        (found,) = space.log_errors(there[None])
        if found - error < temperature * space.rng.exponential():
            here, error = there, found
