"""A problem's rows, all of them, as pieces to pass over."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from rbfit.compute.cluster_pieces import ClusterPieces
from rbfit.compute.pieces import Pieces
from rbfit.compute.resources import row_slices
from rbfit.model.targets import Target
from rbfit.model.trend import TrendColumns
from rbfit.planning.stream import Coder
from rbfit.planning.tasks import Task
from rbfit.solvers.nystrom import AllRows
from rbfit.solvers.system import System
from rbfit.tables import lazy
from rbfit.tables.batches import Batch
from rbfit.tables.encoder import Encoder
from rbfit.tables.hashing import label_hashes
from rbfit.tables.rows import Rows
from rbfit.training.problem import Problem

FEWEST_PIECES = 8  # on a cluster, whose workers may not all have come


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a problem learned from its sample, for any other rows."""

    encoder: Encoder
    task: Task
    target: Target
    trend_columns: TrendColumns
    coder: Coder

    @classmethod
    def of(cls, problem: Problem) -> "Encoding":
        plan = problem.plan
        parts = problem.encoder, plan.task, problem.target, problem.trend_columns
        return cls(*parts, plan.stream.coder)

    def system(self, rows: Rows) -> System:
        X = self.encoder.encode(rows.table)
        y = rows.mean(self.target.observed(self.task.truth(rows)))
        return System(X, y, rows.total_weight, self.trend_columns(X), rows.row_groups)

    def __call__(self, batch: Batch) -> System | None:
        y, weights = self.coder(batch)
        if not len(kept := np.flatnonzero(weights)):
            return None
        each, groups = np.arange(len(kept)), batch.groups
        group = None if groups is None else label_hashes(groups[kept])
        table = self.encoder.read(batch.table) if batch.table.readings is None else batch.table
        rows = Rows(table.take(kept), each, y[kept], weights[kept], kept, each, group)
        return self.system(rows)


def all_rows(problem: Problem, final: bool) -> AllRows:
    """Until the final solve, the rows in memory are all that there are."""
    system, stream = problem.system, problem.plan.stream
    if not final:
        return AllRows.of(system)
    if problem.pieces is None:
        problem.pieces = _elsewhere(problem) or AllRows.of(system).pieces
    sample = replace(system, weights=system.weights * stream.growth)
    return AllRows(problem.pieces, round(len(system) * stream.growth), sample)


def _elsewhere(problem: Problem) -> Pieces | None:
    system, stream = problem.system, problem.plan.stream
    if stream.pieces is not None and stream.is_elsewhere:
        return stream.pieces.mapped(Encoding.of(problem), problem.plan.resources)
    if stream.cluster is None or problem.plan.route != "nystrom":
        return None
    share = ceil(len(system) / max(stream.cluster.threads(), FEWEST_PIECES))
    step = max(1, min(lazy.rows_per_piece(system.X.shape[1]) // 4, share))
    parts = row_slices(len(system), step)
    return ClusterPieces.of(stream.cluster, (partial(replace, system.take(at)) for at in parts))


def held_out(problem: Problem, rows: Rows) -> System:
    """Some of the problem's observations, exactly as its passes see them."""
    stream = problem.plan.stream
    if stream.is_elsewhere:
        return Encoding.of(problem).system(rows)
    part = problem.system.take(problem.rows.rows_of(rows))
    return replace(part, y=rows.mean(problem.observed(rows)), weights=rows.total_weight)
