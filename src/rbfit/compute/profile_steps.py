"""Steps from sums over columns to a kernel's values, or to its slopes."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import boolean, float64, void
from numba.extending import intrinsic

from rbfit.arrays import Array
from rbfit.compute.compiler import inner, widest_vectors
from rbfit.compute.distances import CUTOFF
from rbfit.compute.steps import StepKind
from rbfit.kernels import Algebraic, Fused

# The sums become the kernel's values, in place.
PROFILE = StepKind(lambda real: void(real[::1], boolean, real[::1]))
# The sums become the slopes of G·k by them, in place. It returns Σ G·k.
SLOPES = StepKind(lambda real: float64(real[::1], real[::1], boolean, real[::1]))


def profile_step(kernel: Fused, dtype: type[np.floating]) -> int:
    return (algebraic if isinstance(kernel, Algebraic) else decaying)(dtype)


def slopes_step(kernel: Fused, dtype: type[np.floating]) -> int:
    return (algebraic_slopes if isinstance(kernel, Algebraic) else decaying_slopes)(dtype)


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


@PROFILE.step
def algebraic(values: Array, root: bool, shape: Array) -> None:
    """`shape` is the power."""
    _algebraic(values, shape[0])


@PROFILE.step
def decaying(values: Array, root: bool, shape: Array) -> None:
    """`shape` is the rate, linear and quadratic."""
    widest_vectors()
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


@SLOPES.step
def algebraic_slopes(line: Array, G: Array, root: bool, shape: Array) -> float:
    widest_vectors()
    real, power = line.dtype.type, shape[0]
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


@SLOPES.step
def decaying_slopes(line: Array, G: Array, root: bool, shape: Array) -> float:
    widest_vectors()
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
