"""One small model for each cell of neighbours, joined by a smooth gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.pieces import Pieces
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.solvers import recheck
from rbfit.solvers.cells import Cut, gate_of, leaves, overlapping_cells, with_leaves
from rbfit.solvers.system import Solution, Solver, System
from rbfit.tables.scaling import Scaler

RECHECKED_ROWS = 8000
RECHECK_STEP = 2.5
MOST_OVERSIZE = 1.5  # of a cell whose rows the kernel cannot tell apart


@dataclass(frozen=True)
class Regions:
    """Rows that do not fit in memory, to be loaded one large cell at a time."""

    pieces: Pieces  # of Systems
    sampled_rows: int  # that stand for one region


@dataclass(eq=False)
class Local:
    """The system's trend is a constant or nothing. Each cell gets its own."""

    system: System
    matrix: SumMatrix
    solver: Callable[[System, SumMatrix], Solver]
    size: int  # the most rows in a cell
    kept: float  # the share of them that become prototypes
    rechecks: bool
    seed: int
    regions: Regions | None = None

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        self.alpha, self.checked = alpha, not self.rechecks
        if self.regions is None:
            return self._joined(self._fitted(self.system))
        top, scaler = self._tree(self.system, self.regions.sampled_rows), self._scaler
        fold = self.regions.pieces.fold
        loaded = (
            System.join(fold(partial(_within, scaler, way), list.__add__, self.matrix.resources))
            for _, way in leaves(top)
        )
        return self._joined(with_leaves(top, lambda: self._fitted(next(loaded).merged())))

    @property
    def _scaler(self) -> Scaler:
        return self.matrix.parts[-1][1].scaler

    def _tree(self, system: System, size: int) -> Any:
        scaled, metric = self._scaler(system.X), self.matrix.parts[-1][1].metric
        return overlapping_cells(np.ascontiguousarray(scaled), metric, size, np.arange(len(system)))

    def _cell(self, system: System, rows: Array, alpha: float, leave_one_out: bool) -> Solution:
        cell = system.take(rows)
        count = ceil(self.kept * min(len(cell), MOST_OVERSIZE * self.size))
        prototypes = cell.X
        if count < len(cell):
            prototypes = cell.X[np.random.default_rng(self.seed).permutation(len(cell))[:count]]
        matrix = self.matrix.on(prototypes, self.matrix.resources.serial)
        return replace(self.solver(cell, matrix).solve(alpha, leave_one_out), prototypes=prototypes)

    def _held_out_squares(self, system: System, alpha: float, rows: Array) -> float:
        """Of a cell's rows, left out one at a time; with groups, of a fifth of its groups."""
        if system.groups is None:
            predicted = self._cell(system, rows, alpha, True).left_out
        else:
            held = np.unique(system.groups[rows], return_inverse=True)[1] % 5 == 1
            if not held.any():
                return 0.0
            fit, rows = self._cell(system, rows[~held], alpha, False), rows[held]
            assert fit.prototypes is not None
            matrix = self.matrix.on(fit.prototypes, self.matrix.resources.serial)
            predicted = matrix.apply(system.X[rows], fit.weights) + system.trend[rows] @ fit.trend
        return float(np.sum(system.weights[rows] @ np.square(system.y[rows] - predicted)))

    def _fitted(self, system: System) -> Any:
        """A tree whose leaves are solutions."""
        tree, resources = self._tree(system, self.size), self.matrix.resources
        cells = [rows for rows, _ in leaves(tree)]

        def left_out_error(alpha: float) -> float:
            squares = partial(self._held_out_squares, system, alpha)
            return sum(resources.map(squares, cells[:: ceil(len(cells) / n_rechecked)]))

        if not self.checked:
            n_rechecked = max(2, RECHECKED_ROWS // self.size)
            self.alpha, self.checked = recheck.walk(left_out_error, self.alpha, RECHECK_STEP), True
        solved = list(
            resources.map(lambda rows: self._cell(system, rows, self.alpha, False), cells)
        )
        return with_leaves(tree, iter(solved).__next__)

    def _joined(self, tree: Any) -> Solution:
        cells = [cell for cell, _ in leaves(tree)]
        levels = np.array([cell.trend.sum(axis=0) for cell in cells])
        sizes = [len(cell.weights) for cell in cells]
        gate = gate_of(tree, self._scaler, self.system.X.shape[1], sizes, levels)
        return Solution(
            np.concatenate([cell.weights for cell in cells]),
            np.zeros_like(cells[0].trend),
            unconverged=max(cell.unconverged or 0 for cell in cells) or None,
            prototypes=np.concatenate([cell.prototypes for cell in cells]),
            gate=gate,
            alpha=self.alpha,
        )


def _within(
    scaler: Scaler, way: tuple[tuple[Cut, int], ...], piece: System, _: Resources
) -> list[System]:
    scaled, inside = scaler(piece.X), np.ones(len(piece), bool)
    for cut, side in way:
        along = scaled @ cut.direction
        inside &= along > cut.band[0] if side else along < cut.band[1]
    return [piece.take(inside).merged()] if inside.any() else []
