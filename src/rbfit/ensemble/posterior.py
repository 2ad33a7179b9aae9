"""The Gaussian process behind each member of a fitted regression."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.ensemble.novelty import reference_rows
from rbfit.ensemble.synthetic import levels_to_draw, synthetic_rows
from rbfit.errors import IllConditioned
from rbfit.kernels import KERNELS, Algebraic, Kernel, Monomials, Radial, trend_degree
from rbfit.kernels.basis import Basis
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import LearnedKernel, typical_distance
from rbfit.model.posterior import Covariance, Posterior, Process
from rbfit.model.terms import KernelTerm, Term
from rbfit.model.terms.trend import TRENDS, TrendColumns
from rbfit.planning.plan import Plan
from rbfit.planning.splits import fold_numbers, held_together
from rbfit.prototypes import random_rows
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp, standard

MAX_MONOMIALS = 500  # since the model stores the square of their count
MAX_ROWS_FOR_MONOMIALS = 20_000  # ample for their covariance
AMPLITUDE_ROWS = 300  # enough for one variance, and quick to factorize for each λ
ALPHAS = np.logspace(-8, 1, 10)  # times the mean weight, if the model's λ is not a noise level
HELD_OUT_ROWS, USUAL_SHARE = 1000, 0.98  # intervals widen beyond this share's variance
FOLDS = 5


def with_posterior(
    model: Model, rows: Rows, X: Array, resources: Resources, seed: int, plan: Plan | None = None
) -> Model:
    """Add a Gaussian process for each kernel of a regression. A classifier is left as it is.
    X is the rows, encoded. A compressed model has no plan."""
    if model.classes:
        return model
    fit = _Fit(model, rows, X, replace(resources, device=None), seed, plan)
    kernels = [pair for pair in model.ensemble.by_part if isinstance(pair[1][0], KernelTerm)]
    total, members = sum(part.share for part, _ in kernels), []
    for part, terms in kernels:
        learned = part.hyperparameters
        assert isinstance(learned, LearnedKernel)
        amplitudes = np.array([component.amplitude for component in learned.components])
        kernel_terms = [term for term in terms if isinstance(term, KernelTerm)]
        residual_fit = fit.minus(terms[len(kernel_terms) :], part.share)
        member = residual_fit.member(kernel_terms, amplitudes, part.share)
        scale = np.ones_like(member.scale) if plan and plan.config.knows_noise else member.scale
        members.append(replace(member, scale=scale * part.share / total))
    return replace(model, posterior=Posterior(tuple(members), fit.held_out_variance(members)))


class _Fit:
    def __init__(
        self, model: Model, rows: Rows, X: Array, resources: Resources, seed: int, plan: Plan | None
    ) -> None:
        self.model, self.X, self.resources, self.seed = model, X, resources, seed
        self.penalty = plan.method.penalty if plan and plan.method.is_like_ridge else None
        self.trend = plan.config.trend if plan else "constant"
        self.dense_rows = plan.size.dense_rows if plan else 0
        self.growth = plan.stream.growth if plan else 1.0

        def fitted() -> Array:
            return model.scores(rows.table, resources)[rows.owner]

        self.observed, factors = model.target.working(rows.y, fitted)
        if plan:
            self.observed = plan.likelihood.pseudo_targets(self.observed, rows.weight, fitted)
        if offset := model.ensemble.offset:
            self.observed = self.observed - offset(X, self.resources)[rows.owner]
        self.rows = rows = replace(rows, weight=rows.weight * factors)
        self.y, self.weights = rows.mean(self.observed), rows.total_weight
        self.reference = reference_rows(X, model.kernels[-1].basis.prototypes, self.seed)

    def minus(self, terms: Sequence[Term], share: float) -> "_Fit":
        """The fit to the residuals of these terms, which is what their member's kernel fitted."""
        if not terms:
            return self
        scores, other = sum(term(self.X, self.resources) for term in terms) / share, copy(self)
        other.y = self.y - scores
        other.observed = self.observed - np.asarray(scores)[self.rows.owner]
        return other

    def member(
        self, terms: list[KernelTerm], amplitudes: Array, share: float
    ) -> Process | Covariance:
        basis = terms[-1].basis  # a broad one may have been thinned
        if isinstance(basis.kernel, Monomials) and 0 < len(basis.prototypes) <= MAX_MONOMIALS:
            return self._covariance(terms[0])
        if self.penalty == "kernel" and basis.prototypes is self.X:
            return self._exact(terms, amplitudes, share)
        try:
            return self._approximate(terms, amplitudes, stands_in=not _has_a_process(basis.kernel))
        except IllConditioned:  # a Radial that only claims to be positive definite
            return self._approximate(terms, amplitudes, stands_in=True)

    def _scatter(self) -> Array:
        """(t,) the weighted sum of squares of replicates about their rows' means."""
        return self.rows.weight @ np.square(self.observed - self.y[self.rows.owner])

    @cached_property
    def _n_observations(self) -> int:
        """The number of observations, with exact copies counted once."""
        rows = self.rows
        if rows.n_units == len(rows.owner):
            return rows.n_units
        return max(rows.n_units, len(np.unique(np.c_[rows.owner, rows.y], axis=0)))

    def _exact(self, terms: list[KernelTerm], amplitudes: Array, share: float) -> Process:
        """Kernel ridge on every row is the posterior mean, and yᵀw/n estimates the amplitude."""
        last, alpha = terms[-1], terms[-1].alpha
        weights = last.weights / (share * amplitudes[-1])
        y = self.y - self.y.mean(axis=0) * (self.trend != "none")
        energy, count = (weights * y).sum(axis=0), len(y)
        if alpha:
            energy, count = energy + self._scatter() / alpha, self._n_observations
        n_trend = TrendColumns.learn(self.trend, self.X, self.weights)(self.X[:1]).size
        process = self._process(terms, amplitudes, self.X, alpha / self.weights)
        if isinstance(last.basis.kernel, Radial) and not self._is_definite(process):
            return self._approximate(terms, amplitudes, stands_in=True)
        return replace(process, scale=np.maximum(energy, 0) / max(count - n_trend, 1))

    def _is_definite(self, process: Process) -> bool:
        sample = random_rows(np.arange(len(self.X)), AMPLITUDE_ROWS, self.seed)
        try:
            replace(process.take(sample), noise=np.zeros(len(sample))).conditioned(self.resources)
        except IllConditioned:
            return False
        return True

    def _process(
        self, terms: list[KernelTerm], amplitudes: Array, X: Array, noise: Array
    ) -> Process:
        bases = []
        for basis in (term.basis for term in terms):
            scaler = basis.scaler.opened(X) if isinstance(basis.scaler, Warp) else basis.scaler
            bases.append(replace(basis, prototypes=X, scaler=scaler))
        degree = max(TRENDS[self.trend], trend_degree(bases[0].kernel))
        is_dense = X is self.X and len(X) <= self.dense_rows
        scale = np.ones(self.y.shape[1])
        return Process(tuple(bases), amplitudes, noise, list(TRENDS)[1 + degree], scale, is_dense)

    def _approximate(self, terms: list[KernelTerm], amplitudes: Array, stands_in: bool) -> Process:
        """A process on the reference rows, weighted to stand for all rows. Its amplitude comes
        from a few training rows. With `stands_in`, a Matérn kernel replaces the member's."""
        weights = self.weights[self.reference]
        alphas = [terms[0].alpha] if self.penalty == "kernel" else ALPHAS * weights.mean()
        is_warped = isinstance(terms[0].basis.scaler, Warp)
        if stands_in or (trend_degree(terms[0].basis.kernel) > 0 and is_warped):
            terms = [replace(terms[0], basis=self._stand_in(terms[0].basis))]
            amplitudes, alphas = amplitudes[:1], ALPHAS * weights.mean()
        process = self._process(terms, amplitudes, self.X[self.reference], 1 / weights)
        indices = random_rows(np.arange(len(weights)), AMPLITUDE_ROWS, self.seed)
        sample, y = process.take(indices), self.y[self.reference[indices]]

        def fitted(alpha: float) -> tuple[Array, float]:
            noisy = replace(sample, noise=alpha * sample.noise)
            return noisy.conditioned(self.resources)[0].amplitudes(y)

        alpha, (scale, _) = min(((a, fitted(a)) for a in alphas), key=lambda pair: pair[1][1])
        novelty = self.model.novelty
        reference = novelty.basis.prototypes
        weights = np.ones(len(reference)) if novelty.weights is None else novelty.weights
        share = weights.sum() / (self.weights.sum() * self.growth)
        return replace(process.on(reference, alpha * share / weights), scale=scale)

    def _synthetic(self, weights: Array) -> tuple[Array, Array]:
        count = len(self.model.novelty.basis.prototypes)
        drawn = levels_to_draw(self.X, self.model.encoder, self.model.kernels[-1])
        return synthetic_rows(self.X, weights, count, self.seed, drawn)

    def _stand_in(self, basis: Basis) -> Basis:
        """A Matérn basis to replace one whose kernel is not a covariance function."""
        kernel, X = KERNELS["matern32"], self.X
        scaler = standard(X, self.weights, self.model.encoder.is_number)
        metric = np.full(X.shape[1], 1 / typical_distance(kernel, scaler(X).std(axis=0)))
        return Basis(kernel, basis.prototypes, scaler, metric)

    def _covariance(self, term: KernelTerm) -> Covariance:
        """The weights' posterior covariance. Those kept by a sparse penalty count as free."""
        sample = random_rows(np.arange(len(self.X)), MAX_ROWS_FOR_MONOMIALS, self.seed)
        growth = self.growth * self.weights.sum() / self.weights[sample].sum()
        trend = np.ones((len(sample), int(self.trend != "none")))
        system = System(self.X[sample], self.y[sample], growth * self.weights[sample], trend)
        alpha = term.alpha if self.penalty == "l2" else 1e-9 * self.weights.mean()
        matrix = KernelOperator.of(term.basis, self.resources)
        factor = LeastSquares(system, matrix, "l2").factor(alpha)
        weights, intercept = np.vsplit(factor.solution(), [matrix.size])
        squares = np.square(system.y - matrix.at(system.X) @ weights - trend @ intercept)
        energy = system.weights @ squares + alpha * np.square(weights).sum(axis=0)
        count = max(self.growth * self._n_observations - len(intercept), 1)
        root = solve_triangular(factor.L, np.eye(len(factor.L)), lower=True)
        return Covariance(term.basis, root, (energy + self.growth * self._scatter()) / count)

    def held_out_variance(self, members: list[Process | Covariance]) -> Array:
        """(t,) a high quantile of the posterior variance at the held-out rows of one fold."""
        rows = self.rows
        is_held_out = fold_numbers(held_together(rows), FOLDS, None, self.seed) == 0
        remaining = np.bincount(rows.owner, rows.weight * ~is_held_out) / self.weights
        if not remaining[self.reference].any():
            return np.full(self.y.shape[1], np.inf)

        def on_training(member: Process | Covariance) -> Process | Covariance:
            if isinstance(member, Covariance):
                return member
            if self.model.novelty.is_synthetic:
                points, weights = self._synthetic(remaining * self.weights)
                per_weight = np.sum(1 / member.noise) / self.weights.sum()
                return member.on(points, 1 / (per_weight * weights))
            share = remaining if len(member.noise) == len(remaining) else remaining[self.reference]
            kept = member.take(np.flatnonzero(share))
            return replace(kept, noise=kept.noise / share[share > 0])

        # So that neither copies nor the rows' order count.
        units = np.flatnonzero(np.bincount(rows.unit[is_held_out]))
        X = self.X[rows.unit_rows[random_rows(units, HELD_OUT_ROWS, self.seed)]]
        others = Posterior(tuple(map(on_training, members)), np.zeros(0))
        return np.quantile(others.variance(X, self.resources, quickly=True), USUAL_SHARE, axis=0)


def _has_a_process(kernel: Kernel) -> bool:
    if isinstance(kernel, Monomials):
        return False
    return kernel.positive_definite or isinstance(kernel, Algebraic)
