"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.planning.tasks import OutOfFold, Task
from rbfit.training.tuner import TunedMember

STEPS = 10
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
LEAST_SHARE = 0.1


def blended(members: Sequence[TunedMember], shares: Array) -> OutOfFold:
    predictions = [member.validated.predicted for member in members]
    return OutOfFold(members[0].validated.rows, np.tensordot(shares, predictions, 1))


def best_degree(members: Sequence[TunedMember]) -> Array:
    """Shares for polynomials, which compete and do not blend. The lowest degree wins a tie."""
    degrees = np.array([getattr(tuned.member.kernel, "degree", 1) for tuned in members])
    errors = np.array([tuned.error for tuned in members])
    return np.eye(len(members))[np.argmin(errors + 1e-6 * abs(errors) * (degrees - 1))]


def blend_shares(task: Task, members: Sequence[TunedMember]) -> Array:
    """The mean of all mixtures, each weighted by its likelihood.

    Weak evidence leaves the shares about equal, and a member that is clearly poor gets none.
    """
    if len(members) == 1:
        return np.ones(1)
    counts = np.array(list(product(range(STEPS + 1), repeat=len(members))))
    mixtures = counts[counts.sum(axis=1) == STEPS] / STEPS
    losses = np.array([task.negative_log_likelihood(blended(members, mix)) for mix in mixtures])
    mean = softmax(-EVIDENCE_PER_ROW * len(members[0].validated.rows) * losses) @ mixtures
    mean[mean < LEAST_SHARE] = 0
    return mean / mean.sum()
