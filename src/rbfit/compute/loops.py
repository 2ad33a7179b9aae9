"""Compiled loops over one tile of a kernel matrix, small enough to stay in cache.

They are serial and release the GIL: Numba's own thread pools abort after a fork or under
concurrent callers. They check no shapes. Numba's cache notices changes to one file only, so
everything that they inline lives here.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit
from numba.extending import intrinsic

from rbfit.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# How a tile's distances are found: column by column, or as ‖x‖² − 2⟨x, c⟩ + ‖c‖² by BLAS.
ABSOLUTE, SQUARED, EXPANDED = range(3)
COLUMN_STEP = 4
# exp(−50) is 2e-22. Beyond it the kernel is exactly 0, which keeps slow subnormals away.
CUTOFF = 50.0
# Below this share of ‖x‖², the expanded square has lost three digits and is computed again.
CANCELLATION = 1e-3
MOST_OUTPUTS_WITHOUT_BLAS = 4


def compiled(function: Function) -> Function:
    options = {"nogil": True, "cache": True, "fastmath": True, "error_model": "numpy"}
    return cast(Function, njit(**options)(function))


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


exp = intrinsic(_vectorizable_exp)


@compiled
def _distances_by_column(rows: Array, centres: Array, absolute: bool, tile: Array) -> None:
    for i in range(tile.shape[0]):
        for j in range(tile.shape[1]):
            tile[i, j] = 0
    for step in range(len(centres) // COLUMN_STEP):
        k = step * COLUMN_STEP
        c0, c1, c2, c3 = centres[k], centres[k + 1], centres[k + 2], centres[k + 3]
        for i in range(len(rows)):
            x0, x1, x2, x3 = rows[i, k], rows[i, k + 1], rows[i, k + 2], rows[i, k + 3]
            line = tile[i]
            if absolute:
                for j in range(len(line)):
                    line[j] += abs(x0 - c0[j]) + abs(x1 - c1[j]) + abs(x2 - c2[j]) + abs(x3 - c3[j])
            else:
                for j in range(len(line)):
                    a, b, c, d = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                    line[j] += a * a + b * b + c * c + d * d


@compiled
def _distances_by_product(rows: Array, centres: Array, tile: Array) -> None:
    """A row is (x, ‖x‖², 1) and a centre (−2c, 1, ‖c‖²)."""
    np.dot(rows, centres, tile)
    n_columns = rows.shape[1] - 2
    for i in range(len(rows)):
        line = tile[i]
        floor = tile.dtype.type(CANCELLATION) * rows[i, n_columns]
        cancelled = False
        for j in range(len(line)):
            cancelled |= line[j] < floor
        if cancelled:
            for j in range(len(line)):
                if line[j] < floor:
                    line[j] = 0
                    for k in range(n_columns):
                        line[j] += (rows[i, k] + 0.5 * centres[k, j]) ** 2


@compiled
def _profile(values: Array, root: bool, shape: Array) -> None:
    """Distances to kernel values, in place. `shape` is a Decaying's rate, linear and quadratic."""
    real = values.dtype.type
    rate, linear, quadratic = shape[0], shape[1], shape[2]
    if root:
        for j in range(len(values)):
            values[j] = np.sqrt(values[j])
    for j in range(len(values)):
        r = min(rate * values[j], real(CUTOFF))
        value = (real(1) + r * (linear + r * quadratic)) * exp(-r)
        values[j] = value if r < real(CUTOFF) else real(0)


@compiled
def _fill_tile(
    rows: Array, centres: Array, method: int, root: bool, shape: Array, tile: Array
) -> None:
    if method == EXPANDED:
        _distances_by_product(rows, centres, tile)
    else:
        _distances_by_column(rows, centres, method == ABSOLUTE, tile)
    _profile(tile.reshape(-1), root, shape)


@compiled
def fill_block(
    rows: Array, panels: Array, method: int, root: bool, shape: Array, workspace: Array, out: Array
) -> None:
    """out (n, m) = K. `panels` (p, d, width) holds the centres, transposed and padded."""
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


@compiled
def _add_product(tile: Array, vectors: Array, out: Array) -> None:
    """out (n, t) += tile (n, width) · vectors (t, width)ᵀ."""
    if len(vectors) > MOST_OUTPUTS_WITHOUT_BLAS:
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


@compiled
def add_weighted_sum(
    rows: Array,
    panels: Array,
    method: int,
    root: bool,
    shape: Array,
    workspace: Array,
    vectors: Array,
    out: Array,
) -> None:
    """out (n, t) += K·V, with V in panels (p, t, width). Panels are summed in double."""
    height = len(workspace)
    for panel in range(len(panels)):
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            _fill_tile(batch, panels[panel], method, root, shape, tile)
            _add_product(tile, vectors[panel], out[start : start + height])


@compiled
def _add_transposed_product(tile: Array, vectors: Array, out: Array) -> None:
    """out (t, width) += vectors (n, t)ᵀ · tile (n, width)."""
    if len(out) > MOST_OUTPUTS_WITHOUT_BLAS:
        product = np.dot(vectors.T, tile)
        for t in range(len(out)):
            for j in range(tile.shape[1]):
                out[t, j] += product[t, j]
        return
    for t in range(len(out)):
        for i in range(len(tile)):
            line, factor = out[t], vectors[i, t]
            for j in range(len(line)):
                line[j] += factor * tile[i, j]


@compiled
def add_both_sums(
    rows: Array,
    panels: Array,
    method: int,
    root: bool,
    shape: Array,
    workspace: Array,
    vectors: Array,
    out: Array,
    row_vectors: Array,
    mirrored: Array,
) -> None:
    """As `add_weighted_sum`, and from the same tiles mirrored (p, t, width) += Kᵀ·row_vectors."""
    height = len(workspace)
    for panel in range(len(panels)):
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            _fill_tile(batch, panels[panel], method, root, shape, tile)
            _add_product(tile, vectors[panel], out[start : start + height])
            _add_transposed_product(tile, row_vectors[start : start + height], mirrored[panel])


@compiled
def pull_back(
    rows: Array, columns: Array, method: int, root: bool, shape: Array, G: Array, out: Array
) -> float:
    """Returns Σ G·K for the K of `rows` with themselves, and puts its gradient by them in `out`.

    `columns` is `rows` transposed, and G is symmetric.
    """
    real = rows.dtype.type
    rate, linear, quadratic = shape[0], shape[1], shape[2]
    tile = np.empty((1, len(rows)), rows.dtype)
    line = tile[0]
    total = 0.0
    for i in range(len(rows)):
        _distances_by_column(rows[i : i + 1], columns, method == ABSOLUTE, tile)
        for j in range(len(line)):
            distance = np.sqrt(line[j]) if root else line[j]
            r = min(rate * distance, real(CUTOFF))
            decay = real(G[i, j]) * exp(-r)
            polynomial = real(1) + r * (linear + r * quadratic)
            total += polynomial * decay
            slope = rate * (linear + real(2) * quadratic * r - polynomial) * decay
            # By the sum over columns, which is the distance or its square.
            line[j] = slope / (real(2) * max(distance, real(1e-6))) if root else slope
        for k in range(out.shape[1]):
            x, column, pull = rows[i, k], columns[k], real(0)
            if method == ABSOLUTE:
                for j in range(len(line)):
                    above = line[j] if x > column[j] else real(0)
                    pull += above - (line[j] if x < column[j] else real(0))
            else:
                for j in range(len(line)):
                    pull += real(2) * line[j] * (x - column[j])
            out[i, k] = 2 * pull  # the row stands on both sides of K
    return total
