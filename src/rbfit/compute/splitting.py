"""Choosing the splits of a complete tree, whose node k has the children 2k + 1 and 2k + 2.

A node tries a run of neighbouring columns, each in a lane of a vector. Counts and gradients are
rounded to whole numbers, so sums are exact, and rounding cannot choose among equal splits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.leaves import NO_SPLIT
from rbfit.compute.routines import DOUBLE, Buffer, Code, Routine, Variable
from rbfit.compute.traced import LANE, Traced

LANES = 16
LARGEST_SUM = 2.0**30
# A gain must pass the best by this share, since two columns often split the same rows.
TIE = 1e-12


class Splitter:
    def __init__(
        self, bins: Array, counts: Array, n_outputs: int, depth: int, slopes: Array, is_greedy: bool
    ) -> None:
        """`bins` (n, d) are below 256. No split is taken across which the mean gradient goes
        against its column's sign in `slopes`."""
        (n, self.n_columns), width = bins.shape, 1 + n_outputs
        around = np.arange(self.n_columns + LANES) % self.n_columns
        self.bins, self.slopes = np.ascontiguousarray(bins[:, around], np.uint8), slopes[around]
        self.counts, self.n_nodes = np.asarray(counts, float), 2**depth - 1
        shapes = (n,), (n, width), (2 * self.n_nodes + 1, 2 + width), (3 + width, LANES)
        histogram = np.empty((256, width), np.int32) if is_greedy else None
        self.room = *(np.empty(shape, np.int32) for shape in shapes), np.empty(LANES), histogram

    def __call__(
        self, gradient: Array, share: float, n_tried: int, fewest: float, rng: np.random.Generator
    ) -> Array:
        """Splits (nodes, 2) as `leaves` takes them, on a random `share` of the rows. Each node has
        the best among `n_tried` columns: of one random split in each, or if greedy of them all."""
        draws = rng.random(len(gradient), np.float32), rng.random((self.n_nodes, 1 + 2 * LANES))
        given = self.bins, self.n_columns, self.slopes, self.counts, gradient
        out = np.empty((self.n_nodes, 2), np.int32)
        _choose(*given, float(share), n_tried, float(fewest), *draws, out, *self.room)
        return out


class _Node(NamedTuple):
    bins: Buffer
    rows: Buffer
    sums: Buffer  # (n, 1 + t) each row's count, and then its gradients
    nodes: Buffer  # where each node's rows start and stop, and then their sums
    number: Traced
    fewest: Traced

    def each_row(self, code: Code) -> Any:
        for place in code.range(self.nodes[self.number, 0], self.nodes[self.number, 1]):
            yield self.rows[place]

    def total(self, k: Traced | int) -> Any:
        return self.nodes[self.number, 2 + k].astype(DOUBLE)

    def gain(self, code: Code, first: Callable[[Any], Traced]) -> Any:
        """How much of the squares a split explains, but for a constant; −1 if a side is too light.
        `first` gives the first side's sums."""
        count = first(0).astype(DOUBLE)
        firsts, seconds, rest = Variable(0 * count), Variable(0 * count), self.total(0) - count
        for k in code.range(1, self.sums.shape[1]):
            firsts += (part := first(k).astype(DOUBLE)) ** 2
            seconds += (self.total(k) - part) ** 2
        is_allowed = count.clip(max=rest) > self.fewest
        return Traced.where(is_allowed, firsts / count + seconds / rest, -1)


def _sample(
    code: Code,
    counts: Buffer,
    gradient: Buffer,
    is_drawn: Any,
    rows: Buffer,
    sums: Buffer,
    nodes: Buffer,
) -> Traced:
    """Fills in the root, and returns what a count of 1 becomes."""
    size, weight, steepness = (
        Variable(code.whole(0)),
        Variable(counts.zeros()),
        Variable(counts.zeros()),
    )
    for row in code.range(counts.shape[0]):
        rows[size] = row
        size += is_drawn(row).astype(size.element)
    nodes[0, 0], nodes[0, 1] = code.whole(0), size
    for place in code.range(size):
        weight += counts[row := rows[place]]
        for t in code.range(gradient.shape[1]):
            steepness += abs(gradient[row, t])

    def write(k: Any, cell: Callable[[Traced], Traced]) -> None:
        total = Variable(sums.zeros())
        for place in code.range(size):
            row = rows[place]
            sums[row, k] = whole = cell(row).astype(LANE)
            total += whole
        nodes[0, 2 + k] = total

    unit, scale = (LARGEST_SUM / total.clip(min=1e-200) for total in (weight, steepness))
    write(0, lambda row: unit * counts[row])
    for t in code.range(gradient.shape[1]):
        write(1 + t, lambda row, t=t: scale * gradient[row, t])  # type: ignore[misc]
    return unit


def _best_limit(
    code: Code, node: _Node, column: Traced, low: Traced, high: Traced, histogram: Buffer
) -> Traced:
    width, best, limit = node.sums.shape[1], Variable(node.fewest.like(-1)), Variable(low)
    for cell in code.range(low, high + 1):
        for k in code.range(width):
            histogram[cell, k] = histogram.zeros()
    for k in code.range(width):
        for row in node.each_row(code):
            histogram.add(node.sums[row, k], node.bins[row, column], k)
    for cell in code.range(low, high):
        for k in code.range(width):
            histogram.add(histogram[cell, k], cell + 1, k)
        gain = node.gain(code, lambda k, cell=cell: histogram[cell, k])  # type: ignore[misc]
        with code.when(gain > best + TIE * abs(best)):
            best.set(gain)
            limit.set(cell)
    return limit


def _try(
    code: Code, node: _Node, first: Traced, count: Traced, draws: Traced, lanes: Buffer,
    histogram: Buffer | None,
) -> None:  # fmt: skip
    """For the columns from the `first` on, the lines of `lanes` become the lowest bins, the
    highest, the last ones on the first side, and then that side's sums."""
    low, high = Variable(lanes.zeros(LANES) + 255), Variable(lanes.zeros(LANES))
    for row in node.each_row(code):
        cells = node.bins.vector(LANES, row, first).astype(LANE)
        low.set(low.clip(max=cells))
        high.set(high.clip(min=cells))
    lanes[0], lanes[1] = low, high
    lanes[2] = low + (draws * (high - low).astype(DOUBLE)).astype(LANE)
    if histogram:
        for lane in code.range(count):
            with code.when(lanes[1, lane] > lanes[0, lane] + 1):
                ends = lanes[0, lane], lanes[1, lane]
                lanes[2, lane] = _best_limit(code, node, first + lane, *ends, histogram)
    limits = lanes.vector(LANES, 2)
    for k in code.range(node.sums.shape[1]):
        total = Variable(lanes.zeros(LANES))
        for row in node.each_row(code):
            cells = node.bins.vector(LANES, row, first).astype(LANE)
            total += Traced.where(cells > limits, 0, node.sums.vector(1, row, k))
        lanes[3 + k] = total


def _divide(code: Code, node: _Node, column: Traced, limit: Traced) -> None:
    """Reorders the node's rows, and fills in its children, given the first one's sums."""
    rows, nodes, number, first = node.rows, node.nodes, node.number, 2 * node.number + 1
    middle = Variable(start := nodes[number, 0])
    for place in code.range(start, stop := nodes[number, 1]):
        row = rows[place]
        rows[place], rows[middle] = rows[middle], row  # which costs less than a branch
        middle += (node.bins[row, column] <= limit).astype(middle.element)
    nodes[first, 0], nodes[first, 1], nodes[first + 1, 0], nodes[first + 1, 1] = (
        start,
        middle,
        middle,
        stop,
    )
    for k in code.range(2, nodes.shape[1]):
        nodes[first + 1, k] = nodes[number, k] - nodes[first, k]


@Routine
def _choose(
    code: Code, bins: Buffer, n_columns: Traced, slopes: Buffer, counts: Buffer, gradient: Buffer,
    share: Traced, n_tried: Traced, fewest: Traced, row_draws: Buffer, draws: Buffer, out: Buffer,
    rows: Buffer, sums: Buffer, nodes: Buffer, lanes: Buffer, gains: Buffer,
    histogram: Buffer | None,
) -> None:  # fmt: skip
    unit = _sample(
        code, counts, gradient, lambda row: row_draws[row].astype(DOUBLE) < share, rows, sums, nodes
    )
    for number in code.range(out.shape[0]):
        node = _Node(bins, rows, sums, nodes, number, fewest * unit)
        out[number, 0], out[number, 1] = code.whole(0), code.whole(NO_SPLIT)
        for k in code.range(2, nodes.shape[1]):
            nodes[2 * number + 1, k] = nodes[number, k]
        best, tried, varied = (
            Variable(share.like(-1)),
            Variable(code.whole(0)),
            Variable(code.whole(0)),
        )
        end = Variable(Traced.where(node.total(0) > 2 * node.fewest, n_tried, 0))
        for _ in code.while_above(end, tried):
            first = (draws[number, 0] * n_columns.astype(DOUBLE)).astype(tried.element) + tried
            first, count = first % n_columns, (end - tried).clip(max=LANES)
            _try(
                code,
                node,
                first,
                count,
                draws.vector(LANES, number, 1 + tried.clip(max=LANES)),
                lanes,
                histogram,
            )
            weight, part = (lanes.vector(LANES, k).astype(DOUBLE) for k in (3, 4))
            against = (
                slopes.vector(LANES, first) * (node.total(1) * weight - part * node.total(0)) < 0
            )
            gains[0] = Traced.where(
                against, -1, node.gain(code, lambda k: lanes.vector(LANES, 3 + k))
            )
            for lane in code.range(count):
                varied += lanes[1, lane] - lanes[0, lane]
                with code.when(gains[lane] > best + TIE * abs(best)):
                    best.set(gains[lane])
                    out[number, 0], out[number, 1] = (first + lane) % n_columns, lanes[2, lane]
                    for k in code.range(sums.shape[1]):
                        nodes[2 * number + 1, 2 + k] = lanes[3 + k, lane]
            tried += count
            # Until a column has varied, it goes on to further ones.
            end.set(Traced.where(varied > 0, end, end.clip(min=tried + LANES).clip(max=n_columns)))
        with code.when(2 * number + 2 < out.shape[0]):
            _divide(code, node, out[number, 0], out[number, 1])
