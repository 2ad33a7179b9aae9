"""The Gaussian process behind each member of a fitted regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.linalg import solve_triangular

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.errors import IllConditioned
from rbfit.kernels import KERNELS, Algebraic, Kernel, Monomials, Radial, trend_degree
from rbfit.kernels.basis import Basis
from rbfit.losses import huber
from rbfit.model.fitted import Model
from rbfit.model.posterior import Covariance, Posterior, Process
from rbfit.model.targets import Target
from rbfit.model.terms import Term
from rbfit.model.trend import TRENDS, TrendColumns
from rbfit.planning.plan import Plan
from rbfit.planning.splits import fold_numbers, held_together
from rbfit.planning.tasks import RobustRegression
from rbfit.prototypes import random_rows
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp, standard
from rbfit.training.calibration import known_rows
from rbfit.training.synthetic import levels_to_draw, synthetic_rows
from rbfit.widths.learned_kernel import typical_distance

MOST_MONOMIALS = 500
MOST_ROWS_FOR_MONOMIALS = 20_000
AMPLITUDE_ROWS = 300
ALPHAS = np.logspace(-8, 1, 10)  # over the mean weight, where the model's own is no ridge's
HELD_OUT_ROWS, USUAL_SHARE = 1000, 0.98
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Solve:
    """What the terms of a model do not tell of how they were found."""

    resources: Resources
    seed: int
    trend: str = "constant"
    penalty: str | None = None  # of a ridge, or its like. None for a model that only imitates one.
    dense_rows: int = 0
    growth: float = 1.0  # all the rows, over those in memory
    is_robust: bool = False

    @classmethod
    def of(cls, plan: Plan) -> "Solve":
        penalty = plan.method.penalty if plan.method.is_like_ridge else None
        parts = plan.trend, penalty, plan.dense_rows, plan.stream.growth
        return cls(plan.resources, plan.seed, *parts, isinstance(plan.task, RobustRegression))


def with_posterior(model: Model, rows: Rows, X: Array, solve: Solve) -> Model:
    """X is the rows, encoded. A model of classes stays as it is."""
    if not isinstance(model.link, Target):
        return model
    fit = _Fit(model, rows, X, replace(solve, resources=replace(solve.resources, device=None)))
    groups = [list(terms) for _, terms in groupby(model.terms, lambda term: term.origin.member)]
    total = sum(terms[0].origin.share for terms in groups)
    members = [fit.member(terms) for terms in groups]
    members = [
        replace(member, scale=member.scale * terms[0].origin.share / total)
        for member, terms in zip(members, groups, strict=True)
    ]
    return replace(model, posterior=Posterior(tuple(members), fit.usual(members)))


class _Fit:
    def __init__(self, model: Model, rows: Rows, X: Array, solve: Solve) -> None:
        link = model.link
        assert isinstance(link, Target)
        self.model, self.X, self.solve = model, X, solve
        self.observed, factors = link.working(
            rows.y, lambda: model.scores(rows.table, solve.resources)[rows.owner]
        )
        if solve.is_robust:  # a wild target pulls no harder than one at the threshold
            fitted = model.scores(rows.table, solve.resources)[rows.owner]
            threshold = huber.LOSS.threshold(self.observed, rows.weight, fitted)
            self.observed = np.clip(self.observed, fitted - threshold, fitted + threshold)
        self.rows = rows = replace(rows, weight=rows.weight * factors)
        self.y, self.weights = rows.mean(self.observed), rows.total_weight
        self.known = known_rows(X, model.terms[-1].basis.prototypes, solve.seed)

    def member(self, terms: list[Term]) -> Process | Covariance:
        basis = terms[-1].basis  # a broad one may have been thinned
        if isinstance(basis.kernel, Monomials) and 0 < len(basis.prototypes) <= MOST_MONOMIALS:
            return self._covariance(terms[0])
        if self.solve.penalty == "kernel" and basis.prototypes is self.X:
            return self._exact(terms)
        try:
            return self._approximate(terms, stands_in=not _has_a_process(basis.kernel))
        except IllConditioned:  # a Radial that only claims to be positive definite
            return self._approximate(terms, stands_in=True)

    def _scatter(self) -> Array:
        """(t,) the squares of the observations about their rows' means."""
        return self.rows.weight @ np.square(self.observed - self.y[self.rows.owner])

    @cached_property
    def _n_observations(self) -> int:
        """Copies of one count once."""
        rows = self.rows
        if rows.n_units == len(rows.owner):
            return rows.n_units
        return max(rows.n_units, len(np.unique(np.c_[rows.owner, rows.y], axis=0)))

    def _exact(self, terms: list[Term]) -> Process:
        """Kernel ridge on every row is the process's mean, and yᵀw its energy."""
        last, alpha = terms[-1], terms[-1].alpha
        weights = last.weights / (last.origin.share * last.origin.amplitude)
        y = self.y - self.y.mean(axis=0) * (self.solve.trend != "none")
        energy, count = (weights * y).sum(axis=0), len(y)
        if alpha:
            energy, count = energy + self._scatter() / alpha, self._n_observations
        n_trend = TrendColumns.learn(self.solve.trend, self.X, self.weights)(self.X[:1]).size
        process = self._process(terms, self.X, alpha / self.weights)
        if isinstance(last.basis.kernel, Radial) and not self._is_definite(process):
            return self._approximate(terms, stands_in=True)
        return replace(process, scale=np.maximum(energy, 0) / max(count - n_trend, 1))

    def _is_definite(self, process: Process) -> bool:
        some = random_rows(np.arange(len(self.X)), AMPLITUDE_ROWS, self.solve.seed)
        try:
            replace(process.take(some), noise=np.zeros(len(some))).conditioned(self.solve.resources)
        except IllConditioned:
            return False
        return True

    def _process(self, terms: list[Term], X: Array, noise: Array) -> Process:
        bases = []
        for basis in (term.basis for term in terms):
            scaler = basis.scaler.opened(X) if isinstance(basis.scaler, Warp) else basis.scaler
            bases.append(replace(basis, prototypes=X, scaler=scaler))
        amplitudes = np.array([term.origin.amplitude for term in terms])
        degree = max(TRENDS[self.solve.trend], trend_degree(bases[0].kernel))
        is_dense = X is self.X and len(X) <= self.solve.dense_rows
        scale = np.ones(self.y.shape[1])
        return Process(tuple(bases), amplitudes, noise, list(TRENDS)[1 + degree], scale, is_dense)

    def _approximate(self, terms: list[Term], stands_in: bool) -> Process:
        """On the rows that the model knows, which take the weight of all. A few training rows give
        the amplitude."""
        solve, weights = self.solve, self.weights[self.known]
        alphas = [terms[0].alpha] if solve.penalty == "kernel" else ALPHAS * weights.mean()
        if stands_in or (trend_degree(terms[0].basis.kernel) > 0 and _is_bent(terms[0].basis)):
            terms, alphas = (
                [replace(terms[0], basis=self._stand_in(terms[0].basis))],
                list(ALPHAS * weights.mean()),
            )
        process = self._process(terms, self.X[self.known], 1 / weights)
        some = random_rows(np.arange(len(weights)), AMPLITUDE_ROWS, solve.seed)
        sample, y = process.take(some), self.y[self.known[some]]

        def fitted(alpha: float) -> tuple[Array, float]:
            noisy = replace(sample, noise=alpha * sample.noise)
            return noisy.conditioned(solve.resources)[0].amplitudes(y)

        alpha, (scale, _) = min(((a, fitted(a)) for a in alphas), key=lambda found: found[1][1])
        novelty = self.model.novelty
        known = novelty.basis.prototypes
        weights = np.ones(len(known)) if novelty.weights is None else novelty.weights
        share = weights.sum() / (self.weights.sum() * solve.growth)
        return replace(process.on(known, alpha * share / weights), scale=scale)

    def _synthetic(self, weights: Array) -> tuple[Array, Array]:
        some, count = weights > 0, len(self.model.novelty.basis.prototypes)
        drawn = levels_to_draw(self.X, self.model.encoder, self.model.terms[-1])
        return synthetic_rows(self.X[some], weights[some], count, self.solve.seed, drawn)

    def _stand_in(self, basis: Basis) -> Basis:
        """A Matérn kernel, for one that is no covariance."""
        kernel, X = KERNELS["matern32"], self.X
        scaler = standard(X, self.weights, self.model.encoder.is_number)
        metric = np.full(X.shape[1], 1 / typical_distance(kernel, scaler(X).std(axis=0)))
        return Basis(kernel, basis.prototypes, scaler, metric)

    def _covariance(self, term: Term) -> Covariance:
        """Of ridge's weights. What a sparse penalty kept counts as unpenalized."""
        solve = self.solve
        some = random_rows(np.arange(len(self.X)), MOST_ROWS_FOR_MONOMIALS, solve.seed)
        growth = solve.growth * self.weights.sum() / self.weights[some].sum()
        trend = np.ones((len(some), int(solve.trend != "none")))
        system = System(self.X[some], self.y[some], growth * self.weights[some], trend)
        alpha = term.alpha if solve.penalty == "l2" else 1e-9 * self.weights.mean()
        matrix = kernel_matrix(term.basis, solve.resources)
        factor = LeastSquares(system, matrix, "l2").factor(alpha)
        weights, level = np.vsplit(factor.solution(), [matrix.size])
        squares = np.square(system.y - matrix.apply(system.X, weights) - trend @ level)
        energy = system.weights @ squares + alpha * np.square(weights).sum(axis=0)
        count = max(solve.growth * self._n_observations - len(level), 1)
        root = solve_triangular(factor.L, np.eye(len(factor.L)), lower=True)
        return Covariance(term.basis, root, (energy + solve.growth * self._scatter()) / count)

    def usual(self, members: list[Process | Covariance]) -> Array:
        """The variance at rows that are held out as validation holds them out."""
        rows, solve = self.rows, self.solve
        held = fold_numbers(held_together(rows), FOLDS, None, solve.seed) == 0
        left = np.bincount(rows.owner, rows.weight * ~held) / self.weights
        if not left[self.known].any():
            return np.full(self.y.shape[1], np.inf)

        def without_them(member: Process | Covariance) -> Process | Covariance:
            if isinstance(member, Covariance):
                return member
            if self.model.novelty.is_synthetic:
                known, weights = self._synthetic(left * self.weights)
                per_weight = np.sum(1 / member.noise) / self.weights.sum()
                return member.on(known, 1 / (per_weight * weights))
            share = left if len(member.noise) == len(left) else left[self.known]
            kept = member.take(np.flatnonzero(share))
            return replace(kept, noise=kept.noise / share[share > 0])

        units = np.unique(rows.unit[held])  # so that neither copies nor the rows' order count
        X = self.X[rows.unit_rows[random_rows(units, HELD_OUT_ROWS, solve.seed)]]
        others = Posterior(tuple(map(without_them, members)), np.zeros(0))
        return np.quantile(others.variance(X, solve.resources, quickly=True), USUAL_SHARE, axis=0)


def _has_a_process(kernel: Kernel) -> bool:
    if isinstance(kernel, Monomials):
        return False
    return kernel.positive_definite or isinstance(kernel, Algebraic)


def _is_bent(basis: Basis) -> bool:
    return isinstance(basis.scaler, Warp)
