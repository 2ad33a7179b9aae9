"""Kernel products and factorizations in PyTorch. Only vectors and small results come back."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from rbfit.arrays import Array
from rbfit.compute.distances import CANCELLATION, CUTOFF
from rbfit.compute.matrix import BasisMatrix, Parts
from rbfit.compute.resources import Resources, row_slices
from rbfit.errors import InputError
from rbfit.kernels import Algebraic, Fused
from rbfit.kernels.basis import Basis

TILES_AT_ONCE = 6
MOST_ENTRIES = {"cpu": 2**20, "cuda": 2**28}  # of a tile


def _make_first_calls() -> None:
    """A first call on several threads may keep only three digits (PyTorch issue 188792)."""
    for dtype in (torch.float32, torch.float64):
        for function in (torch.sqrt, torch.exp, torch.log):
            function(torch.ones(1, dtype=dtype, device="cpu"))


_make_first_calls()


@cache
def require(name: str) -> None:
    try:
        torch.ones(1, dtype=torch.float64, device=name).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(
            f"PyTorch cannot work in double precision on the device {name!r}: "
            f"{str(error).splitlines()[0]} Use backend='cpu'."
        ) from None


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


def profile(kernel: Fused, distances: Tensor) -> Tensor:
    """Of L1 or L2 distances."""
    if isinstance(kernel, Algebraic):
        if kernel.power == 2:
            return distances.square() * distances.clamp(min=1e-30).log()
        base = distances if kernel.is_spline else (1 + distances.square()).sqrt()
        return kernel.sign * base**kernel.power
    r = kernel.rate * (distances.square() if kernel.distance == "squared" else distances)
    r = r.clamp(max=CUTOFF)
    decay = torch.exp(-r) * (r < CUTOFF)
    return decay * (1 + r * (kernel.linear + r * kernel.quadratic)) if kernel.linear else decay


def exact_distances(kernel: Fused, U: Tensor, C: Tensor) -> Tensor:
    return torch.cdist(U, C, 1 if kernel.distance == "l1" else 2, "donot_use_mm_for_euclid_dist")


class DeviceMatrix(BasisMatrix):
    def __init__(self, kernel: Fused, basis: Basis, resources: Resources, precision: str) -> None:
        super().__init__(basis, resources)
        self.kernel, self.device = kernel, resources.device
        single = precision == "single" and _is_true_single()
        self.dtype = torch.float32 if single else torch.float64
        self.C = tensor(self.centres, self.device, self.dtype)

    def _distances(self, U: Tensor) -> Tensor:
        if self.kernel.distance == "l1":
            return exact_distances(self.kernel, U, self.C)
        norms = U.square().sum(1, keepdim=True)
        squares = torch.addmm(norms + self.C.square().sum(1), U, self.C.T, alpha=-2)
        rows, columns = torch.nonzero(squares <= CANCELLATION * norms, as_tuple=True)
        if len(rows) * U.shape[1] > squares.numel():
            return exact_distances(self.kernel, U, self.C)
        squares[rows, columns] = (U[rows] - self.C[columns]).square().sum(1)
        return squares.sqrt_()

    def tiles(self, projected: Array) -> Iterator[tuple[slice, Tensor]]:
        """Rows of K, as many as the device's free memory and the budget allow."""
        resources, kind = self.resources, self.C.device.type
        room = resources.memory
        if kind == "cuda":
            room = min(room, torch.cuda.mem_get_info(self.C.device)[0] / 2)
        entries = min(MOST_ENTRIES.get(kind, 2**24), room / (8 * TILES_AT_ONCE))
        for rows in row_slices(len(projected), max(1, int(entries // self.size))):
            resources.check_clock()
            U = tensor(projected[rows], self.device, self.dtype)
            yield rows, profile(self.kernel, self._distances(U))

    def fill(self, projected: Array, out: Array) -> None:
        for rows, tile in self.tiles(projected):
            out[rows] = array(tile)

    def reduce(self, X: Array, summary: Callable[[Array], Array]) -> Array:
        return np.concatenate([summary(array(tile)) for _, tile in self.tiles(self.project(X))])

    def apply(self, X: Array, V: Array) -> Array:
        vectors = tensor(V, self.device, self.dtype)
        return array(torch.cat([tile @ vectors for _, tile in self.tiles(self.project(X))]))

    def apply_transposed(self, X: Array, R: Array) -> Array:
        vectors = tensor(R, self.device, self.dtype)
        total = tensor(np.zeros((self.size, R.shape[1])), self.device)
        for rows, tile in self.tiles(self.project(X)):
            total += tile.T @ vectors[rows]
        return array(total)


class DeviceFactor:
    """L with LLᵀ = K + diag(noise), made and kept on the device."""

    def __init__(self, parts: Parts, noise: Array, resources: Resources) -> None:
        self.device = resources.device
        A = torch.diag(tensor(noise, self.device))
        for amplitude, basis in parts:
            assert isinstance(basis.kernel, Fused)
            matrix = DeviceMatrix(basis.kernel, basis, resources, "double")
            for rows, tile in matrix.tiles(matrix.centres):
                A[rows].add_(tile, alpha=amplitude)
        self.L, status = torch.linalg.cholesky_ex(A)
        self.exists = not status.item()

    def divided(self, B: Array, transposed: bool = False) -> Array:
        L = self.L.T if transposed else self.L
        return array(torch.linalg.solve_triangular(L, tensor(B, self.device), upper=transposed))

    def inverse_diagonal(self) -> Array:
        return array(torch.cholesky_inverse(self.L).diagonal())


def cholesky(A: Array, device: str) -> bool:
    lower = tensor(np.tril(A), device)
    L, status = torch.linalg.cholesky_ex(lower + lower.tril(-1).T)
    A[:] = array(L)
    return not status.item()


def fold_rows(R: Array, rows: Array, device: str) -> None:
    R[:] = array(torch.linalg.qr(torch.cat([tensor(R, device), tensor(rows, device)]), "r").R)
