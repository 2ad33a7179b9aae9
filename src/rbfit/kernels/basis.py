"""A kernel placed on prototypes."""

from dataclasses import dataclass

from rbfit.arrays import Array
from rbfit.kernels import Kernel


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions x ↦ k(x·metric, cⱼ·metric), one for each prototype cⱼ."""

    kernel: Kernel
    prototypes: Array  # (m, d)
    metric: Array  # (d,): one over each column's width

    def project(self, X: Array) -> Array:
        """(n, d) rows in the space where the kernel's σ is 1."""
        return X * self.metric
