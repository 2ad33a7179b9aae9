"""What to learn for one member of a blend, and what has been learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.sums import Parts
from rbfit.kernels import Kernel, Linear, Monomials, Polynomial
from rbfit.kernels.basis import Basis
from rbfit.tables.scaling import Scaler, Scaling


@dataclass(frozen=True)
class Recipe:
    """One kernel, or the sum of a broad and a narrow one, fitted by one solve.

    The three freedoms are prior deviations, and 0 holds that kind of parameter fixed.
    """

    kernel: Kernel
    scaling: Scaling
    width_freedom: float = 0.0  # of a column's log width
    bend_freedom: float = 0.0  # of the log slope of a segment of a column's Warp
    mixing_freedom: float = 0.0  # of the share of the other columns in a direction
    criteria: tuple[str, ...] = ("likelihood", "likelihood")  # on random blocks, then on cells
    two_scales: bool = False

    @property
    def learns(self) -> bool:
        return self.width_freedom > 0

    def __str__(self) -> str:
        if isinstance(self.kernel, Polynomial):
            return f"polynomial of degree {self.kernel.degree}"
        if isinstance(self.kernel, Linear):
            return "linear"
        widths = "a full metric" if self.mixing_freedom else "a width a column"
        name = f"broad + narrow {self.kernel.name}" if self.two_scales else self.kernel.name
        return f"{name} with {widths if self.learns else 'one width'}"


@dataclass(frozen=True, eq=False)
class Component:
    amplitude: float
    scaler: Scaler
    metric: Array
    sigma: float  # the geometric mean of its widths


@dataclass(frozen=True, eq=False)
class Shape:
    """A kernel without its prototypes. The narrowest component is the last."""

    kernel: Kernel
    components: Sequence[Component]
    sigma: float  # the last component's; without learning, a typical distance between rows
    alpha: float  # as learned; without learning, the mean weight
    error: float = 0.0  # a rough root mean squared error, over a constant's

    def parts(self, prototypes: Array, sigma: float) -> Parts:
        """All widths scale together, so that the last component's σ is `sigma`."""
        factor = self.components[-1].sigma / sigma
        return [
            (c.amplitude, Basis(self.kernel, prototypes, c.scaler, c.metric * factor))
            for c in self.components
        ]


def typical_distance(kernel: Kernel, deviations: Array) -> float:
    if isinstance(kernel, Monomials):
        return 1.0
    order = {"l1": 1, "linf": np.inf}.get(kernel.distance, 2)
    return float(np.linalg.norm(deviations, order)) or 1.0
