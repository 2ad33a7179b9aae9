"""A criterion summed over blocks of rows, plus a prior, as a function of one vector."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.gradient import on_points, pull_back
from rbfit.compute.resources import Resources
from rbfit.kernels import Decaying
from rbfit.tuning.widths.criteria import CRITERIA, TINY, Block
from rbfit.tuning.widths.geometry import Geometry, Position

# The vector starts with these three. The components' parameters follow, from broad to narrow.
LOG_ALPHA, LOG_TEMPERATURE, LOG_AMPLITUDE = range(3)
FIRST_ALPHA = 0.1
FIRST_BROAD_AMPLITUDE = 10.0
FIRST_TWO_WIDTHS = (4.0, 0.5)
LOOSE_PRIOR = 0.05  # the precision for amplitudes and for the common widths
LARGEST_PARAMETER = 14.0
LEAST_ALPHA = 1e-8


class Objective:
    def __init__(self, geometry: Geometry, y: Array, weights: Array, resources: Resources) -> None:
        """`weights` average 1."""
        self.geometry = geometry
        self.recipe = geometry.recipe
        self.y = y
        self.weights = weights
        self.resources = resources
        self.n_components = 2 if self.recipe.two_scales else 1
        self.start = np.zeros(3 + self.n_components * sum(geometry.sizes))
        self.start[LOG_ALPHA] = np.log(FIRST_ALPHA)
        self.precision = np.ones_like(self.start)
        self.precision[:3] = 0, 0, LOOSE_PRIOR
        self.heavy_tailed = np.zeros(len(self.start), bool)
        for _, part in self.components(self.precision):
            part.log_width[:] = LOOSE_PRIOR
        for _, part in self.components(self.heavy_tailed):
            part.widths[:] = True
        if self.recipe.two_scales:
            self.start[[LOG_ALPHA, LOG_AMPLITUDE]] += np.log([5, FIRST_BROAD_AMPLITUDE])
            for (_, part), width in zip(self.components(self.start), FIRST_TWO_WIDTHS, strict=True):
                part.log_width[:] = np.log(width)
        self.bounds = np.full((len(self.start), 2), LARGEST_PARAMETER) * [-1, 1]
        self.bounds[LOG_ALPHA, 0] = np.log(LEAST_ALPHA)
        self.bounds[LOG_TEMPERATURE] = -4, 3
        self.bounds[LOG_AMPLITUDE] = -7, 7
        self.error = 1.0  # of the last evaluation's leave-one-out predictions

    def components(self, vector: Array) -> list[tuple[float, Position]]:
        """Amplitudes, and views of the vector. The narrowest has the amplitude 1."""
        amplitudes = [float(np.exp(float(vector[LOG_AMPLITUDE]))), 1.0][-self.n_components :]
        parts = map(self.geometry.position, np.split(vector[3:], self.n_components))
        return list(zip(amplitudes, parts, strict=True))

    def __call__(
        self, vector: Array, blocks: Sequence[Array], criterion: str
    ) -> tuple[float, Array]:
        results = list(self.resources.map(partial(self._on_block, vector, criterion), blocks))
        value, gradient, squares = (sum(column) for column in zip(*results, strict=True))
        n_rows = sum(map(len, blocks))
        self.error = np.sqrt(squares / n_rows)
        if criterion == "squared_error":  # as a likelihood, to weigh against the prior
            value, gradient = (
                n_rows / 2 * np.log(value + TINY),
                n_rows / 2 * gradient / (value + TINY),
            )

        # A width's prior grows only linearly far out, so a few columns may matter far more.
        offset = vector - self.start
        softness = np.where(self.heavy_tailed, np.sqrt(1 + offset**2), 1)
        penalty = np.where(self.heavy_tailed, softness - 1, offset**2 / 2)
        return float(
            value + self.precision @ penalty
        ), gradient + self.precision * offset / softness

    def _on_block(self, vector: Array, criterion: str, rows: Array) -> tuple[float, Array, float]:
        kernel, geometry = self.recipe.kernel, self.geometry
        assert isinstance(kernel, Decaying)
        components = [(a, at, *geometry.project(at, rows)) for a, at in self.components(vector)]
        A = None
        for amplitude, _, _, U in reversed(components):
            matrix = on_points(kernel, U, "double")
            K = matrix.new_block(matrix.centres).T
            A = K if A is None else np.add(A, np.multiply(K, amplitude, out=K), out=A)
        assert A is not None
        noise = np.exp(vector[LOG_ALPHA]) / self.weights[rows]
        np.einsum("ii->i", A)[:] += noise
        if not dense.cholesky(A, Resources()):
            return 1e10, np.zeros_like(vector), len(rows)

        block = _inverted(A, self.y[rows], self.weights[rows])
        loss = CRITERIA[criterion](block, vector[LOG_TEMPERATURE])
        head, tail = np.array([np.diag(loss.by_matrix) @ noise, loss.by_temperature, 0]), []
        for number, (amplitude, at, stretched, U) in enumerate(components, start=1):
            total, by_rows = pull_back(kernel, U, loss.by_matrix, not geometry.mixing_unit)
            if number < len(components):
                head[LOG_AMPLITUDE] = amplitude * total
            tail.append(geometry.pull_back(at, rows, stretched, amplitude * by_rows))
        squares = block.weights @ np.square(block.residuals()).mean(axis=1)
        return loss.value, np.concatenate([head, *tail]), squares


def _inverted(L: Array, y: Array, weights: Array) -> Block:
    log_determinant = 2 * np.log(np.diag(L)).sum()
    dense.invert(L)
    sums = L.sum(axis=0)
    dense.subtract_outer(L, sums / sums.sum(), sums)
    return Block(L, log_determinant + np.log(sums.sum()), y, weights)
