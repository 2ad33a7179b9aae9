"""Choosing σ and λ by validation error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.errors import IllConditioned, InputError, warn
from rbfit.kernels import Algebraic, Polynomial, Radial
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.members.kernel import routes
from rbfit.members.kernel.monotone import beside_splines
from rbfit.members.member import Candidate
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.scoring import Judge
from rbfit.progress import Progress, Say
from rbfit.prototypes import random_rows
from rbfit.searches.learned import search as learned_search
from rbfit.searches.space import Axis, Point, Search, SearchSpace
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.system import ill_conditioned
from rbfit.tables.rows import Rows
from rbfit.widths.learning import ResumableKernel

PILOT_ROWS = 500  # enough to find the neighbourhood of the best σ and λ
SIGMA = Axis("sigma", 1.5, bounds=(-20, 14), probes=(-9, -6, -3, 0, 3), span=(-7, 5), n_ticks=8)
# As `Loss.alphas`, for the penalties whose solvers have limits of their own.
SPARSE_ALPHAS = {"l1": ((-8, 12), (-2, 1), (-5, 6)), "l0": ((-16, 12), (-3, 0), (-7, 4))}


@dataclass(frozen=True, eq=False, kw_only=True)
class WarmKernel(ResumableKernel):
    """A tuned kernel with what validation leaves to the final solve, which is not saved."""

    start: Array | None = None  # weights on the same prototypes, for an iteration
    judged: Rows | None = None  # validation's rows, if λ has not been used on all rows yet
    holds_alpha: bool = False  # whether those are only to be predicted again, with λ as it is


class Tuner:
    """A search's objective. It validates each point once, and keeps the best predictions.

    Each fold has the kernel that its own training rows gave, and `final` is that of all rows."""

    def __init__(
        self, folds: Folds, kernels: Sequence[LearnedKernel], final: LearnedKernel, say: Say
    ) -> None:
        self.folds, self.kernels, self.final, self.say = folds, kernels, final, say
        self.plan, self.judge = folds.plan, Judge(folds.plan)
        self.constant = self.plan.likelihood.constant_for(folds.judged)
        self.least = self.judge.least(folds.judged)
        self.range = max(self.judge.error(self.constant) - self.least, 0) or 1.0
        self.trials: dict[Point, float] = {}
        self.best: tuple[Point, OutOfFold] | None = None
        self.weights: Array | None = None  # of the ample fold's last iteration

    def errors(self, points: Sequence[Point]) -> list[float]:
        new = sorted(set(points) - set(self.trials))
        for sigma, same_sigma in groupby(new, key=lambda point: point[0]):
            alphas = [alpha for _, alpha in same_sigma]
            for alpha, result in zip(alphas, self._validate(sigma, alphas), strict=True):
                self._record((sigma, alpha), result)
        return [self._relative(self.trials[point]) for point in points]

    def _validate(self, sigma: float, alphas: Sequence[float]) -> list[OutOfFold]:
        """An automatic σ or λ is the same multiple of each fold's own. The user's is as given."""
        plan, config, final = self.plan, self.plan.config, self.final
        jobs = [
            (
                fold,
                learned.at(sigma if config.sigmas else sigma / final.sigma * learned.sigma),
                alphas if config.alphas else [a / final.alpha * learned.alpha for a in alphas],
            )
            for fold, learned in zip(self.folds.each, self.kernels, strict=True)
        ]
        # A factorization takes every thread itself. The other solvers have long serial parts.
        by_fold = plan.stream.executor.map(
            _validated, jobs, plan.resources, plan.resources.folds_at_once
        )
        if self.folds.reused is not None and (weights := by_fold[self.folds.reused][1]) is not None:
            self.weights = weights
        by_alpha = zip(*(scores for scores, _ in by_fold), strict=True)
        return list(map(self.folds.out_of_fold, by_alpha))

    def _relative(self, error: float) -> float:
        return max(error - self.least, 0) / self.range

    def _record(self, point: Point, validated: OutOfFold) -> None:
        error = self.judge.error(validated)
        self.trials[point] = error if np.isfinite(error) else np.inf
        best = self.trials[self.best[0]] if self.best else np.inf
        # The margin keeps rounding from choosing among equals.
        if error + 1e-9 * abs(error) < best:
            self.best, named = (point, validated), routes.named(self.plan, *point).items()
            values = "".join(
                f"{name} {value:<9.3g} " for name, value in named if np.isfinite(value)
            )
            is_squared = self.judge.scorer is None and self.plan.method.loss.solver == "ridge"
            share = self._relative(error) ** (0.5 if is_squared else 1)
            self.say(f"  {values}validation error {share:.4f} of a constant's")

    @cached_property
    def _pilot(self) -> "Tuner":
        return Tuner(self.folds.thinned(PILOT_ROWS), self.kernels, self.final, Progress())

    def pilot(self) -> "Tuner | None":
        return self._pilot if self.folds.n_rows > 1.5 * PILOT_ROWS else None

    def _axes(self, is_learned: bool) -> tuple[Axis, Axis]:
        config, final, method = self.plan.config, self.final, self.plan.method
        sigma = replace(SIGMA, candidates=config.sigmas, unit=final.sigma)
        bounds, probes, span = SPARSE_ALPHAS.get(method.penalty, method.loss.alphas)
        alpha = Axis("alpha", 10**0.5, bounds, probes, span, n_ticks=12)
        alpha = replace(alpha, candidates=config.alphas, unit=final.alpha)
        if is_learned:  # the gradients have found the neighbourhood
            sigma = replace(sigma, probes=(0, 3) if method.has_dual else (-3, 0))
            alpha = replace(alpha, probes=(0, 3)) if method.is_ridge else alpha
        if not method.is_ridge:
            sigma, alpha = replace(sigma, drift=-3), replace(alpha, drift=1.5)
        is_spline = isinstance(final.kernel, Algebraic) and final.kernel.is_spline
        if is_spline and not config.sigmas and not any(config.alphas or ()):
            sigma = replace(sigma, candidates=(final.sigma,))
        return sigma, alpha

    def tune(self, search: Search, is_learned: bool) -> Candidate:
        plan, folds, axes = self.plan, self.folds, self._axes(is_learned)
        search(SearchSpace(self, axes, np.random.default_rng(plan.seed)))
        self._check_definiteness(self.best[0][0] if self.best else max(self.trials)[0])
        if self.best is None:
            raise ill_conditioned(max(alpha for _, alpha in self.trials))
        (sigma, alpha), validated = self.best
        for axis, value in zip(axes, (sigma, alpha), strict=True):
            _warn_at_end_of_list(axis, value)
        if plan.config.alphas is None and plan.method.penalty == "l2" and not plan.degrees:
            # More prototypes share the same function among smaller weights.
            alpha *= len(folds.whole.prototypes) / len(folds.each[0].problem.prototypes)
        error = np.sqrt(
            plan.likelihood.error(validated) / (plan.likelihood.error(self.constant) or 1)
        )
        chosen = replace(self.final.at(sigma), alpha=alpha, error=float(error))
        kernel, trials = chosen.kernel, []
        degree = {"degree": kernel.degree} if isinstance(kernel, Polynomial) else {}
        for point, loss in self.trials.items():
            trials.append(({"kernel": kernel.name, **routes.named(plan, *point), **degree}, loss))
        warm = WarmKernel(**vars(chosen), start=self._start(), judged=validated.rows)
        return Candidate(warm, validated, trials)

    def hold(self) -> Candidate:
        """Validates the kernel at its present σ and λ. Only a solve that fails raises λ."""
        axes = self._axes(is_learned=True)
        learned_search(SearchSpace(self, axes, np.random.default_rng(self.plan.seed)))
        if self.best is None:
            raise ill_conditioned(self.final.alpha)
        validated = self.best[1]
        warmth: dict[str, Any] = {
            "start": self._start(),
            "judged": validated.rows,
            "holds_alpha": True,
        }
        warm = WarmKernel(**vars(self.final) | warmth)
        return Candidate(warm, validated)

    def _start(self) -> Array | None:
        """A fold's weights, placed on all rows, as a warm start for conjugate gradients."""
        folds, whole = self.folds, self.folds.whole
        if self.weights is None or folds.reused is None or self.plan.size.route == "nystrom":
            return None
        fold, start = folds.each[folds.reused].problem, np.zeros_like(whole.system.y)
        weights = self.weights * fold.target.unit / whole.target.unit
        np.add.at(start, whole.rows.rows_of(fold.rows), weights)
        return start

    def _check_definiteness(self, sigma: float) -> None:
        """Checks a Radial that claims to be positive definite. If a large λ fitted, only warns."""
        learned, problem = self.kernels[0], self.folds.each[0].problem
        if not (isinstance(learned.kernel, Radial) and self.plan.method.penalty == "kernel"):
            return
        X = random_rows(problem.system.X, PILOT_ROWS, self.plan.seed)
        operator = KernelOperator(learned.at(sigma).parts(X), self.plan.resources)
        values = np.linalg.eigvalsh(operator.block())
        if values[0] < -1e-10 * abs(values[-1]):
            message = (
                f"This Radial is not positive definite: at sigma={sigma:.3g}, its matrix has the "
                f"eigenvalue {values[0]:.3g}. Leave positive_definite=False."
            )
            if self.best is None:
                raise InputError(message)
            warn(message)


def _validated(
    job: tuple[Fold, LearnedKernel, Sequence[float]], resources: Resources
) -> tuple[list[Array], Array | None]:
    """For each rising λ, the judged rows' scores, which are NaN where the solve fails. And the last
    weights, if they took an iteration."""
    (fold, learned, alphas), by_alpha, weights = job, [], None
    problem = beside_splines(fold.problem, resources)
    operator = routes.operator_of(problem, learned, resources)
    solver = routes.solver(problem, operator, learned.error, False, fold.leaves_one_out)
    for alpha in alphas[::-1]:  # each solution is the start for the next, so the simplest is first
        try:
            solution = solver.solve(alpha, fold.leaves_one_out)
        except IllConditioned:
            by_alpha.append(np.full((len(fold.judged), problem.system.y.shape[1]), np.nan))
            continue
        weights = solution.weights if isinstance(solver, MatrixFree) else None
        if fold.leaves_one_out:
            scores = fold.replicates.left_out(problem.system.y, solution)
            by_alpha.append(scores + problem.base(fold.held_out.X) if problem.base else scores)
        else:
            by_alpha.append(routes.scores(problem, operator, solution, fold.held_out.X))
    return by_alpha[::-1], weights


def _warn_at_end_of_list(axis: Axis, best: float) -> None:
    values = axis.candidates or ()
    if len(values) > 1 and best and best in (values[0], values[-1]):
        way = "smaller" if best == values[0] else "larger"
        warn(f"The best {axis.name}, {best:g}, is at the end of your list. Add {way} values.")
