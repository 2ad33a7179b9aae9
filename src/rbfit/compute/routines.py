"""Loops over vectors in registers, written in Python and compiled by Numba's LLVM.

Numba has no type for a vector, and takes a second to compile a loop. A routine's Python runs once,
on `Traced` values, and LLVM compiles what it emitted in some hundredths of a second. A routine
releases the GIL, and checks no shapes.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce, update_wrapper
from operator import mul
from typing import Any

import numpy as np
from llvmlite import ir

from rbfit.compute import machine_code
from rbfit.compute.traced import WHOLE, Traced

BYTES, DOUBLE = ir.IntType(8).as_pointer(), ir.DoubleType()
REALS = {4: ir.FloatType(), 8: DOUBLE}
NUMBERS: dict[Any, tuple[Any, Any]] = {
    int: (WHOLE, ctypes.c_int64),
    float: (DOUBLE, ctypes.c_double),
}
ARRAY = BYTES, ctypes.py_object
# The first fields of NumPy's PyArrayObject after Python's own, which are part of its stable ABI.
DATA, _, SHAPE, STRIDES = (object.__basicsize__ + 8 * field for field in range(4))


class Variable(Traced):
    """A value that a loop changes, by `set` or `+=`."""

    def __init__(self, first: Traced) -> None:
        super().__init__(first.builder, first.value)
        with self.builder.goto_entry_block():
            self.slot = self.builder.alloca(self._value.type)
        self.set(first)

    @property
    def value(self) -> Any:
        return self.builder.load(self.slot)

    def set(self, value: Traced | float) -> None:
        self.builder.store(self.like(value).value, self.slot)

    def __iadd__(self, other: Traced | float) -> "Variable":  # type: ignore[misc]
        self.set(self + other)
        return self


class Buffer:
    """A NumPy array, as a routine sees it."""

    def __init__(self, builder: Any, array: Any, dtype: np.dtype[Any], n_axes: int) -> None:
        self.builder, self.size, self.holds_vectors = builder, dtype.itemsize, False
        self.element = REALS[self.size] if dtype.kind == "f" else ir.IntType(8 * self.size)
        self._data = self._read(array, DATA, BYTES)
        self.shape, self._strides = (
            [Traced(builder, self._read(axes, 8 * axis, WHOLE)) for axis in range(n_axes)]
            for axes in (self._read(array, SHAPE, BYTES), self._read(array, STRIDES, BYTES))
        )

    def _read(self, start: Any, offset: int, kind: Any) -> Any:
        address = self.builder.gep(start, [WHOLE(offset)])
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()))

    def _pointer(self, index: Any, lanes: int) -> Any:
        """Axes that the index leaves out are at 0."""
        self.holds_vectors |= lanes > 1
        strides = (
            [*self._strides[:-1], self._strides[-1].like(self.size)] if lanes > 1 else self._strides
        )
        address = self._data
        for stride, at in zip(
            strides, index if isinstance(index, tuple) else [index], strict=False
        ):
            address = self.builder.gep(address, [(stride * at).value])
        kind = ir.VectorType(self.element, lanes) if lanes > 1 else self.element
        return self.builder.bitcast(address, kind.as_pointer())

    def vector(self, lanes: int, *index: Traced | int) -> Traced:
        """So many cells along the last axis, from this one on."""
        return Traced(self.builder, self.builder.load(self._pointer(index, lanes), align=self.size))

    def __getitem__(self, index: Any) -> Any:
        cell = self.vector(1, *index) if isinstance(index, tuple) else self.vector(1, index)
        return cell.astype(WHOLE) if cell.is_whole else cell

    def __setitem__(self, index: Any, value: Traced) -> None:
        pointer = self._pointer(index, value.lanes)
        self.builder.store(value.astype(self.element).value, pointer, align=self.size)

    def add(self, value: Traced, *index: Traced | int) -> None:
        self[index] = self.vector(value.lanes, *index) + value.astype(self.element)

    def has_gaps(self) -> Traced:
        """Between the cells of the last axis. NumPy leaves the strides of an empty array open."""
        steps = reduce(mul, self.shape[:-1], (self.shape[-1] - 1).clip(min=0))
        return steps * (self._strides[-1] - self.size) ** 2 > 0

    def zeros(self, lanes: int = 1) -> Traced:
        return Traced(self.builder, self.element(0)).spread(lanes)


class Code:
    """The control flow of the routine that is being written."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def whole(self, value: Traced | int) -> Traced:
        return Traced(self.builder, value.value if isinstance(value, Traced) else WHOLE(value))

    def range(self, *bounds: Traced | int, step: Traced | int = 1) -> Iterator[Traced]:
        """As Python's, but the body of the loop is traced once, and must not be left early."""
        start, stop = map(self.whole, (0, *bounds)[-2:])
        for _ in self.while_above(stop, at := Variable(start)):
            yield self.whole(at)
            at += step

    def spans(self, stop: Traced, size: Traced | int) -> Iterator[tuple[Traced, Traced]]:
        for first in self.range(stop, step=size):
            yield first, (first + size).clip(max=stop)

    def while_above(self, high: Traced, low: Traced | int) -> Iterator[None]:
        """A loop that lasts while high > low. One of them is a `Variable`."""
        builder = self.builder
        test, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch((high > low).value, body, end)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(end)

    @contextmanager
    def when(self, condition: Traced) -> Iterator[None]:
        with self.builder.if_then(condition.value):
            yield


class Routine:
    """A function of a `Code` and more arguments, which is called without the first.

    Arrays, ints and floats reach it as `Buffer`s and `Traced` numbers. Any other argument reaches
    it as it is, and each new value of one, like each new dtype, compiles the routine again."""

    def __init__(self, write: Callable[..., None]) -> None:
        update_wrapper(self, write)
        self.write = write
        self.compiled: dict[tuple[Any, ...], tuple[Any, list[int]]] = {}

    def __call__(self, *arguments: Any) -> None:
        if (found := self.compiled.get(kinds := tuple(map(_kind, arguments)))) is None:
            found = self.compiled[kinds] = self._load(kinds)
        function, passed = found
        if not function(*[arguments[place] for place in passed]):
            raise ValueError("vectors are read along an array's last axis, which must have no gaps")

    def _load(self, kinds: tuple[Any, ...]) -> tuple[Any, list[int]]:
        passed = [k for k, kind in enumerate(kinds) if isinstance(kind, tuple) or kind in NUMBERS]
        assert not any(isinstance(kind, np.generic) for kind in kinds)  # each value would compile
        name = f"{self.write.__module__}.{self.write.__name__}{kinds}"
        function = machine_code.function(name, partial(self._module, kinds, passed))
        types = [NUMBERS.get(kinds[k], ARRAY)[1] for k in passed]
        return ctypes.CFUNCTYPE(ctypes.c_bool, *types)(function), passed

    def _module(self, kinds: tuple[Any, ...], passed: list[int]) -> Any:
        signature = ir.FunctionType(
            ir.IntType(8), [NUMBERS.get(kinds[k], ARRAY)[0] for k in passed]
        )
        written = ir.Function(module := ir.Module(), signature, machine_code.ENTRY)
        builder, given = ir.IRBuilder(written.append_basic_block()), list(kinds)
        builder.branch(check := builder.append_basic_block())  # variables go before it
        builder.position_at_end(start := builder.append_basic_block())
        with builder.goto_block(check):
            for k, value in zip(passed, written.args, strict=True):
                given[k] = (
                    Traced(builder, value)
                    if kinds[k] in NUMBERS
                    else Buffer(builder, value, *kinds[k])
                )
        self.write(Code(builder), *given)
        builder.ret(signature.return_type(1))
        builder.position_at_end(check)
        for buffer in given:
            if isinstance(buffer, Buffer) and buffer.holds_vectors:
                with builder.if_then(buffer.has_gaps().value):
                    builder.ret(signature.return_type(0))
        builder.branch(start)
        return module


def _kind(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim
    return type(argument) if type(argument) in NUMBERS else argument
