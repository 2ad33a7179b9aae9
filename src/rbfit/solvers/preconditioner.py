"""An approximation of K + λS⁻¹ that is quick to invert."""

from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.distances import DTYPES
from rbfit.compute.operator import KernelOperator
from rbfit.compute.precision import single_suffices
from rbfit.errors import IllConditioned
from rbfit.solvers.partitions import partition
from rbfit.solvers.system import ill_conditioned

JITTER = {"single": 1e-3, "double": 1e-8}  # of the diagonal, among the landmarks
LEVEL = 1e-15  # keeps slow subnormals out of the products


class Block(NamedTuple):
    rows: Array
    root: Array  # L⁻¹
    features: Array  # Ψ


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
        self.resources = operator.resources
        X, serial = operator.prototypes, self.resources.serial
        nystrom = operator.on(X[np.random.default_rng(seed).permutation(len(X))[:size]], serial)

        @cache
        def landmarks(precision: str) -> tuple[KernelOperator, Array]:
            root = nystrom.block().T
            np.einsum("ii->i", root)[:] *= 1 + JITTER[precision]
            self._factorize(root, alpha)
            dense.invert_lower(root)
            root[np.abs(root) < LEVEL] = LEVEL
            return nystrom.in_precision(precision), root.astype(DTYPES[precision])

        def in_block(rows: Array, precision: str) -> tuple[Array, Array]:
            """L⁻¹ and Ψ."""
            (to_landmarks, root), dtype = landmarks(precision), DTYPES[precision]
            features = to_landmarks.at(X[rows]).block(dtype).T
            features += LEVEL
            dense.multiply_lower(root, features)
            features = np.asfortranarray(features.T)
            factor = to_landmarks.on(X[rows]).block(dtype).T
            factor += LEVEL
            dense.subtract_square(factor, features)
            np.einsum("ii->i", factor)[:] += alpha / weights[rows]
            self._factorize(factor, alpha)
            dense.invert_lower(factor)
            dense.multiply_lower(factor, features)
            return np.triu(factor.T).T, features

        def prepare(precision: str, rows: Array) -> tuple[Array, Array, Array, Array]:
            factor, features = in_block(rows, precision)
            features = features.astype(float, copy=False)  # Woodbury's identity cancels many digits
            return rows, factor, features, features.T @ features

        parts = partition(operator.projected_rows(), size)

        def assemble(precision: str) -> None:
            landmarks(precision)
            self.blocks: list[Block] = []
            self.core = np.eye(nystrom.size, order="F")
            for *block, square in self.resources.map(partial(prepare, precision), parts):
                self.blocks.append(Block(*block))
                self.core += square
            self._factorize(self.core, alpha)

        least_noise = alpha / weights.max()
        if tries_single and single_suffices(
            "preconditioner", nystrom.entry_rounding(), least_noise
        ):
            with suppress(IllConditioned):
                assemble("single")
                return
        assemble("double")

    @staticmethod
    def bytes_needed(n_rows: int, size: int) -> int:
        return 16 * size * (n_rows + 4 * size)

    def _factorize(self, A: Array, alpha: float) -> None:
        if not dense.cholesky(A, self.resources.serial):
            raise ill_conditioned(alpha)

    def __call__(self, R: Array) -> Array:
        out = np.empty_like(R)

        def whiten(block: Block) -> Array:
            out[block.rows] = part = block.root @ R[block.rows].astype(block.root.dtype)
            return block.features.T @ part.astype(float)

        projected = sum(self.resources.map(whiten, self.blocks))
        broad = cho_solve((self.core, True), projected, check_finite=False)

        def restore(block: Block) -> None:
            part = out[block.rows] - block.features @ broad
            out[block.rows] = block.root.T @ part.astype(block.root.dtype)

        self.resources.run(restore, self.blocks)
        return out
