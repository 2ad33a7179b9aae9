"""The scale on which the additive model and the trees are fitted."""

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import Loss
from rbfit.solvers.system import System
from rbfit.tables.statistics import mean_and_deviation
from rbfit.widths.priors import EncodedRows


class Units:
    """A rescaling in which a weight counts observations, and the noise is of the order of 1."""

    def __init__(self, rows: EncodedRows, loss: Loss) -> None:
        system, units = rows.system, rows.units
        self.loss, self.weight = loss, float(system.weights.sum() / len(units.row))
        observed = system.y[units.row] + units.deviation
        mean, deviation = mean_and_deviation(observed, system.weights[units.row] * units.share)
        moments = mean, np.where(deviation > 0, deviation, 1)
        self.centre, self.deviation = loss.score_units(system.y, system.weights, moments)
        self.target_centre, self.target_unit = loss.target_units(self.centre, self.deviation)
        self.constant = self.centre  # the best constant scores, in the unscaled units
        if not loss.regresses:
            shares = 1 + np.outer([1, -1], mean) + 1 / len(units.row)  # smoothed by a pseudo-count
            self.constant = np.log(shares[0] / (shares[1] if len(mean) == 1 else 1))
            if system.offset is not None:
                self.constant -= np.average(system.offset[:, 0], weights=system.weights)

    def targets_and_counts(self, system: System) -> tuple[Array, Array]:
        return (system.y - self.target_centre) / self.target_unit, system.weights / self.weight

    def loss_of(self, system: System, scores: Array) -> float:
        y, counts = self.targets_and_counts(system)
        scores = np.broadcast_to((scores - self.centre) / self.deviation, y.shape)
        return self.loss.beside(system.offset).error(y, counts, scores)
