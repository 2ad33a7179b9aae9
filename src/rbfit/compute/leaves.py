"""Finding rows' leaves in complete trees, whose node k has the children 2k + 1 and 2k + 2.

A cell is first replaced by its rank among the thresholds of its column. Those are so short that a
strip of rows meets every node of a tree in less time than each row would take to walk down it.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.machine_code import processor
from rbfit.compute.routines import Buffer, Code, Routine, Variable
from rbfit.compute.tiles import aligned
from rbfit.compute.traced import WHOLE, Traced

ROWS_AT_ONCE = 8  # whose searches go side by side, so that none waits for its own last step
NO_SPLIT = np.iinfo(np.int16).max  # a limit that no rank is above


def _lanes() -> int:
    """Of a strip, which takes two registers."""
    return processor().vector_bytes


@dataclass(frozen=True, eq=False)
class Ranking:
    """The thresholds of some columns. A cell's rank counts those below it."""

    columns: Array
    edges: Array  # of all those columns, end to end. Each starts with −∞.
    starts: Array

    @classmethod
    def of(cls, columns: Array, thresholds: list[Array]) -> "Ranking":
        if max(map(len, thresholds)) >= NO_SPLIT:
            raise ValueError("trees have too many thresholds in one column")
        edges = np.concatenate([np.r_[-np.inf, own] for own in thresholds])
        starts = np.cumsum([0, *(1 + len(own) for own in thresholds)])
        return cls(columns.astype(np.intp), edges, starts)

    @classmethod
    def of_trees(cls, columns: Array, thresholds: Array) -> tuple["Ranking", Array]:
        """With the trees' splits (trees, nodes, 2): a place among the columns, and a limit."""
        used, places = np.unique(columns.ravel(), return_inverse=True)
        splits, each = np.column_stack([places, places]).astype(np.int32), []
        for place in range(len(used)):
            own, ranks = np.unique(thresholds.ravel()[places == place], return_inverse=True)
            splits[places == place, 1] = ranks
            each.append(own)
        return cls.of(used, each), splits.reshape(*columns.shape, 2)

    def __call__(self, X: Array) -> Array:
        """(strips, columns, lanes)"""
        lanes = _lanes()
        ranks = aligned(np.int16, ceil(len(X) / lanes), len(self.columns), lanes)
        _rank(np.asarray(X, float), self.columns, self.edges, self.starts, ranks)
        return ranks

    def thresholds(self, splits: Array) -> Array:
        places, limits = splits[..., 0], splits[..., 1]
        found = self.edges.take(self.starts[places] + 1 + limits, mode="clip")
        return np.where(limits == NO_SPLIT, np.inf, found)


def add_values(ranks: Array, splits: Array, values: Array, out: Array) -> None:
    """out (n, t) += the values (trees, leaves, t) of each row's leaves."""
    _add_values(ranks, splits, values, np.empty(ranks.shape[2], np.uint16), out)


def sum_by_leaf(ranks: Array, splits: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """For the splits (nodes, 2) of one tree, each leaf's sums over the rows of two arrays."""
    sums = np.zeros((len(splits) + 1, first.shape[1])), np.zeros((len(splits) + 1, second.shape[1]))
    room = np.empty(ranks.shape[2], np.uint16)
    _sum_by_leaf(ranks, splits[None], first, second, room, *sums)
    return sums


@Routine
def _rank(
    code: Code, X: Buffer, columns: Buffer, edges: Buffer, starts: Buffer, out: Buffer
) -> None:
    lanes = _lanes()
    for start, stop in code.spans(X.shape[0], lanes):
        for place in code.range(columns.shape[0]):
            column, first, end = columns[place], starts[place], starts[place + 1]
            for top in code.range(start, stop, step=ROWS_AT_ONCE):
                rows = [(top + step).clip(max=stop - 1) for step in range(ROWS_AT_ONCE)]
                cells = [X[row, column] for row in rows]
                found, size = [Variable(first) for _ in rows], Variable(end - first)
                for _ in code.while_above(size, 1):
                    half = size >> 1
                    for at, x in zip(found, cells, strict=True):
                        at += half * (edges[at + half] < x).astype(WHOLE)
                    size.set(size - half)
                for row, at in zip(rows, found, strict=True):
                    out[start // lanes, place, row - start] = at - first


def _find(
    code: Code, lanes: int, ranks: Buffer, strip: Traced, splits: Buffer, tree: Traced, out: Buffer
) -> None:
    at = Variable(ranks.zeros(lanes))
    for node in code.range(n_nodes := splits.shape[1]):
        cells, own = ranks.vector(lanes, strip, splits[tree, node, 0]), node.astype(ranks.element)
        second = cells > splits[tree, node, 1].astype(ranks.element)
        at.set(Traced.where(at.equals(own), 2 * own + 1 + second.astype(ranks.element), at))
    out[0] = at - n_nodes.astype(ranks.element)


@Routine
def _add_values(
    code: Code, ranks: Buffer, splits: Buffer, values: Buffer, leaves: Buffer, out: Buffer
) -> None:
    for start, stop in code.spans(out.shape[0], lanes := _lanes()):
        for tree in code.range(values.shape[0]):
            _find(code, lanes, ranks, start // lanes, splits, tree, leaves)
            for t in code.range(out.shape[1]):
                for lane in code.range(stop - start):
                    out.add(values[tree, leaves[lane], t], start + lane, t)


@Routine
def _sum_by_leaf(
    code: Code, ranks: Buffer, splits: Buffer, first: Buffer, second: Buffer,
    leaves: Buffer, first_sums: Buffer, second_sums: Buffer,
) -> None:  # fmt: skip
    for start, stop in code.spans(first.shape[0], lanes := _lanes()):
        _find(code, lanes, ranks, start // lanes, splits, code.whole(0), leaves)
        for rows, sums in (first, first_sums), (second, second_sums):
            for t in code.range(rows.shape[1]):
                for lane in code.range(stop - start):
                    sums.add(rows[start + lane, t], leaves[lane], t)
