"""Numbers whose arithmetic emits LLVM instructions, so that a plain formula becomes compiled code.

The C library's exp and log are calls that take one number at a time, so they are series here.
"""

import math
from collections.abc import Sequence
from functools import cache, partialmethod, reduce
from operator import mul
from typing import Any

from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

WHOLE, LANE = ir.IntType(64), ir.IntType(32)
# By the width of a float: the bits of its mantissa, and the bias of its exponent.
FORMATS = {32: (23, 127), 64: (52, 1023)}
EXP_DEGREES = {32: 5, 64: 11}  # the series end near each precision's rounding
LOG_TERMS = {32: 5, 64: 10}
IN_ORDER = ("contract",)  # these flags let LLVM fuse a product with a sum, but not reorder them


class Traced:
    """A number or a vector of them, in the function that `builder` is writing. Python's numbers
    take its type, and a number beside a vector is spread over its lanes."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self._value = builder, value
        self.lanes: int = getattr(value.type, "count", 1)
        self.element = getattr(value.type, "element", value.type)
        self.is_whole = isinstance(self.element, ir.IntType)
        self.bits = (
            self.element.width if self.is_whole else 32 + 32 * (self.element == ir.DoubleType())
        )

    @property
    def value(self) -> Any:
        return self._value

    def _new(self, value: Any) -> "Traced":
        return Traced(self.builder, value)

    def _type(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.lanes > 1 else element

    def like(self, other: "Traced | float") -> "Traced":
        """`other`, with at least as many lanes as this has."""
        if not isinstance(other, Traced):
            other = self._new(self.element(int(other) if self.is_whole else float(other)))
        return other.spread(self.lanes)

    def spread(self, lanes: int) -> "Traced":
        if self.lanes >= lanes:
            return self
        empty = ir.VectorType(self.element, 1)(ir.Undefined)
        return self._new(self.builder.insert_element(empty, self.value, LANE(0)))._take([0] * lanes)

    def _take(self, lanes: Sequence[int]) -> "Traced":
        value, mask = self.value, ir.VectorType(LANE, len(lanes))(list(lanes))
        return self._new(self.builder.shuffle_vector(value, value, mask))

    def parts(self, lanes: int) -> list["Traced"]:
        """This vector, cut into shorter ones."""
        return [self._take(range(first, first + lanes)) for first in range(0, self.lanes, lanes)]

    def __getitem__(self, lane: "Traced | int") -> "Traced":
        place = lane.value if isinstance(lane, Traced) else LANE(lane)
        return self._new(self.builder.extract_element(self.value, place))

    def sum(self) -> "Traced":
        """Over the lanes, by halves."""
        if self.lanes == 2:
            return self[0] + self[1]
        first, second = self.parts(self.lanes // 2)
        return (first + second).sum()

    def astype(self, element: Any) -> "Traced":
        """A float becomes whole towards 0. A byte or a condition has no sign."""
        builder, to_whole = self.builder, isinstance(element, ir.IntType)
        if self.is_whole != to_whole:
            cast = builder.fptosi if to_whole else builder.sitofp
        elif not to_whole:
            cast = builder.fpext if element == ir.DoubleType() else builder.fptrunc
        elif element.width < self.bits:
            cast = builder.trunc
        else:
            cast = builder.sext if self.bits > 8 else builder.zext
        return self._new(cast(self.value, self._type(element)))

    def _operands(self, other: "Traced | float") -> list[Any]:
        other = self.like(other)
        return [self.spread(other.lanes).value, other.value]

    def _emit(self, name: str, other: "Traced | float", reflected: bool = False) -> Any:
        operands = self._operands(other)[:: -1 if reflected else 1]
        if self.is_whole:
            return self._new(getattr(self.builder, name)(*operands))
        return self._new(getattr(self.builder, f"f{name}")(*operands, flags=IN_ORDER))

    def _compare(self, relation: str, other: "Traced | float") -> Any:
        """A condition, which is false for NaN."""
        compare = self.builder.icmp_signed if self.is_whole else self.builder.fcmp_ordered
        return self._new(compare(relation, *self._operands(other)))

    __add__ = __radd__ = partialmethod(_emit, "add")
    __mul__ = __rmul__ = partialmethod(_emit, "mul")
    __sub__ = partialmethod(_emit, "sub")
    __rsub__ = partialmethod(_emit, "sub", reflected=True)
    __truediv__ = partialmethod(_emit, "div")
    __rtruediv__ = partialmethod(_emit, "div", reflected=True)
    __floordiv__ = partialmethod(_emit, "udiv")
    __mod__ = partialmethod(_emit, "urem")
    __lshift__ = partialmethod(_emit, "shl")
    __rshift__ = partialmethod(_emit, "lshr")
    equals = partialmethod(_compare, "==")
    __gt__ = partialmethod(_compare, ">")
    __ge__ = partialmethod(_compare, ">=")
    __lt__ = partialmethod(_compare, "<")
    __le__ = partialmethod(_compare, "<=")

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known until the code runs")

    def __neg__(self) -> Any:
        return self * -1

    def __pow__(self, exponent: int) -> Any:
        assert exponent >= 0
        return reduce(mul, [self] * exponent, 1)

    @staticmethod
    def where(condition: "Traced", first: Any, second: Any) -> "Traced":
        x = (first if isinstance(first, Traced) else second).spread(condition.lanes)
        return x._new(x.builder.select(condition.value, x.like(first).value, x.like(second).value))

    def clip(self, min: "Traced | float | None" = None, max: "Traced | float | None" = None) -> Any:
        x = self if min is None else self.where(self > min, self, min)
        return x if max is None else x.where(x < max, x, max)

    def _intrinsic(self, name: str) -> "Traced":
        module, kind = self.builder.module, self._type(self.element)
        name = f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f{self.bits}"
        function = module.globals.get(name) or ir.Function(
            module, ir.FunctionType(kind, [kind]), name
        )
        return self._new(self.builder.call(function, [self.value]))

    def __abs__(self) -> "Traced":
        return self._intrinsic("fabs")

    def sqrt(self) -> "Traced":
        return self._intrinsic("sqrt")

    def _bits(self) -> "Traced":
        return self._new(self.builder.bitcast(self.value, self._type(ir.IntType(self.bits))))

    def _from_bits(self, bits: "Traced") -> "Traced":
        return self._new(self.builder.bitcast(bits.value, self._type(self.element)))

    def exp2(self) -> "Traced":
        """For −120 ≤ x ≤ 0, as 2ⁿ·2ʳ with a whole n and a series in r."""
        mantissa, bias = FORMATS[self.bits]
        # Adding 1.5·2^mantissa rounds to a whole number and leaves it in the lowest bits.
        shifted = self + (shifter := 1.5 * 2**mantissa + bias)
        series = _horner(_powers_of_two(EXP_DEGREES[self.bits]), self - (shifted - shifter))
        return series * self._from_bits(shifted._bits() << mantissa)

    def log(self) -> "Traced":
        """log(2ⁿ·m) as n·ln 2 + 2·atanh((m − 1)/(m + 1)), with √½ ≤ m < √2."""
        (mantissa, bias), bits = FORMATS[self.bits], self._bits()
        n = ((bits + round((2 - math.sqrt(2)) * 2**mantissa)) >> mantissa) - bias
        m = self._from_bits(bits - (n << mantissa))
        ratio = (m - 1) / (m + 1)
        series = _horner([2 / (2 * k + 1) for k in range(LOG_TERMS[self.bits])], ratio * ratio)
        twos = n.astype(LANE).astype(self.element)  # AVX2 converts no wider
        return twos * math.log(2) + series * ratio


def _horner(coefficients: Sequence[float], x: Traced) -> Any:
    return reduce(lambda total, next_: total * x + next_, reversed(coefficients))


@cache
def _powers_of_two(degree: int) -> list[float]:
    """The coefficients of 2ʳ for |r| ≤ ½: Taylor's, economized by Chebyshev's. It is exact at 0."""
    slope = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    short = slope.convert([-0.5, 0.5], Chebyshev).cutdeg(degree - 1)
    return [1.0, *map(float, short.convert(kind=Polynomial).coef.real)]
