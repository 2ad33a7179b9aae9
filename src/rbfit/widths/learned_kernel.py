"""What may be learned of a kernel, and what has been."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.matrix import Parts
from rbfit.kernels import Kernel, Monomials
from rbfit.kernels.basis import Basis
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import System
from rbfit.tables.scaling import Scaler


@dataclass(frozen=True)
class Priors:
    """The prior standard deviation of each kind of parameter. 0 holds that kind fixed."""

    width_sd: float  # of a column's log width
    bend_sd: float = 0.0  # of the log slope of a segment of a column's Warp
    mixing_sd: float = 0.0  # of the share of the other columns in a direction
    criteria: tuple[str, ...] = ("likelihood", "likelihood")  # on random blocks, then on cells
    two_scales: bool = False  # a broad kernel plus a narrow one
    noiseless: bool = False  # whether λ starts near 0, and may go as low as rounding allows
    least_alpha: float = 1e-8  # otherwise, over the mean weight
    thorough: bool = False  # whether every step is taken, in double precision

    @property
    def takes_shortcuts(self) -> bool:
        return not (self.thorough or self.noiseless)


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Training rows, as a member learns from them."""

    system: System
    units: Replicates
    owners: Array  # (D,) equal for the encoded columns that share a width
    is_number: Array  # (D,) False for the 0/1 columns of levels, gaps and seasons
    is_signature: Array  # (D,) True for those that only tell many levels apart

    def take(self, rows: Array) -> "EncodedRows":
        units = self.units.take(rows, len(self.system))
        return replace(self, system=self.system.take(rows), units=units)

    def select(self, columns: Array) -> "EncodedRows":
        system = replace(self.system, X=self.system.X[:, columns])
        owners = np.unique(self.owners[columns], return_inverse=True)[1]
        kinds = self.is_number[columns], self.is_signature[columns]
        return EncodedRows(system, self.units, owners, *kinds)


@dataclass(frozen=True, eq=False)
class Component:
    amplitude: float
    scaler: Scaler
    metric: Array
    sigma: float  # the geometric mean of its widths


@dataclass(frozen=True, eq=False)
class LearnedKernel:
    """A sum of kernels, each with its own view of the columns, and no prototypes yet."""

    kernel: Kernel
    components: Sequence[Component]
    sigma: float  # the last component's; without learning, a typical distance between rows
    alpha: float  # as learned; without learning, the mean weight
    error: float = 0.0  # a rough root mean squared error, over a constant's
    surprise: float = 0.0  # the last round's objective, which for a likelihood is minus its log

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
