"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.tuning.tasks import Task, Validated

STEPS = 10
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
LEAST_SHARE = 0.1


def blended(members: Sequence[Validated], shares: Array) -> Validated:
    return Validated(members[0].rows, np.tensordot(shares, [m.predicted for m in members], 1))


def shares(task: Task, members: Sequence[Validated]) -> Array:
    """The mean of all mixtures, each weighted by its likelihood.

    Weak evidence leaves the shares about equal, and a member that is clearly poor gets none.
    """
    if len(members) == 1:
        return np.ones(1)
    counts = np.array(list(product(range(STEPS + 1), repeat=len(members))))
    mixtures = counts[counts.sum(axis=1) == STEPS] / STEPS
    surprises = np.array([task.surprise(blended(members, mixture)) for mixture in mixtures])
    mean = softmax(-EVIDENCE_PER_ROW * len(members[0].rows) * surprises) @ mixtures
    mean[mean < LEAST_SHARE] = 0
    return mean / mean.sum()
