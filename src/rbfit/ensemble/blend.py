"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.likelihoods.likelihood import Likelihood, OutOfFold
from rbfit.tables.rows import Rows

STEPS, MAX_MIXTURES = 10, 1001  # the grid of shares: steps from 0 to 1, and points in all
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
MIN_SHARE = 0.1
HEAVIEST_ROW = 10  # the cap on a row's weight, as a multiple of the mean weight


@dataclass(frozen=True, eq=False)
class Blend:
    """The scores are Σ share·scale·member."""

    shares: Array  # that sum to 1
    scales: Array  # that make the scores of classes comparable, as logits

    @classmethod
    def only(cls, member: int, count: int) -> "Blend":
        return cls(np.eye(count)[member], np.ones(count))

    def of(self, members: Sequence[OutOfFold]) -> OutOfFold:
        predictions = [member.predicted for member in members]
        return OutOfFold(members[0].rows, np.tensordot(self.shares * self.scales, predictions, 1))


def weigh(
    likelihood: Likelihood, members: Sequence[OutOfFold], may_lead: Array, discounts: Array
) -> Blend:
    """Average a grid of mixtures of the members, each weighted by its validation likelihood.

    Weak evidence leaves the shares about equal, and a member that is clearly poor gets none. The
    best of those that `may_lead` always stays. Each share is multiplied by its discount.
    """
    if len(members) == 1:
        return Blend.only(0, 1)
    n_cuts = len(members) - 1
    steps = max(s for s in range(1, STEPS + 1) if s == 1 or comb(s + n_cuts, s) <= MAX_MIXTURES)
    cuts = np.array(list(combinations_with_replacement(range(steps + 1), n_cuts)))
    mixtures = np.diff(cuts, prepend=0, append=steps) / steps
    rows = _with_capped_weights(members[0].rows)
    nlls, scales = likelihood.mixture_losses([replace(m, rows=rows) for m in members], mixtures)
    shares = softmax(-EVIDENCE_PER_ROW * len(rows) * nlls) @ mixtures
    best = np.argmax(np.where(may_lead, shares, shares - 2))
    shares[best] = max(shares[best], MIN_SHARE)
    shares *= discounts
    shares[(shares < MIN_SHARE * shares.sum()) & (np.arange(len(shares)) != best)] = 0
    return Blend(shares / shares.sum(), scales / scales[shares > 0].max())


def _with_capped_weights(rows: Rows) -> Rows:
    """Cap the rows' weights, so that a row with hundreds of copies cannot decide the blend."""
    cap = HEAVIEST_ROW * rows.total_weight.mean()
    return replace(rows, weight=rows.weight * np.minimum(1, cap / rows.total_weight)[rows.owner])
