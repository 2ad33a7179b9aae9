"""An approximation of K + λS⁻¹ that is quick to invert."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.distances import DTYPES
from rbfit.compute.operator import KernelOperator
from rbfit.compute.precision import ALLOWED_ROUNDING, single_suffices
from rbfit.errors import IllConditioned
from rbfit.solvers.partitions import partition
from rbfit.solvers.system import ill_conditioned

JITTER = {"single": 1e-3, "double": 1e-8}  # of the diagonal, among the landmarks
LEVEL = 1e-15  # keeps slow subnormals out of the products


class Block(NamedTuple):
    rows: Array
    root: Array  # L⁻¹, with zeros above
    features: Array  # Ψᵀ


class Preconditioner:
    """M = ΦΦᵀ + B. Nyström features Φ on random landmarks hold K's low-rank part, and the
    block-diagonal B holds what they miss, plus the noise.

    With B = LLᵀ and Ψ = L⁻¹Φ, Woodbury's identity gives M⁻¹ = L⁻ᵀ(I − Ψ(I + ΨᵀΨ)⁻¹Ψᵀ)L⁻¹.
    """

    def __init__(
        self,
        operator: KernelOperator,
        alpha: float,
        weights: Array,
        size: int,
        seed: int,
        tries_single: bool = False,
    ) -> None:
        """`size` is both the count of landmarks and the most rows in a block."""
        self.resources, self.X = operator.resources, operator.prototypes
        self.alpha = alpha
        landmarks = self.X[np.random.default_rng(seed).permutation(len(self.X))[:size]]
        nystrom = operator.on(landmarks, self.resources.serial)
        parts, rounding = partition(operator.projected_rows(), size), nystrom.entry_rounding()
        # In M, the heaviest rows get enough noise to hide the rounding.
        floor = rounding / ALLOWED_ROUNDING["preconditioner"]
        if tries_single and floor < np.median(noise := alpha / weights):
            self.noise = np.maximum(noise, floor)
            with suppress(IllConditioned):
                self._assemble(nystrom, parts, "single")
                return
        self.noise = alpha / weights
        self._assemble(nystrom, parts, "double")

    @staticmethod
    def bytes_needed(n_rows: int, size: int) -> int:
        return 16 * size * (n_rows + 4 * size)

    def _assemble(self, nystrom: KernelOperator, parts: list[Array], precision: str) -> None:
        root = nystrom.block().T
        np.einsum("ii->i", root)[:] *= 1 + JITTER[precision]
        self._factorize(root)
        dense.invert_lower(root)
        root[np.abs(root) < LEVEL] = LEVEL
        work = partial(self._block, nystrom.in_precision(precision), root.astype(DTYPES[precision]))
        self.blocks: list[Block] = []
        self.core = np.eye(nystrom.size, order="F")
        for block, square in self.resources.map(work, parts):
            self.blocks.append(block)
            self.core += square
        self._factorize(self.core)

    def _block(self, nystrom: KernelOperator, root: Array, rows: Array) -> tuple[Block, Array]:
        """The block and its ΨᵀΨ. `root` is the inverse of the landmarks' Cholesky factor."""
        features = nystrom.at(self.X[rows]).block(root.dtype.type, LEVEL).T
        dense.multiply_lower(root, features)
        factor = nystrom.on(self.X[rows]).lower_block(root.dtype.type, LEVEL)
        dense.add_square(factor, features.T, -1.0)
        np.einsum("ii->i", factor)[:] += self.noise[rows]
        self._factorize(factor)
        dense.invert_lower(factor)
        dense.multiply_lower(factor, features.T)
        # Woodbury's identity cancels as many digits as ΨᵀΨ has before the point.
        size = np.vdot(features.T, features.T) * len(self.X) / len(rows)
        if not single_suffices("woodbury", size * np.finfo(features.dtype).eps, 1):
            features = features.astype(float, copy=False)
        dense.add_square(square := np.zeros_like(root, features.dtype), features, 1.0)
        return Block(rows, np.triu(factor.T).T, features), square

    def _factorize(self, A: Array) -> None:
        if not dense.cholesky(A, self.resources.serial):
            raise ill_conditioned(self.alpha)

    def __call__(self, R: Array) -> Array:
        out = np.empty_like(R)

        def whiten(block: Block) -> Array:
            out[block.rows] = part = block.root @ R[block.rows].astype(block.root.dtype)
            return (block.features @ part.astype(block.features.dtype)).astype(float)

        projected = sum(self.resources.map(whiten, self.blocks))
        broad = cho_solve((self.core, True), projected, check_finite=False)

        def restore(block: Block) -> None:
            part = out[block.rows] - block.features.T @ broad.astype(block.features.dtype)
            out[block.rows] = block.root.T @ part.astype(block.root.dtype)

        self.resources.run(restore, self.blocks)
        return out
