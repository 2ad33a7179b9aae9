"""Boxes with learned edges: extremely randomized trees (Geurts, Ernst and Wehenkel, 2006),
boosted by Newton's steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.losses.loss import Loss, derivatives
from rbfit.members.column_member import Job, Trial, Units
from rbfit.model.column_terms import Boxes, find_boxes
from rbfit.solvers.nystrom import AllRows
from rbfit.tables.statistics import with_witnesses
from rbfit.widths.geometry import snapped
from rbfit.widths.learned_kernel import EncodedRows

MOST_EDGES = 254  # of a column
EDGE_PLACE = 0.5003  # between two values. New rows often lie exactly halfway.
ROW_SHARE, MOST_TREE_ROWS = 0.7, 10_000  # that one tree's cuts are chosen on
COLUMN_SHARE, TRIED_COLUMNS = 0.5, (2, 32)  # for each cut
MANY_REPLICATES = 4  # for each row, and none may be left out: it will recur
FEWEST_BOX_ROWS = 3
PENALTY = {True: 6.0, False: 1.0}  # beside a box's curvature, by whether the loss regresses
MOST_ROWS = 100_000
MOST_COLUMNS = 500  # beyond which a cut tries too few of them, and the trees are slow
BYTES_PER_CELL = 30
ROUND, PATIENCE = 10, (1.3, 30)  # in trees. It stops at 1.3 times the best count, plus 30.
FEWEST_TREES_TO_GIVE_UP = 50
HOPELESS = {True: 1.25, False: 1.4}  # the loss over the kernels', by the same
TREES_FOR_ALL_ROWS = 1.2  # over the count that validated best


@dataclass(frozen=True)
class BoxesMember:
    depth: int
    rate: float
    n_trees: int  # the most, until validation has chosen

    def validate(
        self, trials: Sequence[Trial], job: Job, rival: float
    ) -> "tuple[BoxesMember, list[Array]] | None":
        if trials[0].train.system.X.shape[1] > MOST_COLUMNS:
            return None
        runs = [(_Boosting(self, trial.train, job), trial.held_out) for trial in trials]

        def grow(number: int) -> tuple[Array, float]:
            run, held_out = runs[number]
            own = scores[number] + run.grow(ROUND).scores(held_out.X, compiles=True)
            return own, run.units.loss_of(held_out, own)

        constant = sum(run.units.loss_of(held_out, run.units.constant) for run, held_out in runs)
        scores = [np.tile(run.units.constant, (len(held_out), 1)) for run, held_out in runs]
        # Small trees spend their time in Python, where threads only wait for each other.
        resources = job.resources if len(trials[0].train.system) > 2000 else job.resources.serial
        losses, best = list[float](), scores
        while (count := ROUND * len(losses)) < self.n_trees:
            grown = list(resources.map(grow, range(len(runs))))
            scores = [own for own, _ in grown]
            losses.append(sum(loss for _, loss in grown) / (constant or 1))
            best = scores if losses[-1] <= min(losses) else best
            if count > PATIENCE[0] * ROUND * np.argmin(losses) + PATIENCE[1]:
                break
            # Even at twice the gain of its latter half, it would stay far behind.
            hope = min(losses) - 2 * (losses[len(losses) // 2] - min(losses))
            if count >= FEWEST_TREES_TO_GIVE_UP and hope > HOPELESS[job.loss.regresses] * rival:
                return None
        return replace(self, n_trees=ROUND * (1 + int(np.argmin(losses)))), best

    def fit(self, rows: EncodedRows, everything: AllRows, job: Job) -> Boxes:
        run = _Boosting(self, rows, job)
        boxes = run.grow(ceil(TREES_FOR_ALL_ROWS * self.n_trees))
        boxes.values[0] += run.units.constant
        return boxes

    def operations(self, n_rows: float, n_columns: int, n_outputs: int) -> float:
        cuts = min(n_rows, MOST_TREE_ROWS) * self.depth * min(n_columns, 2 * TRIED_COLUMNS[1])
        return self.n_trees / 3 * (6e6 + 100 * cuts + 3000 * min(n_rows, MOST_ROWS) * n_outputs)

    def __str__(self) -> str:
        return "boxes with learned edges"


class _Boosting:
    def __init__(self, member: BoxesMember, rows: EncodedRows, job: Job) -> None:
        self.member, self.job, self.rng = member, job, np.random.default_rng(job.seed)
        X = rows.system.X
        room = job.resources.serial.memory / (BYTES_PER_CELL * X.shape[1])
        if len(X) > (size := int(np.clip(room, 200, MOST_ROWS))):
            rows = rows.take(with_witnesses(X, self.rng.permutation(len(X)), size))
        self.units, self.X = Units(rows, job.loss), np.ascontiguousarray(rows.system.X)
        y, counts = self.units.targets_and_counts(rows.system)
        self.y, self.counts = np.asfortranarray(y), counts
        self.scores = np.empty_like(self.y)  # in Fortran order, a softmax runs along the rows
        self.scores[:] = (self.units.constant - self.units.centre) / self.units.deviation

        columns = np.flatnonzero(~rows.is_signature)
        edges = [_edges(self.X[:, column]) for column in columns]
        bins = np.empty((len(y), len(columns)), np.uint8, order="F")
        for out, column, own in zip(bins.T, columns, edges, strict=True):
            out[:] = np.searchsorted(own, self.X[:, column])
        # Trees draw columns at random, so the columns get an order that is not the user's.
        order = np.argsort(
            self.rng.integers(2**20, size=len(y)).astype(float) @ bins, kind="stable"
        )
        self.bins, self.columns = np.ascontiguousarray(bins.T[order]), columns[order]
        self.edges = np.full((len(columns), MOST_EDGES + 1), np.inf)
        for out, number in zip(self.edges, order, strict=True):
            out[: len(edges[number])] = edges[number]

    def grow(self, count: int) -> Boxes:
        """The next trees."""
        columns, edges, values = map(np.array, zip(*map(self._tree, range(count)), strict=True))
        alpha = PENALTY[True] / 2 * self.units.weight  # for those who refit by squares
        return Boxes(columns, edges, values * self.units.deviation, self.member.rate, alpha)

    def _tree(self, _: int) -> tuple[Array, Array, Array]:
        self.job.resources.check_clock()
        slopes, curvatures = _derivatives(self.job.loss, self.y, self.counts, self.scores)
        column, last_bin = self._cuts(slopes)
        columns, edges = self.columns[column].astype(np.int32), self.edges[column, last_bin]
        box = find_boxes(self.X, columns[None], edges[None], compiles=True)[0]
        values = self.member.rate * _step(box, len(columns) + 1, slopes, curvatures, self.job)
        self.scores += values.T.take(box, axis=1).T
        return columns, edges, values

    def _cuts(self, slopes: Array) -> tuple[Array, Array]:
        """Each node's place among the bins' columns, and the last bin of its first side."""
        from rbfit.compute.tree_loops import choose_cuts  # Numba is slow to import

        n_columns, n = self.bins.shape
        rows = np.arange(n)
        if self.counts.sum() <= MANY_REPLICATES * n:
            rows = np.flatnonzero(self.rng.random(n) < min(ROW_SHARE, MOST_TREE_ROWS / n))
        # With few digits, sums are exact, so rounding cannot choose among equal cuts.
        sums = np.empty((1 + slopes.shape[1], len(rows)))
        sums[0], sums[1:] = self.counts.take(rows), slopes.T.take(rows, axis=1)
        sums = snapped(sums / 2**8) * 2**8
        tried = min(
            n_columns, max(TRIED_COLUMNS[0], min(int(COLUMN_SHARE * n_columns), TRIED_COLUMNS[1]))
        )
        nodes = np.zeros((2**self.member.depth - 1, 4), np.intp)
        nodes[0, 3], draws = len(rows), self.rng.random((len(nodes), tried, 2))
        work = np.arange(n_columns), np.empty(len(rows), np.int32), np.empty(len(sums))
        choose_cuts(
            self.bins, rows.astype(np.uint32), sums, FEWEST_BOX_ROWS - 0.3, draws, *work, nodes
        )
        return nodes[:, 0], nodes[:, 1]


def _step(box: Array, n_boxes: int, slopes: Array, curvatures: Array, job: Job) -> Array:
    """Newton's, for the value of each box."""
    pull, bend = (
        np.column_stack([np.bincount(box, output, n_boxes) for output in each.T])
        for each in (slopes, curvatures)
    )
    return job.loss.limited(-pull / (bend + PENALTY[job.loss.regresses]))


def _derivatives(loss: Loss, y: Array, counts: Array, scores: Array) -> tuple[Array, Array]:
    return derivatives(loss.settled(y, counts, scores).on(y, counts), scores)


def refitted(term: Boxes, rows: EncodedRows, job: Job) -> Boxes:
    """With its cuts held, and a share of 1."""
    rows = job.sample(rows, MOST_ROWS)
    units, values = Units(rows, job.loss), np.empty_like(term.values)
    y, counts = units.targets_and_counts(rows.system)
    scores = np.tile((units.constant - units.centre) / units.deviation, (len(y), 1))
    for some in row_slices(term.size, ROUND):
        trees = Boxes(term.columns[some], term.edges[some], values[some], term.rate, term.alpha)
        for own, box in zip(
            values[some], trees.boxes(rows.system.X, job.resources.compiles), strict=True
        ):
            own[:] = term.rate * _step(
                box, len(own), *_derivatives(job.loss, y, counts, scores), job
            )
            scores += own[box]
    values *= units.deviation
    values[0] += units.constant
    return Boxes(term.columns, term.edges, values, term.rate, term.alpha)


def _edges(column: Array) -> Array:
    """Between neighbouring values, spaced by rows and by distinct values alike."""
    values, counts = np.unique(column, return_counts=True)
    below = np.arange(len(values) - 1)
    if len(below) > MOST_EDGES:
        spacing = np.cumsum(counts / counts.sum() + 1 / len(values))[:-2] / 2
        below = np.unique(np.searchsorted(spacing, np.arange(MOST_EDGES) / MOST_EDGES))
    return (1 - EDGE_PLACE) * values[below] + EDGE_PLACE * values[below + 1]
