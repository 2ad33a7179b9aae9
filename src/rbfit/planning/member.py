"""A member of the blend."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfit.compute.resources import Resources
from rbfit.kernels import Kernel, Linear, Polynomial
from rbfit.tables.scaling import Scaling
from rbfit.widths.learned_kernel import (
    Component,
    EncodedRows,
    LearnedKernel,
    Priors,
    typical_distance,
)
from rbfit.widths.learning import can_learn, learn_kernel


@dataclass(frozen=True)
class Member:
    """It chooses its inputs from training rows: which columns each of its components sees, on
    what scale and at what widths. Training validates, weighs and solves every member alike, so
    another kind needs only its own `learn`."""

    kernel: Kernel
    scaling: Scaling
    priors: Priors | None = None  # None: one width, which a search finds

    def learn(self, rows: EncodedRows, resources: Resources, seed: int) -> LearnedKernel:
        X, weights = rows.system.X, rows.system.weights
        scaler = self.scaling(X, weights, rows.is_number)
        if self.priors and can_learn(rows):
            return learn_kernel(self.kernel, self.priors, scaler, rows, resources, seed)
        component = Component(1.0, scaler, np.ones(X.shape[1]), sigma=1.0)
        sigma = typical_distance(self.kernel, scaler(X).std(axis=0))
        return LearnedKernel(self.kernel, [component], sigma, alpha=float(weights.mean()))

    def simplified(self) -> Self:
        """With at most a width for each column, learned by the likelihood."""
        return replace(self, priors=self.priors and Priors(self.priors.width_sd))

    def __str__(self) -> str:
        if isinstance(self.kernel, Polynomial):
            return f"polynomial of degree {self.kernel.degree}"
        if isinstance(self.kernel, Linear):
            return "linear"
        if self.priors is None:
            return f"{self.kernel.name} with one width"
        widths = "a full metric" if self.priors.mixing_sd else "a width a column"
        return f"{'broad + narrow ' * self.priors.two_scales}{self.kernel.name} with {widths}"
