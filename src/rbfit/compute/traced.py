"""Numbers whose arithmetic emits LLVM instructions, so that a plain formula becomes compiled code.

The C library's exp and log are calls that LLVM cannot vectorize, so they are series here.
"""

import math
from functools import partialmethod, reduce
from operator import mul
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

# By the width of a float: the bits of its mantissa, and the bias of its exponent.
FORMATS = {32: (23, 127), 64: (52, 1023)}
EXP_DEGREES = {32: 6, 64: 12}  # the series end near each precision's rounding
LOG_TERMS = {32: 5, 64: 10}
IN_ORDER = ("contract",)  # these flags let LLVM fuse a product with a sum, but not reorder them


class Traced:
    """A float in the function that `builder` is writing. Python's numbers take its precision."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.bits = 32 if value.type == ir.FloatType() else 64

    def _operand(self, other: "Traced | float") -> Any:
        return other.value if isinstance(other, Traced) else self.value.type(float(other))

    def _emit(self, instruction: str, other: "Traced | float", reflected: bool = False) -> Any:
        operands = [self.value, self._operand(other)][:: -1 if reflected else 1]
        return Traced(self.builder, getattr(self.builder, instruction)(*operands))

    def compare(self, relation: str, other: "Traced | float") -> Any:
        """An LLVM condition, which is false for NaN."""
        return self.builder.fcmp_ordered(relation, self.value, self._operand(other))

    __add__ = __radd__ = partialmethod(_emit, "fadd")
    __mul__ = __rmul__ = partialmethod(_emit, "fmul")
    __sub__ = partialmethod(_emit, "fsub")
    __rsub__ = partialmethod(_emit, "fsub", reflected=True)
    __truediv__ = partialmethod(_emit, "fdiv")
    __rtruediv__ = partialmethod(_emit, "fdiv", reflected=True)
    __gt__ = partialmethod(compare, ">")
    __le__ = partialmethod(compare, "<=")

    def __neg__(self) -> Any:
        return self._emit("fmul", -1)

    def __pow__(self, exponent: int) -> Any:
        assert exponent >= 0
        return reduce(mul, [self] * exponent, 1)

    @staticmethod
    def where(condition: Any, first: Any, second: Any) -> "Traced":
        x = first if isinstance(first, Traced) else second
        return Traced(x.builder, x.builder.select(condition, x._operand(first), x._operand(second)))

    def clip(self, min: float | None = None, max: float | None = None) -> "Traced":
        x = self if min is None else self.where(self.compare(">", min), self, min)
        return x if max is None else x.where(x.compare("<", max), x, max)

    def sqrt(self) -> "Traced":
        function = self.builder.module.declare_intrinsic("llvm.sqrt", [self.value.type])
        return Traced(self.builder, self.builder.call(function, [self.value]))

    def _multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=IN_ORDER), c, flags=IN_ORDER)

    def exp(self) -> "Traced":
        """For −80 ≤ x ≤ 0, as 2ⁿ·exp(x − n·ln 2) with a Taylor series."""
        builder, real, whole = self.builder, self.value.type, ir.IntType(self.bits)
        (mantissa, bias), degree = FORMATS[self.bits], EXP_DEGREES[self.bits]
        # Adding 1.5·2^mantissa rounds to a whole number and leaves it in the lowest bits.
        shifter = real(1.5 * 2**mantissa + bias)
        shifted = self._multiply_add(self.value, real(1 / math.log(2)), shifter)
        n = builder.fsub(shifted, shifter, flags=IN_ORDER)
        remainder = self._multiply_add(n, real(-math.log(2)), self.value)
        series = real(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = self._multiply_add(series, remainder, real(1 / math.factorial(power)))
        twos = builder.bitcast(builder.shl(builder.bitcast(shifted, whole), whole(mantissa)), real)
        return Traced(builder, builder.fmul(series, twos, flags=IN_ORDER))

    def log(self) -> "Traced":
        """log(2ⁿ·m) as n·ln 2 + 2·atanh((m − 1)/(m + 1)), with √½ ≤ m < √2."""
        builder, real, whole = self.builder, self.value.type, ir.IntType(self.bits)
        (mantissa, bias), n_terms = FORMATS[self.bits], LOG_TERMS[self.bits]
        bits = builder.bitcast(self.value, whole)
        carried = builder.add(bits, whole(round((2 - math.sqrt(2)) * 2**mantissa)))
        n = builder.sub(builder.lshr(carried, whole(mantissa)), whole(bias))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, whole(mantissa))), real)
        ratio = builder.fdiv(builder.fsub(m, real(1)), builder.fadd(m, real(1)))
        square, series = builder.fmul(ratio, ratio), real(2 / (2 * n_terms - 1))
        for term in reversed(range(n_terms - 1)):
            series = self._multiply_add(series, square, real(2 / (2 * term + 1)))
        twos = builder.sitofp(builder.trunc(n, ir.IntType(32)), real)  # AVX2 converts no wider
        whole_part = builder.fmul(twos, real(math.log(2)))
        return Traced(builder, builder.fadd(whole_part, builder.fmul(series, ratio)))


def _exp(_context: Any, x: Any) -> Any:
    """`Traced.exp`, for a loop that is written in Numba."""
    return x(x), lambda _context, builder, _signature, given: Traced(builder, *given).exp().value


exp = intrinsic(_exp)
