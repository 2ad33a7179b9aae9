"""A function of each column and of the few pairs that matter, each as smooth as the evidence says.

A number has three groups of ramps: a straight line, a coarse line and a fine one. A category has a
ramp for each level. A pair has the products of its columns' coarse ramps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels.ramps import Ramps
from rbfit.members import pairs
from rbfit.members.column_member import Job, Trial, Units
from rbfit.model.column_terms import Additive
from rbfit.solvers.evidence import Evidence, Groups
from rbfit.solvers.nystrom import AllRows
from rbfit.solvers.system import System
from rbfit.widths.learned_kernel import EncodedRows

LINE, COARSE, FINE, LEVELS, PAIR = range(5)  # the kinds of group
FIRST_VARIANCES = np.array([1, 0.3, 0.1, 1])  # by kind, as shares of a column's
# By whether the loss regresses.
FIRST_SIGNAL = {True: 0.5, False: 4.0}  # the variance of all columns' sum
COARSE_RAMPS, FINE_RAMPS = 4, 24
TAIL = 0.002  # the share of the rows that lies beyond a number's first knot, and its last
LEAST_GROUP_VARIANCE = 0.02  # so that a rare value is not scaled up without bound
MOST_FEATURES = 1000  # for one output, before pairs
MOST_ROWS = 20_000  # that choose the variances
COPIES_OF_THE_FEATURES = 5
MOST_SCORES_UNTRIED = 20_000  # rows times outputs. Beyond that, a quick fit comes first.
HOPELESS = 2.5  # its loss, over the kernels'
MOST_PASSES = 12
TILE_ROWS = 256


@dataclass(frozen=True)
class AdditiveMember:
    most_pairs: int
    updates: int = 8  # of the variances, and half as many once the pairs have joined

    def validate(
        self, trials: Sequence[Trial], job: Job, rival: float
    ) -> "tuple[AdditiveMember, list[Array]] | None":
        first = trials[0].train
        if np.sum(~first.is_signature) > _most_features(first, job.resources):
            return None
        if first.system.y.size > MOST_SCORES_UNTRIED and self._is_hopeless(trials[0], job, rival):
            return None
        inner = job if len(trials) == 1 else replace(job, resources=job.resources.serial)

        def predict(trial: Trial) -> Array:
            return self._fit(trial.train, None, inner)(trial.held_out.X, inner.resources)

        return self, list(job.resources.map(predict, trials))

    def _is_hopeless(self, trial: Trial, job: Job, rival: float) -> bool:
        quick = AdditiveMember(most_pairs=0, updates=1)._fit(trial.train, None, job)
        units, held_out = Units(trial.train, job.loss), trial.held_out
        loss = units.loss_of(held_out, quick(held_out.X, job.resources))
        return loss > HOPELESS * rival * units.loss_of(held_out, units.constant)

    def fit(self, rows: EncodedRows, everything: AllRows, job: Job) -> Additive:
        return self._fit(rows, everything, job)

    def _fit(self, rows: EncodedRows, everything: AllRows | None, job: Job) -> Additive:
        most = _most_features(rows, job.resources)
        rows = _sample(rows, most, job)
        units, X = Units(rows, job.loss), rows.system.X
        y, counts = units.targets_and_counts(rows.system)
        squares = np.square(rows.units.deviation / (units.deviation * units.scale)).sum(axis=1)
        scatter = float((counts[rows.units.row] * rows.units.share) @ squares)
        evidence = Evidence(job.loss, y, counts, scatter, job.resources)

        ramps, groups, axes = _main_effects(rows, counts, most, FIRST_SIGNAL[job.loss.regresses])
        Z = ramps(X)
        groups = replace(groups, variance=evidence.fit(Z, groups, self.updates))
        if self.most_pairs:
            scaled = [Z[:, 1 + axis] * groups.scale[axis] for axis in axes]
            found = pairs.strongest(scaled, *evidence.derivatives(Z), evidence.dispersion)
            del Z, scaled
            if found := found[: self.most_pairs]:
                ramps, groups = _with_pairs(ramps, groups, axes, found, most // 2)
                evidence.fit(ramps(X), groups, self.updates // 2)
        if everything is not None and everything.count > len(X):
            _finish_in_passes(evidence, ramps, units, everything)

        weights = evidence.weights * units.deviation
        weights[0] += units.centre
        return Additive(ramps, weights, evidence.precisions * evidence.dispersion * units.weight)

    def operations(self, n_rows: float, n_columns: int, n_outputs: int) -> float:
        size = min(min(FINE_RAMPS, n_rows**0.5) * n_columns / 2, MOST_FEATURES / np.cbrt(n_outputs))
        sampled = min(n_rows, MOST_ROWS)
        updates = self.updates * n_outputs * (sampled + size) * size**2
        return float(updates + 200 * MOST_PASSES * n_rows * size)

    def __str__(self) -> str:
        return "a sum over the columns" + " and their pairs" * bool(self.most_pairs)


def refitted(term: Additive, rows: EncodedRows, everything: AllRows, job: Job) -> Additive:
    """With its ramps and penalties held, and a share of 1."""
    rows = _sample(rows, term.size, job)
    units, start = Units(rows, job.loss), term.weights / (term.share * term.scale)
    start[0] -= units.centre
    evidence = Evidence(job.loss, *units.targets_and_counts(rows.system), 0.0, job.resources)
    evidence.solve(
        term.ramps(rows.system.X), term.penalties / units.weight, start / units.deviation
    )
    if everything.count > len(rows.system):
        _finish_in_passes(evidence, term.ramps, units, everything)
    weights = evidence.weights * units.deviation
    weights[0] += units.centre
    return Additive(term.ramps, weights, term.penalties)


def _sample(rows: EncodedRows, n_features: int, job: Job) -> EncodedRows:
    room = job.resources.memory / (8 * COPIES_OF_THE_FEATURES * n_features)
    return job.sample(rows, int(np.clip(room, 200, MOST_ROWS)))


def _most_features(rows: EncodedRows, resources: Resources) -> int:
    """Each class has a Hessian, whose factor costs the cube of this."""
    n_outputs = rows.system.y.shape[1]
    room = np.sqrt(resources.serial.memory / (100 * n_outputs))
    return int(min(MOST_FEATURES / np.cbrt(n_outputs), room))


def _knots(column: Array, counts: Array, n_ramps: int, around_common: bool) -> Array:
    """Spaced by rows, and a little by distinct values. A very common value, such as 0, may get a
    knot on either side, since it often means something else than its neighbours do."""
    values, inverse = np.unique(column, return_inverse=True)
    if len(values) <= n_ramps + 1:
        return values
    share = np.bincount(inverse, counts) / counts.sum()
    levels = np.r_[TAIL, np.arange(1, n_ramps) / n_ramps, 1 - TAIL]
    kept = np.searchsorted(np.cumsum(0.75 * share + 0.25 / len(values)), levels - 1e-10)
    common = np.flatnonzero(share > 2 / n_ramps + 1e-10) if around_common else kept[:0]
    kept = np.r_[kept, common - 1, common, common + 1]
    return values[np.unique(np.clip(kept, 0, len(values) - 1))]


def _layout(rows: EncodedRows, counts: Array, most: int) -> Iterator[tuple[int, Array, Array]]:
    """Each group's kind, and its ramps' columns and ends."""
    X = rows.system.X
    usable = (X.min(axis=0) < X.max(axis=0)) & ~rows.is_signature
    numbers, levels = np.flatnonzero(usable & rows.is_number), usable & ~rows.is_number
    for owner in np.unique(rows.owners[levels]):
        columns = np.flatnonzero(levels & (rows.owners == owner))
        yield LEVELS, columns, np.outer([0.0, 1.0], np.ones(len(columns)))
    each = (most - levels.sum()) // max(len(numbers), 1) - 1
    n_fine = int(min(each - COARSE_RAMPS, FINE_RAMPS, np.sqrt(counts.sum())))
    for column in numbers:
        coarse = _knots(X[:, column], counts, COARSE_RAMPS, around_common=False)
        lines = {LINE: coarse[[0, -1]]}
        if len(coarse) > 2 and each >= COARSE_RAMPS:
            lines[COARSE] = coarse
        fine = _knots(X[:, column], counts, n_fine, True) if n_fine > COARSE_RAMPS else coarse
        if len(fine) > len(coarse):
            lines[FINE] = fine
        for kind, knots in lines.items():
            yield kind, np.full(len(knots) - 1, column), np.array([knots[:-1], knots[1:]])


def _main_effects(
    rows: EncodedRows, counts: Array, most: int, signal: float
) -> tuple[Ramps, Groups, list[Array]]:
    """The ramps, their groups, and for each number or category the ramps that may enter a pair."""
    nothing = LEVELS, np.zeros(1, np.intp), np.array([[0.0], [1.0]])  # where no column varies
    kinds, columns, ends = zip(*(list(_layout(rows, counts, most)) or [nothing]), strict=True)
    kind, group = np.array(kinds), np.repeat(np.arange(len(kinds)), list(map(len, columns)))
    ramps = Ramps(np.concatenate(columns), np.hstack(ends), 0.0 * group, np.zeros((2, 0), np.intp))
    heights = ramps(rows.system.X)[:, 1:]
    means = counts @ heights / counts.sum()
    variances = counts @ np.square(heights - means) / counts.sum()
    totals = np.maximum(np.bincount(group, variances), LEAST_GROUP_VARIANCE)
    scale = np.where(kind == LEVELS, 1, totals**-0.5)[group]

    axes = []
    for number in np.flatnonzero((kind != FINE) & (np.r_[kind[1:], LINE] != COARSE)):
        own = np.flatnonzero(group == number)
        axes.append(own[np.argsort(-variances[own].round(9), kind="stable")[: pairs.MOST_RAMPS]])
    groups = Groups(group, scale, kind, signal / len(axes) * FIRST_VARIANCES[kind])
    return replace(ramps, means=means), groups, axes


def _with_pairs(
    ramps: Ramps, groups: Groups, axes: Sequence[Array], found: Sequence[pairs.Pair], most: int
) -> tuple[Ramps, Groups]:
    for pair in found:
        products = np.reshape(np.meshgrid(axes[pair.first], axes[pair.second]), (2, -1))
        ramps = replace(ramps, pairs=np.c_[ramps.pairs, products])
        groups = Groups(
            np.r_[groups.group, np.full(products.shape[1], len(groups.kind))],
            np.r_[groups.scale, groups.scale[products].prod(axis=0)],
            np.r_[groups.kind, PAIR],
            np.r_[groups.variance, pair.variance],
        )
        if ramps.pairs.shape[1] > most:
            break
    return ramps, groups


def _finish_in_passes(evidence: Evidence, ramps: Ramps, units: Units, rows: AllRows) -> None:
    """The sample chose the variances, and its Hessian stands in for that of all the rows."""

    def on_tile(weights: Array, tile: System) -> Array:
        Z, function = ramps(tile.X), evidence.function(*units.targets_and_counts(tile))
        scores = Z @ weights
        return np.r_[function.value(scores), (Z.T @ function.slopes(scores)).ravel()]

    def on_piece(weights: Array, piece: System, resources: Resources) -> Array:
        tiles = list(map(piece.take, row_slices(len(piece), TILE_ROWS)))
        return sum(resources.map(partial(on_tile, weights), tiles), np.zeros(1 + weights.size))

    def loss(weights: Array) -> tuple[float, Array]:
        total = rows.pieces.fold(partial(on_piece, weights), add, evidence.resources)
        return total[0], total[1:].reshape(weights.shape)

    evidence.descend(loss, evidence.inverse_roots(rows.count / len(evidence.y)), MOST_PASSES)
