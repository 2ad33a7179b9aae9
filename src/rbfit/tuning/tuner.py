"""Choosing σ and λ by validation error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from rbfit.errors import warn
from rbfit.solvers.system import ill_conditioned
from rbfit.tuning.plan import Plan
from rbfit.tuning.progress import Progress
from rbfit.tuning.recipes import Recipe, Shape
from rbfit.tuning.searches.space import Axis, Point
from rbfit.tuning.tasks import Validated, constant_error
from rbfit.tuning.validation import Validation

REHEARSAL_ROWS = 500
SIGMA = Axis("sigma", 1.5, bounds=(-20, 14), probes=(-9, -6, -3, 0, 3), ticks=np.linspace(-7, 5, 8))
ALPHA = Axis("alpha", 10**0.5, bounds=(-20, 10), probes=(-6, -1), ticks=np.linspace(-13, 3.5, 12))


@dataclass(frozen=True, eq=False)
class Member:
    """A recipe that is ready for its final solve."""

    recipe: Recipe
    shape: Shape
    sigma: float
    alpha: float
    n_prototypes: int  # that these were validated with
    validated: Validated
    relative_error: float  # root mean squared, over a constant's
    trials: dict[Point, float]  # mean squared errors


class Tuner:
    """A search's objective. It validates each point once, and keeps the best predictions."""

    def __init__(self, validation: Validation, plan: Plan, progress: Progress) -> None:
        self.validation = validation
        self.plan = plan
        self.progress = progress
        self.constant_error = constant_error(plan.task, validation.judged)
        self.trials: dict[Point, float] = {}
        self.best: tuple[Point, Validated] | None = None

    def errors(self, points: Sequence[Point]) -> list[float]:
        new = sorted(set(points) - set(self.trials))
        for sigma, same_sigma in groupby(new, key=lambda point: point[0]):
            alphas = [alpha for _, alpha in same_sigma]
            for alpha, result in zip(alphas, self.validation.validate(sigma, alphas), strict=True):
                self._record((sigma, alpha), result)
        return [self.trials[point] / self.constant_error for point in points]

    def _relative_error(self, point: Point) -> float:
        return float(np.sqrt(self.trials[point] / self.constant_error))

    def _record(self, point: Point, validated: Validated) -> None:
        error = self.plan.task.error(validated)
        self.trials[point] = error if np.isfinite(error) else np.inf
        # The margin keeps rounding from choosing among equals.
        if error < (self.trials[self.best[0]] * (1 - 1e-9) if self.best else np.inf):
            self.best = point, validated
            self.progress(
                f"  sigma {point[0]:<9.3g} alpha {point[1]:<9.3g} validation error "
                f"{self._relative_error(point):.4f} of a constant's"
            )

    @cached_property
    def _rehearsal(self) -> "Tuner":
        return Tuner(self.validation.thinned(REHEARSAL_ROWS), self.plan, Progress(verbose=False))

    def rehearsal(self) -> "Tuner | None":
        return self._rehearsal if self.validation.size > 1.5 * REHEARSAL_ROWS else None

    def tune(self, recipe: Recipe) -> Member:
        shape = self.validation.final_shape
        axes = (
            replace(SIGMA, candidates=self.plan.sigmas, unit=shape.sigma),
            replace(ALPHA, candidates=self.plan.alphas, unit=shape.alpha),
        )
        if recipe.learns:  # the gradients have found the neighbourhood
            axes = replace(axes[0], probes=(0, 3)), replace(axes[1], probes=(0, 3))
        self.plan.search(self, axes)
        if self.best is None:
            raise ill_conditioned(max(alpha for _, alpha in self.trials))
        point, validated = self.best
        for axis, value in zip(axes, point, strict=True):
            _warn_at_end_of_list(axis, value)
        n_prototypes = len(self.validation.folds[0].problem.prototypes)
        sigma, alpha = point
        error = self._relative_error(point)
        return Member(recipe, shape, sigma, alpha, n_prototypes, validated, error, self.trials)


def _warn_at_end_of_list(axis: Axis, best: float) -> None:
    values = axis.candidates or ()
    if len(values) > 1 and best in (values[0], values[-1]):
        way = "smaller" if best == values[0] else "larger"
        warn(f"The best {axis.name}, {best:g}, is at the end of your list. Add {way} values.")
