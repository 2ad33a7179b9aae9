"""The hyper-parameters of a kernel member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import Self

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.matrix import Parts
from rbfit.kernels import Kernel, Monomials
from rbfit.kernels.basis import Basis
from rbfit.model.terms import KernelTerm
from rbfit.tables.scaling import Scaler


@dataclass(frozen=True, eq=False)
class Component:
    """One summand of a `LearnedKernel`: amplitude times a `Basis` that has no prototypes yet."""

    amplitude: float
    scaler: Scaler
    metric: Array
    sigma: float  # the geometric mean of its widths


@dataclass(frozen=True, eq=False)
class LearnedKernel:
    """A sum of kernels, each with its own scaler and length scales, and no prototypes yet."""

    kernel: Kernel
    components: list[Component]  # from the broadest to the narrowest
    sigma: float  # the last component's; before any tuning, a typical distance between rows
    alpha: float  # the ridge penalty λ; before any tuning, the mean sample weight
    error: float = 0.0  # a rough validation RMSE, over that of a constant
    nll: float = 0.0  # the last descent's objective: mostly the negative log marginal likelihood
    n_prototypes: int | None = None  # how many rows a refit takes; None for the usual number

    @classmethod
    def of(cls, terms: Sequence[KernelTerm], amplitudes: Sequence[float]) -> Self:
        """Recover the hyper-parameters from the terms that one solve produced."""
        components = [
            Component(amplitude, term.basis.scaler, term.basis.metric, _or_one(term.sigma))
            for term, amplitude in zip(terms, amplitudes, strict=True)
        ]
        last = terms[-1]
        return cls(last.basis.kernel, components, components[-1].sigma, _or_one(last.alpha))

    def at(self, sigma: float) -> Self:
        """All widths scale together, so that the last component's σ is `sigma`."""
        factor = self.components[-1].sigma / sigma
        scaled = [
            replace(c, metric=c.metric * factor, sigma=c.sigma / factor) for c in self.components
        ]
        scaled[-1] = replace(scaled[-1], sigma=sigma)  # without rounding
        return replace(self, components=scaled, sigma=sigma)

    def parts(self, prototypes: Array) -> Parts:
        return [
            (c.amplitude, Basis(self.kernel, prototypes, c.scaler, c.metric))
            for c in self.components
        ]


def _or_one(value: float) -> float:
    return 1.0 if isnan(value) else value


def typical_distance(kernel: Kernel, deviations: Array) -> float:
    if isinstance(kernel, Monomials):
        return 1.0
    order = {"l1": 1, "linf": np.inf}.get(kernel.distance, 2)
    return float(np.linalg.norm(deviations, order)) or 1.0
