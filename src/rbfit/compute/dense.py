"""Dense factorizations, in place and on our own threads.

SciPy's Python wrappers of LAPACK hold the GIL, and OpenBLAS's threads wait by spinning, which made
a factorization ten times slower beside one other busy process. So we call SciPy's LAPACK directly,
one thread a block. Matrices are float64 in Fortran order. Of a symmetric one, only the lower
triangle is read or written.
"""

import ctypes
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices

PANEL = 192
REFLECTORS = 48
MOST_ROWS_PER_TASK = 1024
SMALLEST_THREADED = 700


@cache
def _routine(name: str, n_arguments: int) -> Any:
    library = "blas" if name in ("dgemm", "dger", "dsyrk", "dtrsm") else "lapack"
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, *arguments: Any) -> None:
    """A matrix stands for its address and its leading dimension."""
    pointers: list[Any] = []
    for argument in arguments:
        match argument:
            case np.ndarray(ndim=1):
                pointers.append(argument.ctypes.data)
            case np.ndarray():
                height, width = argument.shape
                assert argument.dtype == np.float64
                assert height <= 1 or width == 0 or argument.strides[0] == 8
                leading = max(1, height, argument.strides[1] // 8)
                pointers += [argument.ctypes.data, ctypes.byref(ctypes.c_int(leading))]
            case str():
                pointers.append(argument.encode())
            case int():
                pointers.append(ctypes.byref(ctypes.c_int(argument)))
            case float():
                pointers.append(ctypes.byref(ctypes.c_double(argument)))
            case _:
                pointers.append(ctypes.byref(argument))
    _routine(name, len(pointers))(*pointers)


def subtract_square(A: Array, B: Array) -> None:
    """A −= B·Bᵀ"""
    _call("dsyrk", "L", "N", *B.shape, -1.0, B, 1.0, A)


def gram(A: Array, weights: Array, resources: Resources) -> Array:
    """Aᵀ·diag(weights)·A, both triangles. Rows of zero weight cost nothing."""
    size, counted = A.shape[1], np.flatnonzero(weights)
    out = np.zeros((size, size), order="F")
    if size < SMALLEST_THREADED // 2:
        resources = replace(resources, threads=1)

    def add(rows: Array, panel: slice) -> None:
        right, left, block = rows[panel], rows[panel.start :], out[panel.start :, panel]
        _call("dgemm", "N", "T", *block.shape, rows.shape[1], 1.0, left, right, 1.0, block)

    for part in row_slices(len(counted), MOST_ROWS_PER_TASK):
        rows = np.multiply(A[counted[part]], np.sqrt(weights[counted[part], None]), order="C")
        resources.run(partial(add, rows.T), row_slices(size, PANEL))
    _mirror(out)
    return out


def solve_lower(L: Array, B: Array, transposed: bool = False) -> None:
    """B ← L⁻¹B, or L⁻ᵀB"""
    _call("dtrsm", "L", "L", "T" if transposed else "N", "N", *B.shape, 1.0, L, B)


def solve_upper_from_right(B: Array, L: Array) -> None:
    """B ← B·L⁻ᵀ"""
    _call("dtrsm", "R", "L", "T", "N", *B.shape, 1.0, L, B)


def cholesky(A: Array, resources: Resources) -> bool:
    """A ← L, with A = LLᵀ. False if A is not positive definite."""
    if resources.device is not None:
        from rbfit.compute import device

        return device.cholesky(A, resources.device)
    size = len(A)
    step = PANEL if size >= SMALLEST_THREADED else size
    status = ctypes.c_int()

    def update(previous: slice, panel: slice, rows: slice) -> None:
        done = slice(panel.start)
        if rows == panel:
            subtract_square(A[panel, panel], A[panel, done])
            _call("dpotrf", "L", panel.stop - panel.start, A[panel, panel], status)
        elif panel.start:
            solve_upper_from_right(A[rows, previous], A[previous, previous])
            block = A[rows, panel]
            shape = (*block.shape, panel.start)
            _call("dgemm", "N", "T", *shape, -1.0, A[rows, done], A[panel, done], 1.0, block)

    # A panel's division waits for the next one's update, so the threads meet once a panel.
    for previous, panel in pairwise([slice(0), *row_slices(size, step)]):
        height = min(MOST_ROWS_PER_TASK, 1 + (size - panel.stop) // (2 * resources.threads))
        solve_upper_from_right(A[panel, previous], A[previous, previous])
        below = row_slices(size, height, start=panel.stop)
        resources.run(partial(update, previous, panel), [*below, panel])
        if status.value:
            return False
    return True


def inverse_diagonal(L: Array, resources: Resources) -> Array:
    """The diagonal of (LLᵀ)⁻¹: the squared norms of L⁻¹'s columns."""

    def norms(panel: slice) -> Array:
        columns = np.eye(len(L) - panel.start, panel.stop - panel.start, order="F")
        solve_lower(L[panel.start :, panel.start :], columns)
        return np.einsum("ij,ij->j", columns, columns)

    if len(L) < SMALLEST_THREADED:
        resources = Resources()
    return np.concatenate(list(resources.map(norms, row_slices(len(L), PANEL // 2))))


def invert(L: Array) -> None:
    """L ← (LLᵀ)⁻¹, both triangles"""
    _call("dpotri", "L", len(L), L, ctypes.c_int())
    _mirror(L)


def _mirror(L: Array) -> None:
    for panel in row_slices(len(L), 64):
        L[panel, panel] = np.tril(L[panel, panel]) + np.tril(L[panel, panel], -1).T
        L[panel, panel.stop :] = L[panel.stop :, panel].T


def subtract_outer(A: Array, left: Array, right: Array) -> None:
    """A −= left·rightᵀ, both triangles"""
    _call("dger", *A.shape, -1.0, np.ascontiguousarray(left), 1, np.ascontiguousarray(right), 1, A)


def project_out(K: Array, Q: Array) -> Array:
    """K ← K − Q·Cᵀ − C·Qᵀ in both triangles, and C is returned.

    For vectors orthogonal to Q's orthonormal columns, K's quadratic form stays. Along those columns
    it becomes a positive multiple of the identity, of about the size of its entries.
    """
    product, size = K @ Q, np.abs(K[:, 0]).mean() or 1.0
    C = product - Q @ (Q.T @ product + size * np.eye(Q.shape[1])) / 2
    left, right = np.asfortranarray(np.c_[Q, C]), np.asfortranarray(np.c_[C, Q])
    _call("dgemm", "N", "T", *K.shape, left.shape[1], -1.0, left, right, 1.0, K)
    return C


def fold_rows(R: Array, rows: Array, resources: Resources, triangular: bool = False) -> None:
    """R ← the upper triangle of the QR factorization of R stacked on `rows`, which is spent."""
    if resources.device is not None:
        from rbfit.compute import device

        device.fold_rows(R, rows, resources.device)
        return
    size = len(R)
    if size < SMALLEST_THREADED:
        resources = Resources()

    def reflect(reflectors: Array, T: Array, panel: slice, columns: slice) -> None:
        below, width = rows[: len(reflectors), columns], len(T)
        work = np.empty(width * below.shape[1])
        shape = (*below.shape, width, 0, width)
        arrays = (reflectors, T, R[panel, columns], below, work)
        _call("dtpmqrt", "L", "T", *shape, *arrays, ctypes.c_int())

    for panel in row_slices(size, REFLECTORS):
        reflectors = rows[: panel.stop if triangular else None, panel]
        width = reflectors.shape[1]
        T = np.zeros((width, width), order="F")
        _call("dtpqrt2", *reflectors.shape, 0, R[panel, panel], reflectors, T, ctypes.c_int())
        step = 1 + (size - panel.stop) // resources.threads
        resources.run(partial(reflect, reflectors, T, panel), row_slices(size, step, panel.stop))


class Cholesky:
    """L with LLᵀ = K + diag(noise), in the place of K."""

    def __init__(self, K: Array, noise: Array, resources: Resources) -> None:
        self.L, self.resources = K.T, resources  # K is symmetric, so this is K in LAPACK's order
        np.einsum("ii->i", self.L)[:] += noise
        self.exists = cholesky(self.L, resources)

    def divided(self, B: Array, transposed: bool = False) -> Array:
        out = np.array(B, order="F")
        solve_lower(self.L, out, transposed)
        return out

    def inverse_diagonal(self) -> Array:
        return inverse_diagonal(self.L, self.resources)
