"""Kernel products and factorizations in PyTorch. Only vectors and small results come back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.compute.matrix import BasisMatrix, BoundRows, Parts
from rbfit.compute.resources import Resources, row_slices
from rbfit.errors import InputError
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis

TILES_AT_ONCE = 6  # a tile, and the temporaries of its profile
MAX_ENTRIES = {"cpu": 2**20, "cuda": 2**28}  # of a tile
MAX_CDIST_ENTRIES = 2**24 - 1  # of one call, beyond which it fails on ROCm
COPIES_IN_A_QR = 3  # the rows, their stack and its factorization
MIN_FOLDED_ROWS = 64  # at once, since each fold factorizes the whole triangle again
# Below this share of ‖x‖², the expanded square has lost three digits and is computed again.
CANCELLATION = 1e-3
OUT_OF_MEMORY = (torch.cuda.OutOfMemoryError, MemoryError)

_first_call = Lock()


def _make_first_calls() -> None:
    """A first call on several threads may keep only three digits (PyTorch issue 188792)."""
    for dtype in (torch.float32, torch.float64):
        for function in (torch.sqrt, torch.exp2, torch.log):
            function(torch.ones(1, dtype=dtype, device="cpu"))


_make_first_calls()


@cache
def require(name: str) -> None:
    """Every fit calls this before it starts threads, since the first call to torch.linalg loads a
    library and must be alone (PyTorch issue 90613)."""
    try:
        with _first_call:
            one = torch.ones(1, 1, dtype=torch.float64, device=name)
            torch.linalg.cholesky_ex(one).L.item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(
            f"PyTorch cannot work in double precision on the device {name!r}: "
            f"{str(error).splitlines()[0]} Use backend='cpu'."
        ) from None


@contextmanager
def ordinary_modes(device: str | None) -> Iterator[None]:
    """Whatever the caller's are. Autocast keeps three digits, and inference has no gradients."""
    kind = torch.device(device or "cpu").type
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(kind, enabled=False):
        yield


def room(resources: Resources) -> float:
    """Bytes for working arrays: the budget, or half of what is free on the device now."""
    device = torch.device(resources.device or "cpu")
    if device.type != "cuda":
        return resources.memory
    # PyTorch 2.4 takes no device without an index here.
    index = torch.cuda.current_device() if device.index is None else device.index
    return min(resources.memory, torch.cuda.mem_get_info(index)[0] / 2)


def in_tiles(
    n_rows: int, step: float, work: Callable[[slice], object], resources: Resources
) -> None:
    """Other programs may take the device's memory at any time. A tile that runs out is halved and
    tried again, so `work` must keep nothing until it has allocated all."""
    start, size = 0, int(max(1, min(step, n_rows)))
    with ordinary_modes(resources.device):
        while start < n_rows:
            resources.check_clock()
            try:
                work(rows := slice(start, min(start + size, n_rows)))
                start = rows.stop
            except torch.cuda.OutOfMemoryError as error:
                if not (size := (rows.stop - start) // 2):
                    raise MemoryError(
                        f"The device {resources.device!r} has no memory left for even one row. "
                        "Free some, or use backend='cpu'."
                    ) from error


def tensor(array: Array, device: str | None, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device)


def array(values: Tensor) -> Array:
    return values.detach().to("cpu", torch.float64).numpy()


def _is_true_single() -> bool:
    """False where the program has allowed TF32, which keeps only three digits."""
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # it was set for one backend alone
        return False


def exact_sums(kernel: Fused, U: Tensor, C: Tensor) -> Tensor:
    """The sums over columns that a profile takes, with no cancellation."""
    power, mode = 1 if kernel.distance == "l1" else 2, "donot_use_mm_for_euclid_dist"
    steps = row_slices(len(U), max(1, MAX_CDIST_ENTRIES // len(C)))
    parts = [torch.cdist(U[rows], C, power, mode) for rows in steps]
    distances = parts[0] if len(parts) == 1 else torch.cat(parts)
    return distances if power == 1 else distances.square()


def factorized(A: Tensor) -> Tensor | None:
    """Cholesky's L, if A is positive definite. On CUDA, a NaN counts as a success."""
    L, status = torch.linalg.cholesky_ex(A)
    return None if status.item() or not L.diagonal().isfinite().all() else L


class DeviceMatrix(BasisMatrix):
    def __init__(self, kernel: Fused, basis: Basis, resources: Resources, precision: str) -> None:
        super().__init__(basis, resources)
        self.kernel, self.device, self.precision = kernel, resources.device, precision
        self._centres: dict[torch.dtype, Tensor] = {}

    def _sums(self, U: Tensor) -> Tensor:
        if (C := self._centres.get(U.dtype)) is None:
            C = self._centres[U.dtype] = tensor(self.centres, self.device, U.dtype)
        if self.kernel.distance == "l1":
            return exact_sums(self.kernel, U, C)
        norms = U.square().sum(1, keepdim=True)
        squares = torch.addmm(norms + C.square().sum(1), U, C.T, alpha=-2)
        rows, columns = torch.nonzero(squares <= CANCELLATION * norms, as_tuple=True)
        if len(rows) * U.shape[1] > squares.numel():
            return exact_sums(self.kernel, U, C)
        squares[rows, columns] = (U[rows] - C[columns]).square().sum(1)
        return squares

    def for_tiles(self, projected: Array, use: Callable[[slice, Tensor], object]) -> None:
        """Rows of K, as many as the device's free memory and the budget allow."""

        def work(rows: slice) -> None:
            single = self.precision == "single" and _is_true_single()
            U = tensor(projected[rows], self.device, torch.float32 if single else torch.float64)
            use(rows, profiles.values(self.kernel, self._sums(U), torch))

        most = MAX_ENTRIES.get(torch.device(self.device or "cpu").type, 2**24)
        entries = min(most, room(self.resources) / (8 * TILES_AT_ONCE))
        in_tiles(len(projected), entries // self.size, work, self.resources)

    def fill(self, projected: Array, out: Array) -> None:
        self.for_tiles(projected, lambda rows, tile: np.copyto(out[rows], array(tile)))

    def product(self, rows: BoundRows, V: Array) -> Array:
        out, vectors = np.empty((len(rows.X), V.shape[1])), cache(partial(tensor, V, self.device))

        def multiply(part: slice, tile: Tensor) -> None:
            out[part] = array(tile @ vectors(tile.dtype))

        self.for_tiles(rows[:], multiply)
        return out

    def transposed_product(self, rows: BoundRows, R: Array) -> Array:
        total = np.zeros((self.size, R.shape[1]))

        def add(part: slice, tile: Tensor) -> None:
            total[:] += array(tile.T @ tensor(R[part], self.device, tile.dtype))

        self.for_tiles(rows[:], add)
        return total


class DeviceFactor:
    """L with LLᵀ = K + diag(noise), made and kept on the device."""

    shift: Array | None = None

    def __init__(self, L: Tensor | None, resources: Resources) -> None:
        self._L, self.exists, self.resources = L, L is not None, resources

    @classmethod
    def of(cls, parts: Parts, noise: Array, resources: Resources) -> "DeviceFactor | None":
        """The factor, or None if the device cannot hold it or has no code for a kernel."""

        def add(A: Tensor, amplitude: float, rows: slice, tile: Tensor) -> None:
            A[rows].add_(tile, alpha=amplitude)

        with suppress(*OUT_OF_MEMORY), ordinary_modes(resources.device):
            A = torch.diag(tensor(noise, resources.device))
            for amplitude, basis in parts:
                if not isinstance(basis.kernel, Fused):
                    return None
                matrix = DeviceMatrix(basis.kernel, basis, resources, "double")
                matrix.for_tiles(matrix.centres, partial(add, A, amplitude))
            return cls(factorized(A), resources)
        return None

    def diagonal(self) -> Array:
        assert self._L is not None
        return array(self._L.diagonal())

    def divided(self, B: Array, transposed: bool = False) -> Array:
        assert self._L is not None
        L, right = self._L.T if transposed else self._L, tensor(B, self.resources.device)
        return array(torch.linalg.solve_triangular(L, right, upper=transposed))

    def inverse_diagonal(self) -> Array:
        """The squares of L⁻¹, summed down some of its columns at a time."""
        L = self._L
        assert L is not None
        out = np.empty(len(L))

        def solve(at: slice) -> None:
            unit = torch.eye(len(L) - at.start, at.stop - at.start, dtype=L.dtype, device=L.device)
            columns = torch.linalg.solve_triangular(L[at.start :, at.start :], unit, upper=False)
            out[at] = array(columns.square().sum(0))

        in_tiles(len(L), room(self.resources) / (8 * TILES_AT_ONCE * len(L)), solve, self.resources)
        return out


def cholesky(A: Array, resources: Resources) -> bool | None:
    """As `dense.cholesky`. None, with A as it was, if the device cannot hold it."""
    with suppress(*OUT_OF_MEMORY):
        lower = tensor(np.tril(A), resources.device)
        if (L := factorized(lower + lower.tril(-1).T)) is not None:
            A[:] = array(L)
        return L is not None
    return None


def fold_rows(R: Array, rows: Array, resources: Resources) -> bool:
    """As `dense.fold_rows`. False, with R as it was, if the device cannot hold it."""
    triangle: Tensor

    def fold(some: slice) -> None:
        nonlocal triangle
        stacked = torch.cat([triangle, tensor(rows[some], resources.device)])
        triangle = torch.linalg.qr(stacked, "r").R

    with suppress(*OUT_OF_MEMORY):
        triangle = tensor(R, resources.device)
        step = room(resources) / (8 * COPIES_IN_A_QR * len(R)) - len(R)
        in_tiles(len(rows), max(step, MIN_FOLDED_ROWS), fold, resources)
        R[:] = array(triangle)
        return True
    return False
