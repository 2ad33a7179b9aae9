"""Routines for blocks and products of a kernel matrix, from tiles in registers.

A panel is some strips, which stay in cache while the rows pass. Sums within a panel have the
tiles' precision, and those across panels are in double.
"""

from functools import reduce
from operator import add, mul

from rbfit.arrays import Array
from rbfit.compute.routines import Buffer, Code, Routine, Variable
from rbfit.compute.tiles import Tile
from rbfit.compute.traced import WHOLE, Traced

PANEL_BYTES, MAX_PANEL_WIDTH = 2**17, 512
ROWS_IN_ONE_SUM = 128  # of a transposed product, before it is added to one in double


def panel_size(strips: Array) -> int:
    """In strips."""
    return max(1, min(PANEL_BYTES // strips[0].nbytes, MAX_PANEL_WIDTH // strips.shape[2]))


@Routine
def add_block(
    code: Code, tile: Tile, cells: Buffer, places: Buffer | None, centres: Buffer, panel: Traced,
    amplitude: Traced, skipped: Traced, out: Buffer,
) -> None:  # fmt: skip
    """out (n, m) += amplitude·K. Row i may leave out the columns before i + `skipped`."""
    (n_rows, n_centres), amplitude = out.shape, amplitude.astype(cells.element)
    for first, last in code.spans(centres.shape[0], panel):
        for top in code.range(n_rows, step=tile.height):
            rows, start = tile.from_row(top, n_rows), (top + skipped).clip(min=0) // tile.lanes
            for strip in code.range(start.clip(min=first), last):
                left = n_centres - (column := strip * tile.lanes)
                for step, values in enumerate(
                    tile.values(code, cells, places, rows, centres, strip)
                ):
                    with code.when(top + step < n_rows):
                        with code.when(left >= tile.lanes):
                            out.add(amplitude * values, top + step, column)
                        for lane in code.range(Traced.where(left < tile.lanes, left, 0)):
                            out.add(amplitude * values[lane], top + step, column + lane)


def _add_products(
    code: Code, tile: Tile, values: list[Traced], V: Buffer, strip: Traced, sums: Buffer
) -> None:
    """sums (t, height, register) += each row's values times V (strips, t, lanes), lane by lane."""
    for t in code.range(V.shape[1]):
        factors = V.vector(tile.lanes, strip, t).parts(tile.register)
        for step, line in enumerate(values):
            sums.add(reduce(add, map(mul, line.parts(tile.register), factors)), t, step)


def _add_mirrored(
    code: Code, values: list[Traced], R: Buffer, rows: list[Traced], count: Traced, sums: Buffer,
    strip: Traced,
) -> None:  # fmt: skip
    """sums (strips, s, lanes) += the values of the first `count` rows times their R (n, s)."""
    for s in code.range(R.shape[1]):
        total = sums.vector(values[0].lanes, strip, s)
        for step, (row, line) in enumerate(zip(rows, values, strict=True)):
            total = line * Traced.where(count > step, R[row, s], 0) + total
        sums[strip, s] = total


def _move_sums(
    code: Code, tile: Tile, sums: Buffer, rows: list[Traced], count: Traced, out: Buffer
) -> None:
    """Adds the `sums` of the first `count` rows to out (n, t), and clears them."""
    for t in code.range(out.shape[1]):
        for step, row in enumerate(rows):
            with code.when(count > step):
                out.add(sums.vector(tile.register, t, step).sum(), row, t)
            sums[t, step] = sums.zeros(tile.register)


def _near_rows(
    code: Code, tile: Tile, columns: Buffer, boxes: Buffer, box: Traced, reach: Traced, near: Buffer
) -> Traced:
    """Lists in `near`, and counts, the rows within reach of a box. `columns` has them in strips."""
    count = Variable(code.whole(0))
    for strip in code.range(columns.shape[0]):
        sums = Variable(columns.zeros(tile.lanes))
        for k in code.range(columns.shape[1]):
            x = columns.vector(tile.lanes, strip, k)
            gap = x - x.clip(boxes[box, 0, k], boxes[box, 1, k])
            sums += abs(gap) if tile.kernel.distance == "l1" else gap * gap
        first = strip * tile.lanes
        for lane in code.range((near.shape[0] - first).clip(max=tile.lanes)):
            near[count] = first + lane
            count += (sums[lane] <= reach.astype(columns.element)).astype(WHOLE)
    return code.whole(count)


@Routine
def add_sums(
    code: Code, tile: Tile, cells: Buffer, places: Buffer | None, centres: Buffer, panel: Traced,
    level: Traced | None, V: Buffer, sums: Buffer, out: Buffer,
    columns: Buffer | None, boxes: Buffer | None, reach: Traced, near: Buffer | None,
    R: Buffer | None, recent: Buffer | None, mirrored: Buffer | None,
) -> None:  # fmt: skip
    """out (n, t) += K·V, with any `level` taken off K. From the same tiles, mirrored
    (strips, s, lanes) += Kᵀ·R for R of (n, s). `sums` (t, height, register) and `recent`
    (panel, s, lanes) are zeros to work in.

    Given `boxes` (panels, 2, d), a row skips the panels that lie beyond `reach`."""
    for first, last in code.spans(centres.shape[0], panel):
        count = cells.shape[0]
        if columns and boxes and near:
            count = _near_rows(code, tile, columns, boxes, first // panel, reach, near)
        for start, stop in code.spans(count, ROWS_IN_ONE_SUM):
            for top in code.range(start, stop, step=tile.height):
                rows = [near[row] if near else row for row in tile.from_row(top, stop)]
                for strip in code.range(first, last):
                    values = tile.values(code, cells, places, rows, centres, strip)
                    if level is not None:
                        values = [line - level.astype(cells.element) for line in values]
                    _add_products(code, tile, values, V, strip, sums)
                    if R and recent:
                        _add_mirrored(code, values, R, rows, stop - top, recent, strip - first)
                _move_sums(code, tile, sums, rows, stop - top, out)
            if recent and mirrored:
                for strip in code.range(first, last):
                    for s in code.range(recent.shape[1]):
                        mirrored.add(recent.vector(tile.lanes, strip - first, s), strip, s)
                        recent[strip - first, s] = recent.zeros(tile.lanes)


@Routine
def add_normal_sums(
    code: Code, tile: Tile, cells: Buffer, places: Buffer | None, centres: Buffer, panel: Traced,
    V: Buffer, sums: Buffer, scores: Buffer, weights: Buffer, kept: Buffer, factors: Buffer,
    mirrored: Buffer,
) -> None:  # fmt: skip
    """scores (n, t) += K·V, and then mirrored (strips, t, lanes) += Kᵀ·diag(weights)·scores.

    `kept` (strips, r, lanes) holds the tiles of r rows from the one product to the other, and
    `factors` (r,) is room for their weighted scores."""
    for start, stop in code.spans(cells.shape[0], kept.shape[1]):
        for first, last in code.spans(centres.shape[0], panel):
            for top in code.range(start, stop, step=tile.height):
                rows = tile.from_row(top, stop)
                for strip in code.range(first, last):
                    values = tile.values(code, cells, places, rows, centres, strip)
                    _add_products(code, tile, values, V, strip, sums)
                    for row, line in zip(rows, values, strict=True):
                        kept[strip, row - start] = line
                _move_sums(code, tile, sums, rows, stop - top, scores)
        for t in code.range(scores.shape[1]):
            for row in code.range(start, stop):
                factors[row - start] = weights[row] * scores[row, t]
            for strip in code.range(centres.shape[0]):
                total = Variable(kept.zeros(tile.lanes))
                for place in code.range(stop - start):
                    total += factors[place] * kept.vector(tile.lanes, strip, place)
                mirrored.add(total, strip, t)
