"""Steps from sums over columns to a kernel's values, or to its slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import boolean, float64, void
from numba.core import cgutils
from numba.extending import intrinsic

from rbfit.arrays import Array
from rbfit.compute import profiles, traced
from rbfit.compute.compiler import ask_for_widest_vectors
from rbfit.compute.steps import StepKind
from rbfit.compute.traced import Traced
from rbfit.kernels import Algebraic, Decaying, Fused
from rbfit.kernels.algebraic import POWERS

# The kernels of a family that need a loop each, with the conditions that select them at run time.
Variants = Callable[[Any, Any, Callable[[int], Any]], list[tuple[Any, Fused]]]

# The sums become the kernel's values, in place.
PROFILE = StepKind(lambda real: void(real[::1], boolean, real[::1]), profiles, traced)
# The sums become the slopes of G·k by them, in place. It returns Σ G·k.
SLOPES = StepKind(lambda real: float64(real[::1], real[::1], boolean, real[::1]), profiles, traced)


def profile_step(kernel: Fused, dtype: type[np.floating]) -> int:
    return (algebraic if isinstance(kernel, Algebraic) else decaying)(dtype)


def slopes_step(kernel: Fused, dtype: type[np.floating]) -> int:
    return (algebraic_slopes if isinstance(kernel, Algebraic) else decaying_slopes)(dtype)


def _decaying_variants(builder: Any, root: Any, shape: Any) -> list[tuple[Any, Fused]]:
    """The shape is the rate, linear and quadratic. Without a root, "l1" stands for "squared"."""
    rate, linear, quadratic = map(shape, range(3))
    is_plain = builder.and_(linear.compare("==", 0), quadratic.compare("==", 0))
    return [
        (root, Decaying("", "l2", rate, linear, quadratic)),
        (builder.and_(builder.not_(root), is_plain), Decaying("", "l1", rate)),
        (builder.not_(builder.or_(root, is_plain)), Decaying("", "l1", rate, linear, quadratic)),
    ]


def _algebraic_variants(_builder: Any, _root: Any, shape: Any) -> list[tuple[Any, Fused]]:
    """The shape is the power."""
    return [(shape(0).compare("==", power), Algebraic("", power)) for power in POWERS]


def _loops(variants: Variants, with_slopes: bool) -> Any:
    """A compiled function of (line, G, root, shape), over as many sums in the line as G has. They
    become the kernel's values; or the slopes of G·k, and then it returns Σ G·k."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def array(number: int) -> Any:
            return context.make_array(signature.args[number])(context, builder, arguments[number])

        def read(array: Any, index: Any) -> Any:
            return Traced(builder, builder.load(cgutils.gep(builder, array.data, index)))

        ask_for_widest_vectors(builder.function)
        line, G, root, shape = array(0), array(1), arguments[2], array(3)
        total = cgutils.alloca_once_value(builder, context.get_constant(float64, 0))
        for condition, kernel in variants(builder, root, lambda index: read(shape, index)):
            with builder.if_then(condition), cgutils.for_range(builder, G.nitems) as loop:
                sums = read(line, loop.index)
                if with_slopes:
                    term, result = profiles.with_slopes(kernel, sums, read(G, loop.index), Traced)
                    term = builder.fpext(term.value, context.get_value_type(float64))
                    builder.store(builder.fadd(builder.load(total), term), total)
                else:
                    result = profiles.values(kernel, sums, Traced)
                builder.store(result.value, cgutils.gep(builder, line.data, loop.index))
        return builder.load(total)

    def typed(_context: Any, line: Any, G: Any, root: Any, shape: Any) -> Any:
        return float64(line, G, root, shape), generate

    return intrinsic(typed)


_decaying = _loops(_decaying_variants, with_slopes=False)
_decaying_slopes = _loops(_decaying_variants, with_slopes=True)
_algebraic = _loops(_algebraic_variants, with_slopes=False)
_algebraic_slopes = _loops(_algebraic_variants, with_slopes=True)


@PROFILE.step
def decaying(line: Array, root: bool, shape: Array) -> None:
    _decaying(line, line, root, shape)


@PROFILE.step
def algebraic(line: Array, root: bool, shape: Array) -> None:
    _algebraic(line, line, root, shape)


@SLOPES.step
def decaying_slopes(line: Array, G: Array, root: bool, shape: Array) -> Any:
    for j in range(len(G), len(line)):
        line[j] = 0
    return _decaying_slopes(line, G, root, shape)


@SLOPES.step
def algebraic_slopes(line: Array, G: Array, root: bool, shape: Array) -> Any:
    for j in range(len(G), len(line)):
        line[j] = 0
    return _algebraic_slopes(line, G, root, shape)
