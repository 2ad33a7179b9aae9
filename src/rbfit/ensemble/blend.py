"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.planning.tasks import Classification, OutOfFold, Task, log_loss
from rbfit.tables.rows import Rows

STEPS = 10
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
MIN_SHARE = 0.1
HEAVIEST_ROW = 10  # over the mean weight
SHARPENINGS = (1.0, 1.1)  # a mean of logits is less sure than it should be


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


def weigh(task: Task, members: Sequence[OutOfFold], may_lead: Array, discounts: Array) -> Blend:
    """The mean of all mixtures, each weighted by its likelihood.

    Weak evidence leaves the shares about equal, and a member that is clearly poor gets none. The
    best of those that `may_lead` always stays. Each share is multiplied by its discount.
    """
    if len(members) == 1:
        return Blend.only(0, 1)
    cuts = np.array(list(combinations_with_replacement(range(STEPS + 1), len(members) - 1)))
    mixtures = np.diff(cuts, prepend=0, append=STEPS) / STEPS
    rows = _with_capped_weights(members[0].rows)
    nlls, scales = _nlls(task, [replace(m, rows=rows) for m in members], mixtures)
    shares = softmax(-EVIDENCE_PER_ROW * len(rows) * nlls) @ mixtures
    best = np.argmax(np.where(may_lead, shares, -1))
    shares[best] = max(shares[best], MIN_SHARE)
    shares *= discounts
    shares[(shares < MIN_SHARE * shares.sum()) & (np.arange(len(shares)) != best)] = 0
    return Blend(shares / shares.sum(), scales / scales[shares > 0].max())


def _with_capped_weights(rows: Rows) -> Rows:
    """A record with hundreds of copies is one trial of the members, and must not decide alone."""
    most = HEAVIEST_ROW * rows.total_weight.mean()
    return replace(rows, weight=rows.weight * np.minimum(1, most / rows.total_weight)[rows.owner])


def _nlls(task: Task, members: Sequence[OutOfFold], mixtures: Array) -> tuple[Array, Array]:
    """Each mixture's negative log likelihood of a row, less a constant; and each member's scale."""
    rows, ones = members[0].rows, np.ones(len(members))
    if not isinstance(task, Classification):
        errors = [task.error(Blend(mixture, ones).of(members)) for mixture in mixtures]
        return np.log(np.array(errors) + 1e-300) / 2, ones
    links = [task.link(None, member) for member in members]
    logits = np.array([at.logits(m.by_observation) for at, m in zip(links, members, strict=True)])
    mixed = (np.tensordot(mixture, logits, 1) for mixture in mixtures)
    losses = [min(log_loss(rows, factor * each) for factor in SHARPENINGS) for each in mixed]
    return np.array(losses), np.array([link.temperature for link in links])
