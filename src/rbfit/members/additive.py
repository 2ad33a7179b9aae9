"""A function of each column and of the few pairs that matter, each as smooth as the evidence says.

A number has three groups of piecewise-linear splines: a straight line, a coarse spline and a fine
one. A category has a feature for each level. A pair has the products of its columns' coarse
features. Each group has a prior variance, so a useless column fades and a straight one stays so.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels.splines import Splines
from rbfit.losses.loss import Loss
from rbfit.members import pairs
from rbfit.members.member import Candidate, Member, Solved
from rbfit.members.units import Units
from rbfit.model.terms import Additive
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Progress, Say
from rbfit.solvers.evidence import Evidence, Groups
from rbfit.solvers.monotone import projected
from rbfit.solvers.nystrom import AllRows
from rbfit.solvers.system import System
from rbfit.widths.priors import EncodedRows

LINE, COARSE, FINE, LEVELS, PAIR = range(5)  # the kinds of group
FIRST_VARIANCES = np.array([1, 0.3, 0.1, 1])  # by kind, as shares of a column's prior variance
# By whether the loss regresses.
FIRST_SIGNAL = {True: 0.5, False: 4.0}  # the initial prior variance of the sum over all columns
COARSE_PIECES, FINE_PIECES = 4, 24  # pairs multiply the coarse ones, so those are few
TAIL = 0.002  # the share of the rows that lies beyond a number's first knot, and its last
MIN_GROUP_VARIANCE = 0.02  # so that a rare value is not scaled up without bound
MAX_FEATURES = 1000  # for one output, before pairs
MAX_ROWS = 20_000  # in the sample on which the prior variances are chosen
COPIES_OF_THE_FEATURES = 5  # that the sample's size leaves memory for
MAX_SCORES_UNTRIED = 20_000  # rows times outputs. Beyond that, a quick fit comes first.
HOPELESS = 2.5  # give up if the quick fit's loss exceeds the best kernel's by this factor
MAX_PASSES = 12  # over all rows, when the variances came from a sample
TILE_ROWS = 256  # so that a tile's features stay in cache


@dataclass(frozen=True)
class AdditiveMember(Member):
    max_pairs: int = 12
    updates: int = 8  # of the variances, and half as many once the pairs have joined
    start: Additive | None = None  # a large fold's term, whose knots and penalties the fit reuses

    min_rows = 30  # with 24, it takes a quarter of the fit's time, and gains under 0.5%

    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate | None:
        plan, first = folds.plan, folds.each[0].problem.encoded
        if np.sum(first.is_input) > _max_features(first, plan.resources):
            return None
        at_once = max(2, plan.resources.folds_at_once)
        run = partial(plan.stream.executor.map, resources=plan.resources, at_once=at_once)
        if first.system.y.size > MAX_SCORES_UNTRIED:
            units, held_out = Units(first, folds.whole.loss), folds.each[0].held_out
            ((_, quick),) = run(AdditiveMember(max_pairs=0, updates=1)._predict, folds.each[:1])
            limit = HOPELESS * rival * units.loss_of(held_out, units.constant)
            if units.loss_of(held_out, quick) > limit:
                return None
        terms, scores = zip(*run(self._predict, folds.each), strict=True)
        start = None if folds.reused is None else terms[folds.reused]
        return Candidate(replace(self, start=start), folds.out_of_fold(scores))

    def _predict(self, fold: Fold, resources: Resources) -> tuple[Additive, Array]:
        term = self.of_problem(fold.problem, fold.problem.loss, resources)
        return term, term(fold.held_out.X, resources)

    def of_problem(self, problem: Problem, loss: Loss, resources: Resources) -> Additive:
        """The term fitted to a sample of the problem's rows. It is cached for other members."""
        if (key := (self, loss.name)) not in problem.additive:
            problem.additive[key] = self._learn(problem, loss, None, resources)
        return problem.additive[key]

    @classmethod
    def fit(cls, chosen: "AdditiveMember | Additive", problem: Problem, weight: float) -> Solved:
        """Given an earlier term, keep its knots and penalties and solve only for the weights."""
        if isinstance(chosen, Additive):
            term = _solved_again(chosen.times(1 / weight), problem)
        elif chosen.start is not None:
            term = _solved_again(chosen.start, problem)
        else:
            term = chosen._learn(problem, problem.loss, problem.all_rows, problem.plan.resources)
        return Solved([term := term.times(weight)], term)

    @classmethod
    def validate_held(cls, hyperparameters: Additive, folds: Folds) -> Candidate | None:
        """Knots and penalties come from the rows, as weights do, so they are learned again."""
        return cls().tune(folds, np.inf, Progress())

    def _learn(
        self, problem: Problem, loss: Loss, all_rows: AllRows | None, resources: Resources
    ) -> Additive:
        evidence, splines, units, _ = self.unconstrained(problem, loss, resources)
        weights = _final_weights(evidence, splines, units, all_rows, problem.encoded.signs)
        return Additive(splines, weights, evidence.precisions * evidence.dispersion * units.weight)

    def unconstrained(
        self, problem: Problem, loss: Loss, resources: Resources
    ) -> tuple[Evidence, Splines, Units, Array]:
        """The fit to a sample without monotone constraints, and last that sample's features."""
        limit = _max_features(problem.encoded, problem.plan.resources)
        rows = _sample(problem, limit, resources)
        units, X = Units(rows, loss), rows.system.X
        y, counts = units.targets_and_counts(rows.system)
        squares = np.square(rows.units.deviation / units.target_unit).sum(axis=1)
        scatter = float((counts[rows.units.row] * rows.units.share) @ squares)
        evidence = Evidence(loss, y, counts, scatter, resources, rows.system.offset)

        splines, groups, axes = main_effects(rows, counts, limit, FIRST_SIGNAL[loss.regresses])
        Z = splines(X)
        groups = replace(groups, variance=evidence.fit(Z, groups, self.updates))
        if self.max_pairs:
            scaled = [Z[:, 1 + axis] * groups.scale[axis] for axis in axes]
            best = pairs.strongest(scaled, *evidence.derivatives(Z), evidence.dispersion)
            del scaled
            if best := best[: self.max_pairs]:
                splines, groups = _with_pairs(splines, groups, axes, best, limit // 2)
                del Z
                evidence.fit(Z := splines(X), groups, self.updates // 2)
        return evidence, splines, units, Z

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        n_rows, n_columns, n_outputs = shape
        size = min(min(FINE_PIECES, n_rows**0.5) * n_columns / 2, MAX_FEATURES / np.cbrt(n_outputs))
        updates = self.updates * n_outputs * (min(n_rows, MAX_ROWS) + size) * size**2
        passes = 200 * MAX_PASSES * n_rows * plan.stream.growth * size
        return n_folds * updates, (updates + passes) / 2  # it often gets no share

    def __str__(self) -> str:
        return "a sum over the columns" + " and their pairs" * bool(self.max_pairs)


def _solved_again(term: Additive, problem: Problem) -> Additive:
    resources, loss = problem.plan.resources, problem.loss
    rows = _sample(problem, term.splines.size, resources)
    units, start = Units(rows, loss), term.weights.copy()
    start[0] -= units.centre
    y, counts = units.targets_and_counts(rows.system)
    evidence = Evidence(loss, y, counts, 0.0, resources, rows.system.offset)
    Z = term.splines(rows.system.X)
    evidence.solve(Z, term.penalties / units.weight, start / units.deviation)
    weights = _final_weights(evidence, term.splines, units, problem.all_rows, rows.signs)
    return replace(term, weights=weights)


def _sample(problem: Problem, n_features: int, resources: Resources) -> EncodedRows:
    room = resources.memory / (8 * COPIES_OF_THE_FEATURES * n_features)
    size = int(np.clip(room, 200, MAX_ROWS))
    return problem.encoded.sample(size, np.random.default_rng(problem.plan.seed))


def _max_features(rows: EncodedRows, resources: Resources) -> int:
    """The most features to use. Each output has a Hessian, whose factorization is cubic in them."""
    n_outputs = rows.system.y.shape[1]
    room = np.sqrt(resources.memory / (200 * n_outputs))
    return int(min(MAX_FEATURES / np.cbrt(n_outputs), room))


def _knots(column: Array, counts: Array, n_pieces: int, around_common: bool) -> Array:
    """Knots at quantiles of the rows, and a little of the distinct values. A very common value,
    such as 0, may get a knot on either side, since it often has a meaning apart from its
    neighbours."""
    values, inverse = np.unique(column, return_inverse=True)
    if len(values) <= n_pieces + 1:
        return values
    share = np.bincount(inverse, counts) / counts.sum()
    levels = np.r_[TAIL, np.arange(1, n_pieces) / n_pieces, 1 - TAIL]
    kept = np.searchsorted(np.cumsum(0.75 * share + 0.25 / len(values)), levels - 1e-10)
    common = np.flatnonzero(share > 2 / n_pieces + 1e-10) if around_common else kept[:0]
    kept = np.r_[kept, common - 1, common, common + 1]
    return values[np.unique(np.clip(kept, 0, len(values) - 1))]


def _layout(rows: EncodedRows, counts: Array, most: int) -> Iterator[tuple[int, Array, Array]]:
    """Each group's kind, and its features' columns and knots."""
    X = rows.system.X
    usable = (X.min(axis=0) < X.max(axis=0)) & rows.is_input
    numbers, levels = np.flatnonzero(usable & rows.is_number), usable & ~rows.is_number
    for owner in np.unique(rows.owners[levels]):
        columns = np.flatnonzero(levels & (rows.owners == owner))
        yield LEVELS, columns, np.outer([0.0, 1.0], np.ones(len(columns)))
    per_column = (most - levels.sum()) // max(len(numbers), 1) - 1
    n_fine = int(min(per_column - COARSE_PIECES, FINE_PIECES, np.sqrt(counts.sum())))
    for column in numbers:
        coarse = _knots(X[:, column], counts, COARSE_PIECES, around_common=False)
        lines = {LINE: coarse[[0, -1]]}
        if len(coarse) > 2 and per_column >= COARSE_PIECES:
            lines[COARSE] = coarse
        fine = _knots(X[:, column], counts, n_fine, True) if n_fine > COARSE_PIECES else coarse
        if len(fine) > len(coarse):
            lines[FINE] = fine
        for kind, knots in lines.items():
            yield kind, np.full(len(knots) - 1, column), np.array([knots[:-1], knots[1:]])


def main_effects(
    rows: EncodedRows, counts: Array, most: int, signal: float
) -> tuple[Splines, Groups, list[Array]]:
    """The basis, its groups, and for each number or category the features that may enter a pair."""
    fallback = LEVELS, np.zeros(1, np.intp), np.array([[0.0], [1.0]])  # where no column varies
    kinds, columns, ends = zip(*(list(_layout(rows, counts, most)) or [fallback]), strict=True)
    kind, group = np.array(kinds), np.repeat(np.arange(len(kinds)), list(map(len, columns)))
    splines = Splines(
        np.concatenate(columns), np.hstack(ends), 0.0 * group, np.zeros((2, 0), np.intp)
    )
    heights = splines(rows.system.X)[:, 1:]
    means = counts @ heights / counts.sum()
    variances = counts @ np.square(heights - means) / counts.sum()
    totals = np.maximum(np.bincount(group, variances), MIN_GROUP_VARIANCE)
    scale = np.where(kind == LEVELS, 1, totals**-0.5)[group]

    axes = []
    for number in np.flatnonzero((kind != FINE) & (np.r_[kind[1:], LINE] != COARSE)):
        part = np.flatnonzero(group == number)
        axes.append(part[np.argsort(-variances[part].round(9), kind="stable")[: pairs.MAX_PIECES]])
    groups = Groups(group, scale, kind, signal / len(axes) * FIRST_VARIANCES[kind])
    return replace(splines, means=means), groups, axes


def _with_pairs(
    splines: Splines, groups: Groups, axes: Sequence[Array], best: Sequence[pairs.Pair], most: int
) -> tuple[Splines, Groups]:
    for pair in best:
        products = np.reshape(np.meshgrid(axes[pair.first], axes[pair.second]), (2, -1))
        splines = replace(splines, pairs=np.c_[splines.pairs, products])
        groups = Groups(
            np.r_[groups.group, np.full(products.shape[1], len(groups.kind))],
            np.r_[groups.scale, groups.scale[products].prod(axis=0)],
            np.r_[groups.kind, PAIR],
            np.r_[groups.variance, pair.variance],
        )
        if splines.pairs.shape[1] > most:
            break
    return splines, groups


def _final_weights(
    evidence: Evidence, splines: Splines, units: Units, rows: AllRows | None, signs: Array
) -> Array:
    """The final weights: refined on all rows with the sample's Hessian, and made monotone."""

    def on_tile(weights: Array, tile: System) -> Array:
        Z = splines(tile.X)
        function = evidence.function(*units.targets_and_counts(tile), tile.offset)
        scores = Z @ weights
        return np.r_[function.value(scores), (Z.T @ function.gradient(scores)).ravel()]

    def on_piece(weights: Array, piece: System, resources: Resources) -> Array:
        tiles = list(map(piece.take, row_slices(len(piece), TILE_ROWS)))
        return sum(resources.map(partial(on_tile, weights), tiles), np.zeros(1 + weights.size))

    def loss(weights: Array) -> tuple[float, Array]:
        assert rows is not None
        total = rows.pieces.fold(partial(on_piece, weights), add, evidence.resources)
        return total[0], total[1:].reshape(weights.shape)

    growth = 1 if rows is None else max(1, rows.count / len(evidence.y))
    if growth > 1:
        evidence.descend(loss, evidence.inverse_roots(growth), MAX_PASSES)
    weights = evidence.weights
    if signs.any():
        outputs = zip(weights.T, evidence.inverse_roots(growth), strict=True)
        weights = np.column_stack([projected(splines, signs, w, root) for w, root in outputs])
    weights = weights * units.deviation
    weights[0] += units.centre
    return weights
