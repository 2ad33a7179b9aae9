"""Compiled loops that others call by their address.

Numba compiles every branch of a loop, and optimizes a callee once more inside each caller. A step
is compiled alone, once for each precision, and only when a kernel needs it.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any
from zlib import crc32

from llvmlite import ir
from numba import cfunc, from_dtype, types
from numba.extending import intrinsic

from rbfit.compute.compiler import OPTIONS

# From a precision to the address of the step in this process. It must never be saved or sent.
Step = Callable[[Any], int]


class StepKind:
    """Steps with one signature, which `signature` gives for a precision."""

    def __init__(self, signature: Callable[[Any], Any], *sources: Any) -> None:
        """`sources` are other modules whose code is compiled into the steps."""
        self.signature = signature
        self.code = b"".join(module.__loader__.get_data(module.__file__) for module in sources)

        def call(_context: Any, address: Any, arguments: Any) -> Any:
            """Compiles only if the arguments are laid out as the steps take them."""
            expected = signature(arguments[0].dtype)
            if tuple(map(_layout, arguments)) != expected.args:
                return None
            return expected.return_type(address, arguments), _call

        self.call = intrinsic(call)

    def step(self, function: Callable[..., Any]) -> Step:
        by_dtype, lock = dict[Any, Any](), Lock()
        if self.code:  # Numba's cache goes by this name, and watches only the step's own file
            function.__qualname__ += f"-{crc32(self.code):x}"

        def address(dtype: Any) -> int:
            if dtype not in by_dtype:
                with lock:
                    by_dtype[dtype] = by_dtype.get(dtype) or self._compiled(
                        function, from_dtype(dtype)
                    )
            return int(by_dtype[dtype].address)

        return address

    def _compiled(self, function: Callable[..., Any], real: Any) -> Any:
        options = OPTIONS | {"no_cfunc_wrapper": False}
        try:
            return cfunc(self.signature(real), cache=True, **options)(function)
        except RuntimeError:  # no folder for the cache can be written
            return cfunc(self.signature(real), **options)(function)


def _layout(kind: Any) -> Any:
    """An input may be read-only, as a broadcast or a memory map is. That changes no layout."""
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else types.unliteral(kind)


def _call(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    address, packed = given
    arguments = [builder.extract_value(packed, k) for k in range(len(signature.args[1]))]
    result = context.get_value_type(signature.return_type)
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)
