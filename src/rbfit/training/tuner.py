"""Choosing σ and λ by validation error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from rbfit.compute.sums import SumMatrix
from rbfit.errors import InputError, warn
from rbfit.kernels import Algebraic, Radial
from rbfit.planning.member import Member
from rbfit.planning.plan import Plan
from rbfit.planning.scoring import Judge
from rbfit.planning.tasks import OutOfFold, constant
from rbfit.prototypes import random_rows
from rbfit.searches.space import Axis, Point, Space
from rbfit.solvers.system import ill_conditioned
from rbfit.training.progress import Progress
from rbfit.training.validation import Start, Validation
from rbfit.widths.learned_kernel import LearnedKernel

REHEARSAL_ROWS = 500
SIGMA = Axis("sigma", 1.5, bounds=(-20, 14), probes=(-9, -6, -3, 0, 3), span=(-7, 5), n_ticks=8)
# As `Loss.alphas`, for the penalties whose solvers have limits of their own.
SPARSE_ALPHAS = {"l1": ((-8, 12), (-2, 1), (-5, 6)), "l0": ((-16, 12), (-3, 0), (-7, 4))}


@dataclass(frozen=True, eq=False)
class Chosen:
    """All that a final solve needs."""

    learned: LearnedKernel
    sigma: float
    alpha: float
    n_prototypes: int  # that these were validated with
    relative_error: float  # root mean squared, over a constant's


@dataclass(frozen=True, eq=False)
class TunedMember(Chosen):
    """A member with its σ and λ chosen, and its out-of-fold predictions."""

    member: Member
    validated: OutOfFold
    constant: OutOfFold  # the same rows, predicted by their training rows' mean
    trials: dict[Point, float]  # errors, as the judge gives them
    error: float  # the least of them
    start: Start | None

    def __str__(self) -> str:
        return str(self.member)


class Tuner:
    """A search's objective. It validates each point once, and keeps the best predictions."""

    def __init__(self, validation: Validation, plan: Plan, progress: Callable[[str], None]) -> None:
        self.validation = validation
        self.plan = plan
        self.progress = progress
        self.judge = Judge(plan.task, plan.scorer)
        self.constant = constant(plan.task, validation.judged)
        self.least = self.judge.least(validation.judged)
        self.range = max(self.judge.error(self.constant) - self.least, 0) or 1.0
        self.trials: dict[Point, float] = {}
        self.best: tuple[Point, OutOfFold] | None = None

    def errors(self, points: Sequence[Point]) -> list[float]:
        new = sorted(set(points) - set(self.trials))
        for sigma, same_sigma in groupby(new, key=lambda point: point[0]):
            alphas = [alpha for _, alpha in same_sigma]
            for alpha, result in zip(alphas, self.validation.validate(sigma, alphas), strict=True):
                self._record((sigma, alpha), result)
        return [self._relative(self.trials[point]) for point in points]

    def _relative(self, error: float) -> float:
        return max(error - self.least, 0) / self.range

    def _record(self, point: Point, validated: OutOfFold) -> None:
        error = self.judge.error(validated)
        self.trials[point] = error if np.isfinite(error) else np.inf
        best = self.trials[self.best[0]] if self.best else np.inf
        # The margin keeps rounding from choosing among equals.
        if error + 1e-9 * abs(error) < best:
            self.best = point, validated
            values = [
                f"{name} {value:<9.3g} "
                for name, value in self.plan.named(point).items()
                if np.isfinite(value)
            ]
            share = self._relative(error)
            squared = self.plan.scorer is None and self.plan.method.loss.solver == "ridge"
            self.progress(
                f"  {''.join(values)}validation error {share**0.5 if squared else share:.4f} "
                "of a constant's"
            )

    @cached_property
    def _rehearsal(self) -> "Tuner":
        return Tuner(self.validation.thinned(REHEARSAL_ROWS), self.plan, Progress(verbose=False))

    def rehearsal(self) -> "Tuner | None":
        return self._rehearsal if self.validation.size > 1.5 * REHEARSAL_ROWS else None

    def _check_definiteness(self, sigma: float) -> None:
        """Of a Radial that claims it. Where a large λ hides that it is not, the fit stands."""
        learned, problem = self.validation.kernels[0], self.validation.folds[0].problem
        if not (isinstance(learned.kernel, Radial) and self.plan.method.penalty == "kernel"):
            return
        X = random_rows(problem.system.X, REHEARSAL_ROWS, self.plan.seed)
        values = np.linalg.eigvalsh(
            SumMatrix(learned.parts(X, sigma), self.plan.resources).block(X)
        )
        if values[0] < -1e-10 * abs(values[-1]):
            message = (
                f"This Radial is not positive definite: at sigma={sigma:.3g}, its matrix has the "
                f"eigenvalue {values[0]:.3g}. Leave positive_definite=False."
            )
            if self.best is None:
                raise InputError(message)
            warn(message)

    def tune(self, member: Member) -> TunedMember:
        plan, learned, method = self.plan, self.validation.final, self.plan.method
        sigma_axis = replace(SIGMA, candidates=plan.sigmas, unit=learned.sigma)
        bounds, probes, span = SPARSE_ALPHAS.get(method.penalty, method.loss.alphas)
        alpha_axis = Axis("alpha", 10**0.5, bounds, probes, span, n_ticks=12)
        alpha_axis = replace(alpha_axis, candidates=plan.alphas, unit=learned.alpha)
        if member.priors:  # the gradients have found the neighbourhood
            sigma_axis = replace(sigma_axis, probes=(0, 3) if method.has_dual else (-3, 0))
            alpha_axis = replace(alpha_axis, probes=(0, 3)) if method.is_ridge else alpha_axis
        if not method.is_ridge:
            sigma_axis, alpha_axis = replace(sigma_axis, drift=-3), replace(alpha_axis, drift=1.5)
        is_spline = isinstance(member.kernel, Algebraic) and member.kernel.is_spline
        if is_spline and not plan.sigmas and not any(plan.alphas or ()):
            sigma_axis = replace(sigma_axis, candidates=(learned.sigma,))
        axes = sigma_axis, alpha_axis
        plan.search_for(member)(Space(self, axes, np.random.default_rng(plan.seed)))
        self._check_definiteness(self.best[0][0] if self.best else max(self.trials)[0])
        if self.best is None:
            raise ill_conditioned(max(alpha for _, alpha in self.trials))
        point, validated = self.best
        for axis, value in zip(axes, point, strict=True):
            _warn_at_end_of_list(axis, value)
        n_prototypes = len(self.validation.folds[0].problem.prototypes)
        sigma, alpha = point
        relative = np.sqrt(plan.task.error(validated) / (plan.task.error(self.constant) or 1))
        errors = self.trials, self.trials[point]
        predictions = validated, self.validation.constant()
        chosen = learned, sigma, alpha, n_prototypes, relative
        return TunedMember(*chosen, member, *predictions, *errors, self.validation.start)


def _warn_at_end_of_list(axis: Axis, best: float) -> None:
    values = axis.candidates or ()
    if len(values) > 1 and best and best in (values[0], values[-1]):
        way = "smaller" if best == values[0] else "larger"
        warn(f"The best {axis.name}, {best:g}, is at the end of your list. Add {way} values.")
