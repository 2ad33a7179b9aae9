"""Orthogonal least squares: each next row is the one that lowers the training error most."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.prototypes.sampling import random_rows, sample_to_choose_from
from rbfit.solvers.stepwise import Stepwise
from rbfit.solvers.system import System

USUAL_CANDIDATES = 2000  # their Gram matrix is held, and is most of the cost


def select(
    system: System,
    matrix: KernelOperator,
    count: int,
    seed: int,
    n_candidates: int = USUAL_CANDIDATES,
) -> Array:
    sample = sample_to_choose_from(system, count, seed)
    candidates = random_rows(sample.X, max(n_candidates, 3 * count // 2), seed)
    features = matrix.on(candidates).at(sample.X).block()
    steps = Stepwise(features, sample, matrix.resources)
    while len(steps.chosen) < count and steps.add_best():
        pass
    return candidates[np.sort(steps.chosen or [0])]
