"""How unsure the fitted function is at a row: the variance of a Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.kernels.basis import Basis
from rbfit.model.prepared import prepared
from rbfit.model.terms.trend import TrendColumns
from rbfit.solvers.conditioning import Conditioned
from rbfit.solvers.partitions import gate_of, leaves, overlapping_partitions

PARTITION_ROWS = 400
MAX_ROWS_WITHOUT_PARTITIONS = 2 * PARTITION_ROWS
MAX_KEPT_PARTITIONS = 100

Variance = Callable[[Array], Array]  # (n,) at encoded rows, for an amplitude of 1


@dataclass(frozen=True, eq=False)
class Process:
    """A kernel Σ amplitude·basis and a trend, given values at the bases' common prototypes.

    Its factor is made on first use, since it is far larger than the model.
    """

    bases: tuple[Basis, ...]
    amplitudes: Array  # (bases,)
    noise: Array  # (m,) λ over each prototype's weight
    trend: str
    scale: Array  # (t,) the fitted variance of the process, times its share of the blend
    is_dense: bool  # whether one factor of all the prototypes is affordable

    def __post_init__(self) -> None:
        if any(basis.prototypes.shape[:1] != self.noise.shape for basis in self.bases):
            raise ValueError("a process needs a noise for each prototype")

    def __call__(self, X: Array, resources: Resources, quickly: bool) -> Array:
        whole = len(self.noise) <= MAX_ROWS_WITHOUT_PARTITIONS or (self.is_dense and not quickly)
        ways = prepared(
            self, resources, lambda: cache(partial(_variance, replace(self), resources))
        )
        return ways(whole)(X)[:, None] * self.scale

    def on(self, prototypes: Array, noise: Array) -> "Process":
        bases = tuple(replace(basis, prototypes=prototypes) for basis in self.bases)
        return replace(self, bases=bases, noise=noise)

    def take(self, rows: Array) -> "Process":
        return self.on(self.bases[0].prototypes[rows], self.noise[rows])

    def conditioned(self, resources: Resources) -> tuple[Conditioned, TrendColumns]:
        X = self.bases[0].prototypes
        columns = TrendColumns.learn(self.trend, X, np.ones(len(X)))
        matrix = SumMatrix(list(zip(self.amplitudes, self.bases, strict=True)), resources)
        return Conditioned(matrix, self.noise, columns(X)), columns


def _variance(process: Process, resources: Resources, whole: bool) -> Variance:
    if whole:
        conditioned, columns = process.conditioned(resources)
        return lambda X: conditioned.variance(X, columns(X))
    lead, everyone = process.bases[-1], np.arange(len(process.noise))
    scaled = np.ascontiguousarray(lead.scaler(lead.prototypes))
    tree = overlapping_partitions(scaled, lead.metric, PARTITION_ROWS, everyone)
    partitions = [rows[:MAX_ROWS_WITHOUT_PARTITIONS] for rows in leaves(tree)]
    gate = gate_of(tree, lead.scaler, scaled.shape[1], [], np.zeros((len(partitions), 0)))

    @lru_cache(int(np.clip(resources.memory / (16 * PARTITION_ROWS**2), 1, MAX_KEPT_PARTITIONS)))
    def of_partition(number: int) -> Variance:
        return _variance(process.take(partitions[number]), resources.serial, whole=True)

    def by_partitions(X: Array) -> Array:
        out, visits = np.zeros(len(X)), list(gate.route(X))
        found = resources.map(lambda visit: of_partition(visit[0])(X[visit[1]]), visits)
        for (_, rows, shares), variances in zip(visits, found, strict=True):
            out[rows] += shares * variances
        return out

    return by_partitions


@dataclass(frozen=True, eq=False)
class Covariance:
    """For monomials: the variance is ‖root·z‖², with z a row's monomials and then 1 for a trend."""

    basis: Basis
    root: Array
    scale: Array  # (t,)

    def __call__(self, X: Array, resources: Resources, quickly: bool) -> Array:
        monomials, constant = np.hsplit(self.root, [len(self.basis.prototypes)])
        squares = kernel_matrix(self.basis, resources).reduce(
            X, lambda Z: np.square(Z @ monomials.T + constant.sum(axis=1)).sum(axis=1)
        )
        return squares[:, None] * self.scale


@dataclass(frozen=True, eq=False)
class Posterior:
    members: tuple[Process | Covariance, ...]
    usual: Array  # (t,) a quick variance that few held-out rows exceed

    def variance(self, X: Array, resources: Resources, quickly: bool = False) -> Array:
        """(n, t) of the scores. `quickly` takes partitions of neighbours even for a dense solve."""
        on_host = replace(resources, device=None)
        return np.sum([member(X, on_host, quickly) for member in self.members], axis=0)

    def excess(self, X: Array, resources: Resources) -> Array:
        """(n, t) by how much the variance exceeds that of nearly all validation rows."""
        return np.maximum(self.variance(X, resources, quickly=True) - self.usual, 0)
