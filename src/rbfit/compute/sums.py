"""A kernel that is a sum of others, on the same prototypes."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.matrix import KernelMatrix, Parts
from rbfit.compute.precision import rounding_bound
from rbfit.compute.resources import Resources
from rbfit.kernels import trend_degree


class SumMatrix(KernelMatrix):
    """K = Σ amplitude·Kₚ"""

    def __init__(self, parts: Parts, resources: Resources, precision: str = "double") -> None:
        super().__init__(parts[0][1].prototypes, resources)
        self.parts = parts
        self.precision = precision

    @cached_property
    def matrices(self) -> list[tuple[float, KernelMatrix]]:
        return [
            (a, kernel_matrix(basis, self.resources, self.precision)) for a, basis in self.parts
        ]

    @property
    def grows(self) -> bool:
        """Then K is positive definite only once the trend is projected out."""
        return trend_degree(self.parts[0][1].kernel) >= 0

    def on(self, prototypes: Array, resources: Resources) -> "SumMatrix":
        parts = [(a, replace(basis, prototypes=prototypes)) for a, basis in self.parts]
        return SumMatrix(parts, resources, self.precision)

    def in_precision(self, precision: str) -> "SumMatrix":
        if precision == self.precision:
            return self
        return SumMatrix(self.parts, self.resources, precision)

    def project(self, X: Array) -> Array:
        """Each part's projection, side by side."""
        return np.hstack([matrix.project(X) for _, matrix in self.matrices])

    def fill(self, projected: Array, out: Array) -> None:
        (amplitude, first), *others = self.matrices
        pieces = np.hsplit(projected, len(self.matrices))
        first.fill(pieces[0], out)
        if amplitude != 1:
            out *= amplitude
        for (amplitude, matrix), piece in zip(others, pieces[1:], strict=True):
            matrix.fill(piece, block := np.empty_like(out))
            block *= amplitude
            out += block

    def apply(self, X: Array, V: Array) -> Array:
        return np.sum([matrix.apply(X, a * V) for a, matrix in self.matrices], axis=0)

    def apply_transposed(self, X: Array, R: Array) -> Array:
        return np.sum([matrix.apply_transposed(X, a * R) for a, matrix in self.matrices], axis=0)

    def apply_among_prototypes(self, V: Array) -> Array:
        return np.sum([matrix.apply_among_prototypes(a * V) for a, matrix in self.matrices], axis=0)

    def apply_both_ways(
        self, X: Array, V: Array, offsets: Array, weights: Array
    ) -> tuple[Array, Array]:
        (amplitude, matrix), *others = self.matrices
        if others:
            return super().apply_both_ways(X, V, offsets, weights)
        scores, sums = matrix.apply_both_ways(X, amplitude * V, offsets, weights)
        return scores, amplitude * sums

    def single_rounding(self) -> float:
        """About the error of one entry in single precision."""
        return float(self.rounding_bound(np.full((self.size, 1), self.size**-0.5), "single")[0])

    def rounding_bound(self, V: Array, precision: str) -> Array:
        return np.sum([rounding_bound(b, a * V, precision) for a, b in self.parts], axis=0)
