"""Weighing members by their validation predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.model.classes import by_class
from rbfit.planning.tasks import Classification, OutOfFold, Task
from rbfit.tables.rows import Rows

STEPS, MAX_MIXTURES = 10, 1001  # of a share from 0 to 1, and of all members' shares
# Errors have heavier tails than the likelihood assumes, so a row counts as less than one.
EVIDENCE_PER_ROW = 0.25
MIN_SHARE = 0.1
HEAVIEST_ROW = 10  # over the mean weight
SHARPENINGS = (1.0, 1.1)  # a mean of logits is less sure than it should be
TILE_ENTRIES, MAX_LOG_ODDS = 2**16, 600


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
    n_cuts = len(members) - 1
    steps = max(s for s in range(1, STEPS + 1) if s == 1 or comb(s + n_cuts, s) <= MAX_MIXTURES)
    cuts = np.array(list(combinations_with_replacement(range(steps + 1), n_cuts)))
    mixtures = np.diff(cuts, prepend=0, append=steps) / steps
    rows = _with_capped_weights(members[0].rows)
    nlls, scales = _nlls(task, [replace(m, rows=rows) for m in members], mixtures)
    shares = softmax(-EVIDENCE_PER_ROW * len(rows) * nlls) @ mixtures
    best = np.argmax(np.where(may_lead, shares, shares - 2))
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
    logits = np.array([at.logits(task.scores(m, at)) for at, m in zip(links, members, strict=True)])
    losses = np.min(
        [_log_losses(rows, logits, factor * mixtures) for factor in SHARPENINGS], axis=0
    )
    return losses, np.array([link.temperature for link in links])


def _log_losses(rows: Rows, logits: Array, mixtures: Array) -> Array:
    """Of each mixture of the members' (k, n, t) logits."""
    share, each = rows.weight / rows.weight.sum(), np.array([by_class(own) for own in logits])
    # Each wrong class's logit, less the true one's, with the rows along the last axis.
    is_true = np.arange(each.shape[2]) == rows.y
    margins = (each - each[:, is_true][:, :, None])[:, ~is_true].reshape(len(each), len(share), -1)
    margins, found = np.ascontiguousarray(margins.transpose(0, 2, 1)), []
    for some in row_slices(len(mixtures), 1 + TILE_ENTRIES // margins[0].size):
        odds = np.exp(np.minimum(np.tensordot(mixtures[some], margins, 1), MAX_LOG_ODDS))
        found.append(np.log(1 + odds.sum(axis=1)) @ share)
    return np.concatenate(found)
