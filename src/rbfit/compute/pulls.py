"""How a weighted sum of kernel values changes as the points on one side of it move.

Point i is pulled by each other point j with Fᵢⱼ·∂k/∂uᵢ, for some factors F. The points lie in the
space where σ is 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.compute.routines import DOUBLE, Buffer, Code, Routine, Variable
from rbfit.compute.tiles import Tile, aligned
from rbfit.compute.traced import Traced

STEEP = 1e30  # a slope that turns a clipped gap into its sign


class Segments(NamedTuple):
    """The other points, sorted for each column into segments whose pulls are summed apart.

    Those at a column's median, which are most in a category's column, are left out. One of them
    stands in for all, with whatever factors the listed points leave."""

    points: Array  # of all segments, end to end
    starts: Array  # (segments + 1,) in those
    firsts: Array  # (columns + 1,) each column's first segment
    stand_ins: Array  # (columns, 2) the point, and its segment

    @classmethod
    def of(cls, cells: Array, segments: Array, firsts: Array) -> "Segments":
        """`segments` (m, columns) has the segment of each cell."""
        middle = np.argpartition(cells, len(cells) // 2, axis=0)[len(cells) // 2]
        at_middle = middle, np.arange(cells.shape[1])
        columns, points = np.nonzero((cells != cells[at_middle]).T)
        own = segments[points, columns].astype(np.min_scalar_type(firsts[-1]))  # for a radix sort
        starts = np.r_[0, np.cumsum(np.bincount(own, minlength=firsts[-1]))]
        order = np.argsort(own, kind="stable")
        return cls(points[order], starts, firsts, np.column_stack([middle, segments[at_middle]]))


@dataclass(frozen=True, eq=False)
class Pulls:
    totals: Array  # (n,) Σⱼ Fᵢⱼ·k(uᵢ, uⱼ)
    plain: Array  # (segments, n) the sum of the pulls along the segment's column
    marked: Array  # (segments, n) the same, with each pull times its point's mark in that column


def pulls(
    tile: Tile,
    strips: Array,
    others: tuple[Array, Array | None],
    factors: Array | tuple[Array, Array],
    coordinates: tuple[Array, Array],
    marks: Array | None = None,
    segments: Segments | None = None,
) -> Pulls:
    """The pulls on n points, which `tile` has laid out as centres, from m that it has as rows.

    `factors` is (m, n), with lines padded to whole strips, or a pair (n, t) and (m, t) whose
    product that is. The pulls are taken along the columns of `coordinates`, (n, c) and (m, c), as
    if the distance were a sum over those. Without `segments`, each column is one."""
    own, theirs = coordinates
    given = (
        (tile.in_strips(factors[0]), factors[1]) if isinstance(factors, tuple) else (None, factors)
    )
    width = len(strips) * tile.lanes
    size = own.shape[1] if segments is None else segments.firsts[-1]
    totals, out = np.empty(width), np.empty((1 + (marks is not None), size, width), tile.dtype)
    cast = [None if A is None else np.asarray(A, tile.dtype) for A in (given[1], theirs, marks)]
    scratch, lists = aligned(tile.dtype, len(theirs), tile.lanes), segments or [None] * 4
    _pull(tile, *others, strips, given[0], *cast, tile.in_strips(own), *lists, scratch, totals, out)
    return Pulls(totals[: len(own)], out[0, :, : len(own)], out[-1, :, : len(own)])


@Routine
def _pull(
    code: Code, tile: Tile, cells: Buffer, places: Buffer | None, strips: Buffer,
    own_factors: Buffer | None, factors: Buffer, theirs: Buffer, marks: Buffer | None, own: Buffer,
    points: Buffer | None, starts: Buffer, firsts: Buffer, stand_ins: Buffer,
    slopes: Buffer, totals: Buffer, out: Buffer,
) -> None:  # fmt: skip
    """A strip at a time: first the slopes of F·k by the sums over columns, and then their pulls."""
    lanes, m, zeros = tile.lanes, cells.shape[0], out.zeros(tile.lanes)

    def factor(j: Traced, strip: Traced) -> Traced:
        if own_factors is None:
            return factors.vector(lanes, j, strip * lanes)
        product = Variable(zeros)
        for t in code.range(factors.shape[1]):
            product += factors[j, t] * own_factors.vector(lanes, strip, t)
        return product

    def pull(j: Traced, slope: Traced, x: Traced, column: Traced) -> list[Traced]:
        gap = x - theirs[j, column]
        plain = slope * ((gap * STEEP).clip(-1, 1) if tile.kernel.distance == "l1" else gap)
        return [plain, plain * marks[j, column]] if marks else [plain]

    def write_sums(at: Any, x: Traced, column: Traced, rest: Variable | None = None) -> None:
        segment, sums = at[0], [Variable(zeros) for _ in range(1 + bool(marks))]
        for entry in code.range(starts[segment], starts[segment + 1]) if points else code.range(m):
            slope = slopes.vector(lanes, j := points[entry] if points else entry)
            for total, term in zip(sums, pull(j, slope, x, column), strict=True):
                total += term
            if rest is not None:
                rest.set(rest - slope)
        for kind, total in enumerate(sums):
            out[kind, *at] = total

    for strip in code.range(strips.shape[0]):
        first, total, all_slopes = strip * lanes, Variable(totals.zeros(lanes)), Variable(zeros)
        for top in code.range(m, step=tile.height):
            rows = tile.from_row(top, m)
            for step, sums in enumerate(tile.sums(code, cells, places, rows, strips, strip)):
                with code.when((j := top + step) < m):
                    term, slope = profiles.with_slopes(tile.kernel, sums, factor(j, strip), Traced)
                    slopes[j] = slope = slope if tile.kernel.distance == "l1" else 2 * slope
                    total += term.astype(DOUBLE)
                    all_slopes += slope
        totals[first] = total
        for column in code.range(own.shape[1]):
            x = own.vector(lanes, strip, column)
            if points is None:
                write_sums((column, first), x, column)
                continue
            rest = Variable(all_slopes)
            for segment in code.range(firsts[column], firsts[column + 1]):
                write_sums((segment, first), x, column, rest)
            for kind, term in enumerate(pull(stand_ins[column, 0], rest, x, column)):
                out.add(term, kind, stand_ins[column, 1], first)
