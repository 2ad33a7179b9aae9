"""Numba, for loops that are no routines. It is slow to import, so only their modules import this.

The loops are serial and release the GIL: Numba's own thread pools abort after a fork or under
concurrent callers. They check no shapes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import config, njit, types
from numba.extending import intrinsic

from rbfit.compute.traced import Traced
from rbfit.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# All of fastmath but "ninf" and "nnan", with which LLVM drops any test for infinity or NaN.
FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
OPTIONS = {"nogil": True, "fastmath": FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def _refuse(*_: Any) -> None:
    raise InputError("This needs compiled loops, and NUMBA_DISABLE_JIT turns them off. Unset it.")


def compiled(function: Function) -> Function:
    """Compiles a loop, and caches it on disk if any folder for that can be written."""
    if config.DISABLE_JIT:
        return cast(Function, _refuse)
    dispatcher = njit(**OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """Compiles a loop that only loops of the same file can call, in half the time."""
    return cast(Function, njit(**OPTIONS, no_cpython_wrapper=True)(function))


def ask_for_widest_vectors(function: Any) -> None:
    """llvmlite's own `add` takes no attribute with a value, so this goes to the set beneath it.
    If llvmlite ever keeps or writes them another way, only some speed is lost. Numba's public
    way, NUMBA_CPU_FEATURES, would change the user's own compiled code too."""
    attribute, held = '"prefer-vector-width"="512"', getattr(function, "attributes", None)
    if not isinstance(held, set):
        return
    set.add(held, attribute)
    with suppress(Exception):
        if attribute in str(function).split():
            return
    set.discard(held, attribute)


def _widest_vectors(_context: Any) -> Any:
    """Lets the calling loop use 512-bit vectors, which LLVM avoids on Intel unless it is asked."""

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        ask_for_widest_vectors(builder.function)
        return context.get_dummy_value()

    return types.none(), generate


widest_vectors = intrinsic(_widest_vectors)


def _exp2(_context: Any, x: Any) -> Any:
    """`Traced.exp2`, which a loop can take in vectors."""
    return x(x), lambda _context, builder, _signature, given: Traced(builder, *given).exp2().value


exp2 = intrinsic(_exp2)
