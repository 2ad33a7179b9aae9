"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.likelihoods.likelihood import Likelihood, OutOfFold

STEPS, MAX_MIXTURES = 10, 1001  # the grid of shares: steps from 0 to 1, and points in all
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
MIN_SHARE = 0.1  # a smaller one is not worth the time to fit and predict its member


@dataclass(frozen=True, eq=False)
class Blend:
    """The scores are Σ share·scale·member."""

    shares: Array  # that sum to 1
    scales: Array  # that make the scores of classes comparable, as logits

    def of(self, members: Sequence[OutOfFold]) -> OutOfFold:
        predictions = [member.predicted for member in members]
        return OutOfFold(members[0].rows, np.tensordot(self.shares * self.scales, predictions, 1))


def weigh(likelihood: Likelihood, members: Sequence[OutOfFold], may_lead: Array) -> Blend:
    """The blend of members that were validated on the same random folds."""
    if len(members) == 1:
        return Blend(np.ones(1), np.ones(1))
    mixtures = mixtures_of(len(members))
    nlls, scales = likelihood.mixture_losses(members, mixtures)
    shares = averaged(mixtures, EVIDENCE_PER_ROW * len(members[0].rows) * nlls, may_lead)
    return Blend(shares, scales / scales[shares > 0].max())


def mixtures_of(count: int) -> Array:
    """(mixtures, count) an even grid of shares that sum to 1."""
    steps = max(s for s in range(1, STEPS + 1) if s == 1 or comb(s + count - 1, s) <= MAX_MIXTURES)
    cuts = np.array(list(combinations_with_replacement(range(steps + 1), count - 1)))
    return np.diff(cuts, prepend=0, append=steps) / steps


def averaged(mixtures: Array, totals: Array, may_lead: Array | bool = True) -> Array:
    """The mean of the mixtures, each weighted by exp(−total), its likelihood on all the evidence.

    Weak evidence leaves the shares about equal, and a member that is clearly poor gets none. The
    best of those that `may_lead` always stays.
    """
    shares: Array = softmax(-totals) @ mixtures
    best = np.argmax(np.where(may_lead, shares, shares - 2))
    shares[best] = max(shares[best], MIN_SHARE)
    shares[(shares < MIN_SHARE * shares.sum()) & (np.arange(len(shares)) != best)] = 0
    return shares / shares.sum()
