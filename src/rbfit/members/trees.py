"""Trees, boosted by Newton's steps: extremely randomized (Geurts, Ernst and Wehenkel, 2006), or
with greedy splits, which need far fewer trees and find a narrow range of values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.losses.loss import derivatives
from rbfit.members.member import Candidate, Member, Solved
from rbfit.members.units import Units
from rbfit.model.terms.trees import Trees, find_leaves
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Say
from rbfit.widths.geometry import snapped

MAX_THRESHOLDS = 254  # of a column, so that a bin's number fits in a byte
THRESHOLD_PLACE = 0.5003  # between two values. New rows often lie exactly halfway.
ROW_SHARE, MAX_TREE_ROWS = 0.7, 10_000  # that one tree's splits are chosen on
MAX_GREEDY_CELLS = 130_000  # those rows, times the columns that a greedy split tries
COLUMN_SHARE, TRIED_COLUMNS = 0.5, (2, 32)  # for each split
MIN_LEAF_ROWS = {False: 3, True: 10}  # by whether the splits are greedy
PENALTY = {True: 6.0, False: 1.0}  # added to a leaf's Hessian, by whether the loss regresses
MAX_ROWS = 100_000  # since every tree visits each of them
MAX_COLUMNS = 500  # beyond which a split tries too few of them, and the trees are slow
BYTES_PER_CELL = 30  # for the copies of the sample, and its bins
ROUND, PATIENCE = 10, (1.3, 30)  # in trees. It stops at 1.3 times the best count, plus 30.
MIN_TREES_TO_GIVE_UP = 50  # before that, the pace of the gains tells little
HOPELESS = {True: 1.25, False: 1.4}  # over the best kernel's loss, by whether it regresses

Tree = tuple[Array, Array, Array]  # its columns, thresholds and values


@dataclass(frozen=True)
class TreesMember(Member):
    depth: int = 6
    rate: float = 0.1
    n_trees: int = 600  # the most, until validation has chosen
    is_greedy: bool = False

    min_rows = 150  # with 80, they take a quarter of the fit's time, and gain under 0.5%

    @property
    def smoothness(self) -> int:
        return 0

    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate | None:
        if not 0 < folds.each[0].problem.encoder.is_input.sum() <= MAX_COLUMNS:
            return None
        work, plan = partial(self._stopped_early, rival), folds.plan
        (best,) = plan.stream.executor.map(work, [folds.each], plan.resources)
        return best and Candidate(replace(self, n_trees=best[0]), folds.out_of_fold(best[1]))

    def _stopped_early(
        self, rival: float, folds: Sequence[Fold], resources: Resources
    ) -> tuple[int, list[Array]] | None:
        """The count of trees with the least loss over all folds, and each fold's scores there."""
        runs = [(_Grower(self, fold.problem, resources), fold.held_out) for fold in folds]

        def grow(number: int) -> tuple[Array, float]:
            run, held_out = runs[number]
            updated = scores[number] + run.grow(ROUND).scores(held_out.X, compiles=True)
            return updated, run.units.loss_of(held_out, updated)

        constant = sum(run.units.loss_of(held_out, run.units.constant) for run, held_out in runs)
        scores = [np.tile(run.units.constant, (len(held_out), 1)) for run, held_out in runs]
        # Small trees spend their time in Python, where threads only wait for each other.
        threads = resources if len(folds[0].problem.system) > 2000 else resources.serial
        losses, best = list[float](), scores
        hopeless = HOPELESS[folds[0].problem.loss.regresses] * rival
        while (count := ROUND * len(losses)) < self.n_trees:
            grown = list(threads.map(grow, range(len(runs))))
            scores = [fold_scores for fold_scores, _ in grown]
            losses.append(sum(loss for _, loss in grown) / (constant or 1))
            best = scores if losses[-1] <= min(losses) else best
            if count > PATIENCE[0] * ROUND * np.argmin(losses) + PATIENCE[1]:
                break
            # Give up if twice the recent improvement would still leave it far behind the rival.
            projected_loss = min(losses) - 2 * (losses[len(losses) // 2] - min(losses))
            if count >= MIN_TREES_TO_GIVE_UP and projected_loss > hopeless:
                return None
        return ROUND * (1 + int(np.argmin(losses))), best

    @classmethod
    def fit(cls, chosen: "TreesMember | Trees", problem: Problem, weight: float) -> Solved:
        """Given earlier trees, keep their splits and fit only the values of the leaves."""
        if isinstance(chosen, Trees):
            run = _Boosting(chosen.rate, problem, problem.plan.resources)
            splits = zip(chosen.columns, chosen.thresholds, strict=True)
            trees = run.trees([run.add(*tree, *run.derivatives()) for tree in splits])
        else:
            run = grower = _Grower(chosen, problem, problem.plan.resources)
            trees = grower.grow(chosen.n_trees)
        trees.values[0] += run.units.constant
        return Solved([trees := replace(trees, values=weight * trees.values)], trees)

    @classmethod
    def validate_held(cls, hyperparameters: Trees, folds: Folds) -> Candidate:
        """Grow the same number of new trees, since the old splits have seen the held-out rows."""
        old, resources = hyperparameters, folds.plan.resources
        member = cls(old.depth, old.rate, len(old.values), old.is_greedy)

        def scores(fold: Fold) -> Array:
            grower = _Grower(member, fold.problem, resources)
            return grower.units.constant + grower.grow(member.n_trees).scores(fold.held_out.X, True)

        return Candidate(member, folds.out_of_fold(list(map(scores, folds.each))))

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        n_rows, n_columns, n_outputs = shape
        splits = min(n_rows, MAX_TREE_ROWS) * self.depth * min(n_columns, 2 * TRIED_COLUMNS[1])
        one = self.n_trees / 3 * (6e6 + 100 * splits + 3000 * min(n_rows, MAX_ROWS) * n_outputs)
        return n_folds * one, one / 2  # they often get no share

    def __str__(self) -> str:
        return "greedy " * self.is_greedy + "boosted trees"


QUICK_TREES = TreesMember(rate=0.2, n_trees=150, is_greedy=True)
FURTHER_TREES = TreesMember(4, 0.05, 1000, is_greedy=True)


class _Boosting:
    """The scores of the training rows, as trees with given splits are added."""

    def __init__(self, rate: float, problem: Problem, resources: Resources) -> None:
        self.rate, self.loss, self.resources = rate, problem.loss, resources
        self.rng = np.random.default_rng(problem.plan.seed)
        room = resources.serial.memory / (BYTES_PER_CELL * problem.system.X.shape[1])
        rows = problem.encoded.sample(int(np.clip(room, 200, MAX_ROWS)), self.rng)
        self.units, self.X = Units(rows, self.loss), np.ascontiguousarray(rows.system.X)
        self.loss, self.signs = self.loss.beside(rows.system.offset), rows.signs.astype(float)
        y, self.counts = self.units.targets_and_counts(rows.system)
        self.y = np.asfortranarray(y)
        self.scores = np.empty_like(self.y)  # in Fortran order, a softmax runs along the rows
        self.scores[:] = (self.units.constant - self.units.centre) / self.units.deviation

    def derivatives(self) -> tuple[Array, Array]:
        self.resources.check_clock()
        loss = self.loss.settled(self.y, self.counts, self.scores)
        return derivatives(loss.on(self.y, self.counts), self.scores)

    def add(self, columns: Array, thresholds: Array, gradient: Array, hessian: Array) -> Tree:
        """Add a tree with these splits to the scores. Each leaf's value is one Newton step."""
        leaf = find_leaves(self.X, columns[None], thresholds[None], compiles=True)[0]
        gradient, hessian = (
            np.column_stack([np.bincount(leaf, output, len(columns) + 1) for output in rows.T])
            for rows in (gradient, hessian)
        )
        hessian = hessian + PENALTY[self.loss.regresses]
        values = self.rate * self.loss.limited(-gradient / hessian)
        if self.signs.any():
            values = self._monotone(columns, thresholds, values, hessian)
        self.scores += values.T.take(leaf, axis=1).T
        return columns, thresholds, values

    def _monotone(self, columns: Array, thresholds: Array, values: Array, hessian: Array) -> Array:
        from rbfit.compute import tree_loops  # Numba is slow to import

        pairs, pooled = np.empty((len(values) ** 2 // 2, 2), np.intp), values.T.copy()
        count = tree_loops.ordered_leaves(columns, thresholds, self.signs, pairs)
        for out, weights in zip(pooled, np.broadcast_to(hessian, values.shape).T, strict=True):
            tree_loops.pool_violators(pairs[:count], out, weights.copy(), np.arange(len(out)))
        return pooled.T

    def trees(self, added: Sequence[Tree]) -> Trees:
        columns, thresholds, values = map(np.array, zip(*added, strict=True))
        alpha = PENALTY[True] / 2 * self.units.weight  # for a fit by squares
        return Trees(columns, thresholds, values * self.units.deviation, self.rate, alpha)


class _Grower(_Boosting):
    """Boosting that also chooses each tree's splits."""

    def __init__(self, member: TreesMember, problem: Problem, resources: Resources) -> None:
        super().__init__(member.rate, problem, resources)
        self.member, y = member, self.y
        columns = np.flatnonzero(problem.encoder.is_input)
        thresholds = [_thresholds(self.X[:, column]) for column in columns]
        bins = np.empty((len(y), len(columns)), np.uint8, order="F")
        for out, column, edges in zip(bins.T, columns, thresholds, strict=True):
            out[:] = np.searchsorted(edges, self.X[:, column])
        # Trees draw columns at random, so the columns get an order that is not the user's.
        order = np.argsort(
            self.rng.integers(2**20, size=len(y)).astype(float) @ bins, kind="stable"
        )
        self.bins, self.columns = np.ascontiguousarray(bins.T[order]), columns[order]
        # A split is judged on the gradients, which fall where the values rise.
        self.slopes = -self.signs[self.columns] if self.signs.any() and y.shape[1] == 1 else None
        self.thresholds = np.full((len(columns), MAX_THRESHOLDS + 1), np.inf)
        for out, number in zip(self.thresholds, order, strict=True):
            out[: len(thresholds[number])] = thresholds[number]

    def grow(self, count: int) -> Trees:
        """Grow `count` more trees, and return only those."""
        added = []
        for _ in range(count):
            gradient, hessian = self.derivatives()
            column, last_bin = self._splits(gradient)
            splits = self.columns[column].astype(np.int32), self.thresholds[column, last_bin]
            added.append(self.add(*splits, gradient, hessian))
        return replace(self.trees(added), is_greedy=self.member.is_greedy)

    def _splits(self, gradient: Array) -> tuple[Array, Array]:
        """For each node of a new tree: its column in `bins`, and the last bin that goes left."""
        from rbfit.compute.tree_loops import choose_splits  # Numba is slow to import

        (n_columns, n), member = self.bins.shape, self.member
        tried = min(
            n_columns, max(TRIED_COLUMNS[0], min(int(COLUMN_SHARE * n_columns), TRIED_COLUMNS[1]))
        )
        most = MAX_GREEDY_CELLS / tried if member.is_greedy else MAX_TREE_ROWS
        rows = np.flatnonzero(self.rng.random(n) < min(ROW_SHARE, most / n))
        # With few digits, sums are exact, so rounding cannot choose among equal splits.
        sums = np.empty((1 + gradient.shape[1], len(rows)))
        sums[0], sums[1:] = self.counts.take(rows), gradient.T.take(rows, axis=1)
        sums = snapped(sums / 2**8) * 2**8
        nodes = np.zeros((2**member.depth - 1, 4), np.intp)
        nodes[0, 3], draws = len(rows), self.rng.random((len(nodes), tried, 2))
        work = np.arange(n_columns), np.empty(len(rows), np.int32), np.empty(len(sums))
        histogram = np.empty((len(sums), MAX_THRESHOLDS + 2)) if member.is_greedy else None
        fewest = MIN_LEAF_ROWS[member.is_greedy] - 0.3
        inputs = self.bins, rows.astype(np.uint32), sums, fewest, draws
        choose_splits(*inputs, *work, histogram, self.slopes, nodes)
        return nodes[:, 0], nodes[:, 1]


def _thresholds(column: Array) -> Array:
    """Candidate splits between neighbouring values, spaced by rows and by distinct values alike."""
    values, counts = np.unique(column, return_counts=True)
    below = np.arange(len(values) - 1)
    if len(below) > MAX_THRESHOLDS:
        spacing = np.cumsum(counts / counts.sum() + 1 / len(values))[:-2] / 2
        below = np.unique(np.searchsorted(spacing, np.arange(MAX_THRESHOLDS) / MAX_THRESHOLDS))
    return (1 - THRESHOLD_PLACE) * values[below] + THRESHOLD_PLACE * values[below + 1]
