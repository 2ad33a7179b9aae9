"""A criterion summed over blocks of rows, plus a prior, as a function of one vector."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import orth
from scipy.special import expit

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels import Fused, trend_degree
from rbfit.solvers.replicates import Replicates
from rbfit.widths import blocks
from rbfit.widths.criteria import TINY, scatter
from rbfit.widths.geometry import Geometry, Position

# The vector starts with these three. The components' parameters follow, from broad to narrow.
LOG_ALPHA, LOG_TEMPERATURE, LOG_AMPLITUDE = range(3)
FIRST_ALPHA = 0.1  # a start between an exact fit and pure noise
FIRST_BROAD_AMPLITUDE = 10.0
FIRST_TWO_WIDTHS = (4.0, 0.5)  # apart, or both components would learn the same
LOOSE_PRIOR = 0.05  # the precision for amplitudes and for the common widths
LARGEST_PARAMETER = 14.0  # keeps the exponentials finite
# Without noise, λ is a share of both amplitudes together, since rounding is.
NOISELESS_ALPHA, NOISELESS_AMPLITUDE, NOISELESS_WIDTHS = 1e-5, 3.0, (1.5, 0.4)
MIN_ALPHA_PER_ROW = 4e-16  # about the rounding of a factorization
# Of the starts that replicates suggest.
MIN_DEGREES_PER_ROW = 0.02
MIN_SIGNAL = 0.05  # of the variance among the rows
MEASURED_ALPHAS = (1e-4, 1e3)
NARROWER = (3, 12, 50, 200)  # factors, far enough apart to reach a width of one level
NARROW_START_AMPLITUDE = 0.3


class Objective:
    def __init__(
        self,
        geometry: Geometry,
        y: Array,
        weights: Array,
        units: Replicates,
        resources: Resources,
        trend: Array | None = None,
    ) -> None:
        """`weights` average 1. Only a kernel that grows needs the columns of its `trend`."""
        self.trend = trend if trend_degree(geometry.kernel) >= 0 else None
        self.geometry = geometry
        self.priors = geometry.priors
        self.y = y
        self.weights = weights
        self.units = units
        self.resources = resources
        self.n_components = 2 if self.priors.two_scales else 1
        self.start = np.zeros(3 + self.n_components * sum(geometry.sizes))
        self.start[LOG_ALPHA] = np.log(FIRST_ALPHA)
        self.precision = np.ones_like(self.start)
        self.precision[:3] = 0, 0, LOOSE_PRIOR
        self.heavy_tailed = np.zeros(len(self.start), bool)
        for _, part in self.components(self.precision):
            part.log_width[:] = LOOSE_PRIOR
        for _, part in self.components(self.heavy_tailed):
            part.widths[:] = True
        if self.priors.two_scales:
            self.start[[LOG_ALPHA, LOG_AMPLITUDE]] += np.log([5, FIRST_BROAD_AMPLITUDE])
            widths = NOISELESS_WIDTHS if self.priors.noiseless else FIRST_TWO_WIDTHS
            for (_, part), width in zip(self.components(self.start), widths, strict=True):
                part.log_width[:] = np.log(width)
        self.bounds = np.full((len(self.start), 2), LARGEST_PARAMETER) * [-1, 1]
        self.bounds[LOG_ALPHA, 0] = np.log(self.priors.min_alpha)
        # One open end makes L-BFGS-B's first step of unit length. In a closed box it is the whole
        # gradient, which on a noisy table lands on the plateau where everything is noise.
        self.bounds[LOG_TEMPERATURE] = -np.inf, 3
        self.bounds[LOG_AMPLITUDE] = -7, 7
        if self.priors.noiseless:
            self.start[[LOG_ALPHA, LOG_AMPLITUDE]] = np.log([NOISELESS_ALPHA, NOISELESS_AMPLITUDE])
            self.bounds[LOG_ALPHA, 0] = np.log(MIN_ALPHA_PER_ROW * len(y))
            self.bounds[LOG_AMPLITUDE, 1] = LARGEST_PARAMETER
        self.error = 1.0  # of the last evaluation's leave-one-out predictions

    def components(self, vector: Array) -> list[tuple[float, Position]]:
        """Amplitudes, and views of the vector. The narrowest has the amplitude 1."""
        amplitudes = [float(np.exp(float(vector[LOG_AMPLITUDE]))), 1.0][-self.n_components :]
        parts = map(self.geometry.position, vector[3:].reshape(self.n_components, -1))
        return list(zip(amplitudes, parts, strict=True))

    def alpha(self, vector: Array) -> float:
        total = sum(a for a, _ in self.components(vector)) if self.priors.noiseless else 1
        return float(np.exp(vector[LOG_ALPHA]) * total)

    def starts(self) -> list[Array]:
        """Vectors to begin a descent from.

        Replicates can show that inputs differ by more than noise, though neighbours are unlike.
        From the usual start a descent would take that for noise too, so narrow starts compete.
        """
        degrees, squares = scatter(self.units)
        if degrees.sum() < max(2, MIN_DEGREES_PER_ROW * len(self.y)):
            return [self.start]
        noise = squares @ self.weights / degrees.sum()
        total = self.y.var(axis=0).sum()
        signal = max(total - noise * np.mean(1 / self.weights), MIN_SIGNAL * total, TINY)
        vectors = [self.start]
        for factor in NARROWER:
            vector = self.start.copy()
            vector[LOG_ALPHA] = np.log(np.clip(noise / signal, *MEASURED_ALPHAS))
            vector[LOG_AMPLITUDE] = np.log(NARROW_START_AMPLITUDE) * self.priors.two_scales
            self.components(vector)[-1][1].log_width[:] -= np.log(factor)
            vectors.append(vector)
        return vectors

    def __call__(
        self, vector: Array, parts: Sequence[Array], criterion: str
    ) -> tuple[float, Array]:
        results = list(self.resources.map(partial(self._on_block, vector, criterion), parts))
        value, gradient, squares = (sum(terms) for terms in zip(*results, strict=True))
        n_rows = sum(map(len, parts))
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
        value += self.precision @ penalty
        return float(value), gradient + self.precision * offset / softness

    def _on_block(self, vector: Array, criterion: str, rows: Array) -> tuple[float, Array, float]:
        kernel, geometry = self.geometry.kernel, self.geometry
        assert isinstance(kernel, Fused)
        units = self.units.take(rows, len(self.y))
        varies = np.ptp(self.y[rows], axis=0).any() or units.deviation.any()
        if criterion == "likelihood" and not varies:
            return 0.0, np.zeros_like(vector), 0.0  # it would be infinitely likely
        trend = None if self.trend is None else orth(self.trend[rows], rcond=1e-9)
        if trend is not None and trend.shape[1] >= len(rows):
            return 0.0, np.zeros_like(vector), 0.0
        components = [(a, at, *geometry.project(at, rows)) for a, at in self.components(vector)]
        inputs = blocks.BlockInputs(
            kernel,
            [(amplitude, U) for amplitude, _, _, U in components],
            self.alpha(vector) / self.weights[rows],
            self.y[rows],
            self.weights[rows],
            criterion,
            vector[LOG_TEMPERATURE],
            tied=not geometry.mixing_unit,
            units=units,
            trend=trend,
            tries_single=self.priors.takes_shortcuts and trend is None,
        )
        if self.resources.device is None:
            result = blocks.gradient(inputs)
        else:
            from rbfit.widths import on_device  # PyTorch is optional

            result = on_device.gradient(inputs, self.resources.serial)
        if result is None:
            return 1e10, np.zeros_like(vector), len(rows)
        head = result.by_logs * [1, 1, self.priors.two_scales]
        if self.priors.noiseless and self.priors.two_scales:
            head[LOG_AMPLITUDE] += head[LOG_ALPHA] * expit(vector[LOG_AMPLITUDE])
        tail = [
            geometry.backward(at, rows, stretched, by_rows)
            for (_, at, stretched, _), by_rows in zip(components, result.by_rows, strict=True)
        ]
        return result.value, np.concatenate([head, *tail]), result.squares
