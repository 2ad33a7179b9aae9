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
# A process takes its widths and amplitude as known, so far out it is too sure by these factors:
# by whether the target is noisy.
CAUTIONS = {True: 1.3, False: 2.0}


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
        return self._factors(resources, quickly).variance(X)[:, None] * self.scale

    def at(self, X: Array, resources: Resources) -> "Placed":
        factors, parts = self._factors(resources, quickly=False), {}
        for number, rows, shares in factors.visits(X):
            conditioned, columns = factors.of(number)
            parts[number] = _Part(
                rows, shares**0.5, *conditioned.whitened(X[rows], columns(X[rows]))
            )
        prior = SumMatrix(list(zip(self.amplitudes, self.bases, strict=True)), resources.serial)
        return Placed(X, prior.on(X, resources.serial), parts)

    def _factors(self, resources: Resources, quickly: bool) -> "_Factors":
        whole = len(self.noise) <= MAX_ROWS_WITHOUT_PARTITIONS or (self.is_dense and not quickly)
        ways = prepared(self, resources, lambda: cache(partial(_Factors, replace(self), resources)))
        return ways(whole)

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


class _Factors:
    """A process as one factor, or as those of overlapping partitions of neighbours."""

    def __init__(self, process: Process, resources: Resources, whole: bool) -> None:
        self.resources, self.gate = resources, None
        if whole:
            found = process.conditioned(resources)
            self.of: Callable[[int], tuple[Conditioned, TrendColumns]] = lambda _: found
            return
        lead, everyone = process.bases[-1], np.arange(len(process.noise))
        scaled = np.ascontiguousarray(lead.scaler(lead.prototypes))
        tree = overlapping_partitions(scaled, lead.metric, PARTITION_ROWS, everyone)
        partitions = [rows[:MAX_ROWS_WITHOUT_PARTITIONS] for rows in leaves(tree)]
        self.gate = gate_of(tree, lead.scaler, scaled.shape[1], [], np.zeros((len(partitions), 0)))
        kept = int(np.clip(resources.memory / (16 * PARTITION_ROWS**2), 1, MAX_KEPT_PARTITIONS))
        self.of = lru_cache(kept)(
            lambda k: process.take(partitions[k]).conditioned(resources.serial)
        )

    def visits(self, X: Array) -> list[tuple[int, Array, Array]]:
        """Each partition that some rows reach, with those rows and their shares."""
        return list(self.gate.route(X)) if self.gate else [(0, np.arange(len(X)), np.ones(len(X)))]

    def variance(self, X: Array) -> Array:
        """(n,) for an amplitude of 1."""

        def of_visit(visit: tuple[int, Array, Array]) -> Array:
            (conditioned, columns), own = self.of(visit[0]), X[visit[1]]
            return conditioned.variance(own, columns(own))

        out, visits = np.zeros(len(X)), self.visits(X)
        found = self.resources.map(of_visit, visits) if self.gate else map(of_visit, visits)
        for (_, rows, shares), variances in zip(visits, found, strict=True):
            out[rows] += shares * variances
        return out


@dataclass(frozen=True, eq=False)
class _Part:
    rows: Array
    roots: Array  # of their shares
    explained: Array  # with a column for each row, as has the next
    added: Array


@dataclass(frozen=True, eq=False)
class Placed:
    """Rows, made ready for covariances at an amplitude of 1. Partitions count as independent."""

    X: Array
    prior: SumMatrix | None  # with these rows as its prototypes
    parts: dict[int, _Part]

    def covariance(self, other: "Placed") -> Array:
        prior = None if other.prior is None else other.prior.block(self.X)
        found = np.zeros((len(self.X), len(other.X)))
        for number in self.parts.keys() & other.parts.keys():
            a, b = self.parts[number], other.parts[number]
            own, cells = a.added.T @ b.added - a.explained.T @ b.explained, np.ix_(a.rows, b.rows)
            found[cells] += (
                (own if prior is None else own + prior[cells]) * a.roots[:, None] * b.roots
            )
        return found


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

    def at(self, X: Array, resources: Resources) -> Placed:
        monomials, constant = np.hsplit(self.root, [len(self.basis.prototypes)])
        added = monomials @ kernel_matrix(self.basis, resources.serial).block(X).T
        added += constant.sum(axis=1, keepdims=True)
        return Placed(X, None, {0: _Part(np.arange(len(X)), np.ones(len(X)), added[:0], added)})


@dataclass(frozen=True, eq=False)
class Posterior:
    members: tuple[Process | Covariance, ...]
    usual: Array  # (t,) a quick variance that few held-out rows exceed
    caution: float | None = None  # None leaves the deviation that of the process itself

    def variance(self, X: Array, resources: Resources, quickly: bool = False) -> Array:
        """(n, t) of the scores. `quickly` takes partitions of neighbours even for a dense solve."""
        on_host = replace(resources, device=None)
        return np.sum([member(X, on_host, quickly) for member in self.members], axis=0)

    def stated(self, X: Array, resources: Resources) -> Array:
        """The variance that the user is given."""
        found = self.variance(X, resources)
        return found + ((self.caution or 1) ** 2 - 1) * np.maximum(found - self.usual, 0)

    def doubt(self, X: Array, resources: Resources) -> Array:
        """(n, t) what an interval adds where the variance exceeds that of validation's rows."""
        excess = np.maximum(self.variance(X, resources, quickly=True) - self.usual, 0)
        return (self.caution or CAUTIONS[False]) ** 2 * excess
