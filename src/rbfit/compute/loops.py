"""Compiled loops over one tile of a kernel matrix, small enough to stay in cache.

Numba's cache notices changes to one file only, so every loop that uses a profile lives here.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, inlined, inner, widest_vectors
from rbfit.compute.distances import ABSOLUTE, CANCELLATION, CUTOFF, EXPANDED, SPARSE, SQUARED

COLUMN_STEP = 4
MAX_SINGLE_REPAIRS = 16  # beyond it, a whole line in vectors is quicker
MAX_OUTPUTS_WITHOUT_BLAS = 4


def _vectorizable_exp(_context: Any, x: Any) -> Any:
    """exp(x) for −CUTOFF ≤ x ≤ 0, as 2ⁿ·exp(x − n·ln 2) with a Taylor series.

    The C library's exp is a call that LLVM cannot vectorize.
    """
    mantissa, bias, degree = {32: (23, 127, 6), 64: (52, 1023, 12)}[x.bitwidth]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        real, whole, fused = value.type, ir.IntType(x.bitwidth), ("contract",)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=fused), c, flags=fused)

        # Adding 1.5·2^mantissa rounds to a whole number and leaves it in the lowest bits.
        shifter = real(1.5 * 2**mantissa + bias)
        shifted = multiply_add(value, real(1 / math.log(2)), shifter)
        n = builder.fsub(shifted, shifter, flags=fused)
        remainder = multiply_add(n, real(-math.log(2)), value)
        series = real(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, remainder, real(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(shifted, whole), whole(mantissa))
        return builder.fmul(series, builder.bitcast(exponent, real), flags=fused)

    return x(x), generate


def _vectorizable_log(_context: Any, x: Any) -> Any:
    """log(2ⁿ·m) as n·ln 2 + 2·atanh((m − 1)/(m + 1)), with √½ ≤ m < √2. It is finite at 0."""
    mantissa, bias, n_terms = {32: (23, 127, 5), 64: (52, 1023, 10)}[x.bitwidth]

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        real, whole, fused = value.type, ir.IntType(x.bitwidth), ("contract",)
        bits = builder.bitcast(value, whole)
        carried = builder.add(bits, whole(round((2 - math.sqrt(2)) * 2**mantissa)))
        n = builder.sub(builder.lshr(carried, whole(mantissa)), whole(bias))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, whole(mantissa))), real)
        ratio = builder.fdiv(builder.fsub(m, real(1)), builder.fadd(m, real(1)))
        square, series = builder.fmul(ratio, ratio), real(2 / (2 * n_terms - 1))
        for term in reversed(range(n_terms - 1)):
            product = builder.fmul(series, square, flags=fused)
            series = builder.fadd(product, real(2 / (2 * term + 1)), flags=fused)
        twos = builder.sitofp(builder.trunc(n, ir.IntType(32)), real)  # AVX2 converts no wider
        return builder.fadd(builder.fmul(twos, real(math.log(2))), builder.fmul(series, ratio))

    return x(x), generate


exp = intrinsic(_vectorizable_exp)
log = intrinsic(_vectorizable_log)


@inner
def _distances_by_column(rows: Array, centres: Array, absolute: bool, tile: Array) -> None:
    widest_vectors()
    zero = tile.dtype.type(0)
    for step in range(len(centres) // COLUMN_STEP):
        k = step * COLUMN_STEP
        c0, c1, c2, c3 = centres[k], centres[k + 1], centres[k + 2], centres[k + 3]
        for i in range(len(rows)):
            x0, x1, x2, x3 = rows[i, k], rows[i, k + 1], rows[i, k + 2], rows[i, k + 3]
            line = tile[i]
            if absolute:
                for j in range(len(line)):
                    a, b, c, d = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                    line[j] = (line[j] if step else zero) + abs(a) + abs(b) + abs(c) + abs(d)
            else:
                for j in range(len(line)):
                    a, b, c, d = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                    line[j] = (line[j] if step else zero) + a * a + b * b + c * c + d * d


@inner
def _distances_by_product(rows: Array, centres: Array, tile: Array) -> None:
    """A row is (x, ‖x‖², 1) and a centre (−2c, 1, ‖c‖²)."""
    widest_vectors()
    np.dot(rows, centres, tile)
    n_columns, half = rows.shape[1] - 2, tile.dtype.type(0.5)
    for i in range(len(rows)):
        line = tile[i]
        floor = tile.dtype.type(CANCELLATION) * rows[i, n_columns]
        cancelled = 0
        for j in range(len(line)):
            cancelled += line[j] < floor
        if cancelled > MAX_SINGLE_REPAIRS:
            for j in range(len(line)):
                line[j] = 0
            for k in range(n_columns):
                x, column = rows[i, k], centres[k]
                for j in range(len(line)):
                    line[j] += (x + half * column[j]) ** 2
        elif cancelled:
            for j in range(len(line)):
                if line[j] < floor:
                    line[j] = 0
                    for k in range(n_columns):
                        line[j] += (rows[i, k] + half * centres[k, j]) ** 2


@inner
def _distances_of_sparse_rows(rows: Array, centres: Array, tile: Array) -> None:
    """‖x‖₁ + ‖c‖₁ − 2·Σ min(|x|, |c|), over the cells of equal sign. A centre is (c⁺, c⁻, ‖c‖₁)."""
    widest_vectors()
    n_columns, real = rows.shape[1], tile.dtype.type
    found, sizes = np.empty(n_columns + 3, np.intp), np.empty(n_columns + 3, tile.dtype)
    for i in range(len(rows)):
        row, line, count, norm = rows[i], tile[i], 0, real(0)
        for k in range(n_columns):
            found[count], sizes[count] = k + n_columns * (row[k] < 0), abs(row[k])
            count += row[k] != 0
            norm += abs(row[k])
        for spare in range(count, count + 3):  # to fill up a step
            found[spare], sizes[spare] = 0, 0
        for j in range(len(line)):
            line[j] = norm + centres[2 * n_columns, j]
        for k in range(0, count, 4):
            x0, x1, x2, x3 = sizes[k], sizes[k + 1], sizes[k + 2], sizes[k + 3]
            c0, c1 = centres[found[k]], centres[found[k + 1]]
            c2, c3 = centres[found[k + 2]], centres[found[k + 3]]
            for j in range(len(line)):
                shared = min(x0, c0[j]) + min(x1, c1[j]) + min(x2, c2[j]) + min(x3, c3[j])
                line[j] -= real(2) * shared


@inlined
def _distances(rows: Array, centres: Array, method: int, tile: Array) -> None:
    if method == EXPANDED:
        _distances_by_product(rows, centres, tile)
    elif method == SPARSE:
        _distances_of_sparse_rows(rows, centres, tile)
    else:
        _distances_by_column(rows, centres, method == ABSOLUTE, tile)


@inner
def _algebraic(squares: Array, power: float) -> None:
    """Squared distances to an Algebraic's values, in place."""
    widest_vectors()
    real = squares.dtype.type
    if power == 2:
        for j in range(len(squares)):
            squares[j] *= real(0.5) * log(squares[j])
    elif power < 0:
        for j in range(len(squares)):
            base = real(1) + squares[j]
            squares[j] = real(1) / (np.sqrt(base) if power == -1 else base)
    else:
        first, third, fifth = real(power == 1), real(power == 3), real(power == 5)
        for j in range(len(squares)):
            base = first + squares[j]
            squares[j] = np.sqrt(base) * (base * (third - base * fifth) - first)


@inner
def _profile(values: Array, root: bool, shape: Array) -> None:
    """Distances to kernel values, in place.

    `shape` is a Decaying's rate, linear and quadratic, and then an Algebraic's power or 0."""
    widest_vectors()
    if shape[3]:
        _algebraic(values, shape[3])
        return
    real = values.dtype.type
    rate, linear, quadratic = shape[0], shape[1], shape[2]
    if not root and linear == 0 and quadratic == 0:
        for j in range(len(values)):
            r = max(-rate * values[j], real(-CUTOFF))
            values[j] = exp(r) if r > real(-CUTOFF) else real(0)
        return
    for j in range(len(values)):  # in one loop, the divider works beside the multipliers
        r = min(rate * (np.sqrt(values[j]) if root else values[j]), real(CUTOFF))
        value = (real(1) + r * (linear + r * quadratic)) * exp(-r)
        values[j] = value if r < real(CUTOFF) else real(0)


@inlined
def _fill_tile(
    rows: Array, centres: Array, method: int, root: bool, shape: Array, tile: Array
) -> None:
    _distances(rows, centres, method, tile)
    _profile(tile.reshape(-1), root, shape)


@compiled
def fill_block(
    rows: Array, panels: Array, method: int, root: bool, shape: Array, workspace: Array, out: Array
) -> None:
    """out (n, m) = K. `panels` (p, d, width) holds the centres, transposed and padded."""
    widest_vectors()
    height, width = workspace.shape
    for panel in range(len(panels)):
        first = panel * width
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            _fill_tile(batch, panels[panel], method, root, shape, tile)
            for i in range(len(batch)):
                line = out[start + i][first : first + width]
                for j in range(len(line)):
                    line[j] = tile[i, j]


@inner
def _add_product(tile: Array, vectors: Array, out: Array) -> None:
    """out (n, t) += tile (n, width) · vectors (t, width)ᵀ."""
    widest_vectors()
    if len(vectors) > MAX_OUTPUTS_WITHOUT_BLAS:
        product = np.dot(tile, vectors.T)
        for i in range(len(tile)):
            for t in range(len(vectors)):
                out[i, t] += product[i, t]
        return
    for t in range(len(vectors)):
        for i in range(len(tile)):
            total = tile.dtype.type(0)
            for j in range(tile.shape[1]):
                total += tile[i, j] * vectors[t, j]
            out[i, t] += total


@inner
def _add_transposed_product(tile: Array, vectors: Array, out: Array) -> None:
    """out (t, width) += vectors (n, t)ᵀ · tile (n, width)."""
    widest_vectors()
    if len(out) > MAX_OUTPUTS_WITHOUT_BLAS:
        product = np.dot(vectors.T, tile)
        for t in range(len(out)):
            for j in range(tile.shape[1]):
                out[t, j] += product[t, j]
        return
    whole = len(tile) - len(tile) % 4
    for t in range(len(out)):
        line = out[t]
        for i in range(0, whole, 4):  # since a sum in double is the slow part
            a, b, c, d = vectors[i, t], vectors[i + 1, t], vectors[i + 2, t], vectors[i + 3, t]
            p, q, r, s = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
            for j in range(len(line)):
                line[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]
        for i in range(whole, len(tile)):
            factor, values = vectors[i, t], tile[i]
            for j in range(len(line)):
                line[j] += factor * values[j]


@inner
def _find_near(rows: Array, box: Array, absolute: bool, reach: float, near: Array) -> int:
    """How many rows lie within reach of the box (2, d). `near` starts with their numbers."""
    low, high, zero, count = box[0], box[1], rows.dtype.type(0), 0
    for i in range(len(rows)):
        row, total = rows[i], zero
        for k in range(len(low)):
            gap = max(max(low[k] - row[k], row[k] - high[k]), zero)
            total += gap if absolute else gap * gap
        near[count] = i
        count += total <= reach
    return count


@compiled
def add_sums(
    rows: Array,
    panels: Array,
    boxes: Array,
    reach: float,
    method: int,
    root: bool,
    shape: Array,
    workspace: Array,
    vectors: Array,
    out: Array,
    row_vectors: Array,
    mirrored: Array,
) -> None:
    """out (n, t) += K·V, with V in panels (p, t, width). From the same tiles, mirrored
    (p, s, width) += Kᵀ·row_vectors (n, s). Panels are summed in double, and t or s may be 0.

    A row skips a panel if its sum over the columns to the panel's box is beyond `reach`."""
    widest_vectors()
    height, absolute = len(workspace), method in (ABSOLUTE, SPARSE)
    near, sums = np.empty(len(rows), np.intp), np.empty((height, out.shape[1]))
    gathered = np.empty((height, rows.shape[1]), rows.dtype)
    factors = np.empty((height, row_vectors.shape[1]), rows.dtype)
    for panel in range(len(panels)):
        count = _find_near(rows, boxes[panel], absolute, reach, near)
        for start in range(0, count, height):
            size = min(height, count - start)
            tile = workspace[:size]
            batch = rows[start : start + size] if count == len(rows) else gathered[:size]
            for i in range(size):
                place = near[start + i]
                for k in range(rows.shape[1] * (count < len(rows))):
                    gathered[i, k] = rows[place, k]
                for t in range(factors.shape[1]):
                    factors[i, t] = row_vectors[place, t]
                for t in range(sums.shape[1]):
                    sums[i, t] = 0
            _fill_tile(batch, panels[panel], method, root, shape, tile)
            _add_product(tile, vectors[panel], sums)
            _add_transposed_product(tile, factors[:size], mirrored[panel])
            for i in range(size):
                for t in range(sums.shape[1]):
                    out[near[start + i], t] += sums[i, t]


@compiled
def add_normal_sums(
    rows: Array,
    panels: Array,
    method: int,
    root: bool,
    shape: Array,
    workspace: Array,
    vectors: Array,
    weights: Array,
    scores: Array,
    mirrored: Array,
) -> None:
    """scores (n, t) += K·V, and then mirrored (p, t, width) += Kᵀ·diag(weights)·scores.

    The workspace (p, height, width) keeps some rows' tiles from the one product to the other."""
    widest_vectors()
    height = workspace.shape[1]
    factors = np.empty((height, scores.shape[1]), rows.dtype)
    for start in range(0, len(rows), height):
        batch, own = rows[start : start + height], scores[start : start + height]
        size = len(batch)
        for panel in range(len(panels)):
            _fill_tile(batch, panels[panel], method, root, shape, workspace[panel][:size])
            _add_product(workspace[panel][:size], vectors[panel], own)
        for i in range(size):
            for t in range(own.shape[1]):
                factors[i, t] = weights[start + i] * own[i, t]
        for panel in range(len(panels)):
            _add_transposed_product(workspace[panel][:size], factors[:size], mirrored[panel])


@inner
def _algebraic_slopes(line: Array, G: Array, power: float) -> float:
    widest_vectors()
    real = line.dtype.type
    values, total = np.empty(len(G), line.dtype), 0.0
    for j in range(len(G)):
        values[j] = line[j]
    _algebraic(values, power)
    shift, half, of_log = real(power < 2), real(power / 2), real(0.5 * (power == 2))
    for j in range(len(G)):
        total += G[j] * values[j]
        line[j] = G[j] * (half * values[j] / max(shift + line[j], real(1e-30)) + of_log)
    for j in range(len(G), len(line)):
        line[j] = 0
    return total


@inner
def _slopes(line: Array, G: Array, root: bool, shape: Array) -> float:
    """Sums over columns to the slope of G·k by them, in place. Returns Σ G·k."""
    widest_vectors()
    if shape[3]:
        return _algebraic_slopes(line, G, shape[3])
    real = line.dtype.type
    rate, linear, quadratic = shape[0], shape[1], shape[2]
    total = 0.0
    for j in range(len(G)):
        distance = np.sqrt(line[j]) if root else line[j]
        r = min(rate * distance, real(CUTOFF))
        decay = G[j] * exp(-r)
        polynomial = real(1) + r * (linear + r * quadratic)
        total += polynomial * decay
        slope = rate * (linear + real(2) * quadratic * r - polynomial) * decay
        slope = slope / (real(2) * max(distance, real(1e-6))) if root else slope
        line[j] = slope if distance > 0 else real(0)
    for j in range(len(G), len(line)):
        line[j] = 0
    return total


@inner
def _add_gradient(row: Array, centres: Array, method: int, slopes: Array, out: Array) -> None:
    widest_vectors()
    real = row.dtype.type
    for k in range(len(out)):
        x, column, own_sum = row[k], centres[k], real(0)
        if method == SQUARED:
            for j in range(len(slopes)):
                own_sum += real(2) * slopes[j] * (x - column[j])
        else:
            for j in range(len(slopes)):
                above = slopes[j] if x > column[j] else real(0)
                own_sum += above - (slopes[j] if x < column[j] else real(0))
        out[k] += own_sum


@compiled
def backward(
    rows: Array,
    panels: Array,
    method: int,
    root: bool,
    shape: Array,
    workspace: Array,
    G: Array,
    out: Array,
) -> float:
    """Returns Σ G·K, and adds its gradient by the rows to `out`. It cannot be SPARSE."""
    height, width = workspace.shape
    n_columns, total = out.shape[1], 0.0
    for panel in range(len(panels)):
        centres, first = panels[panel], panel * width
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            _distances(batch, centres, method, tile)
            for i in range(len(batch)):
                total += _slopes(tile[i], G[start + i][first : first + width], root, shape)
                if method != EXPANDED:
                    _add_gradient(batch[i], centres, method, tile[i], out[start + i])
            if method == EXPANDED:
                sums = np.dot(tile, centres.T)
                for i in range(len(batch)):
                    for k in range(n_columns):
                        out[start + i, k] += 2 * batch[i, k] * sums[i, n_columns] + sums[i, k]
    return total


@compiled
def add_sums_along_a_path(
    moves: Array,
    is_stop: Array,
    squares: Array,
    start: Array,
    gradients: Array,
    root: bool,
    shape: Array,
    vectors: Array,
    out: Array,
) -> None:
    """out (n, stops, t) += K·V at points that are reached from one start, a column at a time.

    A squared distance is ‖x‖² + (‖c‖² − 2⟨x, c⟩). `squares` (n, stops) holds the first part, and
    `start` (width,) the second at the start. Each move (n, D) changes that by its `gradients`
    (D, width), so a point costs one column where it would cost all."""
    widest_vectors()
    width, zero = len(start), start.dtype.type(0)
    rest, tile = np.empty_like(start), np.empty((squares.shape[1], width), start.dtype)
    for i in range(len(moves)):
        stop = 0
        for j in range(width):
            rest[j] = start[j]
        for k in range(len(is_stop)):
            move = moves[i, k]
            if move != 0:
                for j in range(width):
                    rest[j] += move * gradients[k, j]
            if is_stop[k]:
                square = squares[i, stop]
                for j in range(width):
                    tile[stop, j] = max(square + rest[j], zero)
                stop += 1
        _profile(tile.reshape(-1), root, shape)
        _add_product(tile, vectors, out[i])


@compiled
def add_upper_kernel(
    sums: Array, root: bool, shape: Array, amplitude: float, line: Array, out: Array
) -> None:
    """The upper triangle of out (n, n) += amplitude·K, from the sums over columns among n rows."""
    widest_vectors()
    n, zero, factor = len(out), sums.dtype.type(0), sums.dtype.type(amplitude)
    for i in range(n):
        own, values, row = sums[i, i:n], line[: n - i], out[i, i:]
        own[0] = 0
        for j in range(len(own)):
            values[j] = own[j] = max(own[j], zero)
        _profile(values, root, shape)
        for j in range(len(own)):
            row[j] += factor * values[j]


@compiled
def to_upper_slopes(sums: Array, root: bool, shape: Array, G: Array, step: int) -> float:
    """Those sums become the slopes of G·k by them, and 0 back to the last multiple of `step` up to
    the diagonal. Returns Σ G·k over the upper triangle."""
    total = 0.0
    for i in range(len(G)):
        total += _slopes(sums[i, i:], G[i, i:], root, shape)
        for j in range(i - i % step, i + 1):
            sums[i, j] = 0
    return total
