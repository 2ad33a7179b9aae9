"""What training asks of such a member, and what it gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.losses.huber import HuberLoss, centre_and_deviation
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss
from rbfit.model.column_terms import ColumnTerm
from rbfit.solvers.nystrom import AllRows
from rbfit.solvers.system import System
from rbfit.tables.statistics import mean_and_deviation, with_witnesses
from rbfit.widths.learned_kernel import EncodedRows


@dataclass(frozen=True)
class Job:
    loss: Loss  # the logistic one, or a regression's
    resources: Resources
    seed: int

    def sample(self, rows: EncodedRows, size: int) -> EncodedRows:
        if len(rows.system) <= size:
            return rows
        order = np.random.default_rng(self.seed).permutation(len(rows.system))
        return rows.take(with_witnesses(rows.system.X, order, size))


@dataclass(frozen=True, eq=False)
class Trial:
    train: EncodedRows
    held_out: System


class ColumnMember(Protocol):
    def validate(
        self, trials: Sequence[Trial], job: Job, rival: float
    ) -> "tuple[ColumnMember, list[Array]] | None":
        """The tuned member and its scores for each trial's held-out rows. None if it cannot take
        these rows, or come near the `rival`: the kernels' loss, over a constant's."""

    def fit(self, rows: EncodedRows, everything: AllRows, job: Job) -> ColumnTerm:
        """`rows` are those of `everything` that are in memory."""

    def operations(self, n_rows: float, n_columns: int, n_outputs: int) -> float:
        """Of one fit, in the units of `planning.estimate`."""


class Units:
    """In these, a weight counts observations, and the target's noise is of the order of 1."""

    def __init__(self, rows: EncodedRows, loss: Loss) -> None:
        system, units = rows.system, rows.units
        self.loss, self.weight = loss, float(system.weights.sum() / len(units.row))
        observed = system.y[units.row] + units.deviation
        mean, deviation = mean_and_deviation(observed, system.weights[units.row] * units.share)
        self.centre, self.deviation = mean, np.where(deviation > 0, deviation, 1)
        self.constant = mean  # the best constant scores, in the system's own units
        self.scale = np.ones_like(mean)  # of the targets, where the centre moves only the scores
        if isinstance(loss, DevianceLoss):
            self.centre = self.constant = loss.constant(system.y, system.weights)
            self.deviation, self.scale = np.ones_like(mean), np.exp(self.centre)
        elif isinstance(loss, HuberLoss):
            self.centre, self.deviation = centre_and_deviation(system.y, system.weights)
            self.constant = self.centre
        elif not loss.regresses:
            self.centre, self.deviation = np.zeros_like(mean), np.ones_like(mean)
            shares = 1 + np.outer([1, -1], mean) + 1 / len(units.row)  # with one row of doubt
            self.constant = np.log(shares[0] / (shares[1] if len(mean) == 1 else 1))

    def targets_and_counts(self, system: System) -> tuple[Array, Array]:
        centre = 0 if isinstance(self.loss, DevianceLoss) else self.centre
        return (system.y - centre) / (self.deviation * self.scale), system.weights / self.weight

    def loss_of(self, system: System, scores: Array) -> float:
        y, counts = self.targets_and_counts(system)
        scores = np.broadcast_to((scores - self.centre) / self.deviation, y.shape)
        return self.loss.error(y, counts, scores)
