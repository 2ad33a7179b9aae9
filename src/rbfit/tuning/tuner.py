"""Choosing σ and λ by validation error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import warn
from rbfit.solvers.system import ill_conditioned
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tuning.planner import Plan
from rbfit.tuning.progress import Progress
from rbfit.tuning.searches.space import Axis, Point
from rbfit.tuning.tasks import Validated
from rbfit.tuning.validation import Validation

REHEARSAL_ROWS = 500


@dataclass(frozen=True, eq=False)
class Tuned:
    sigma: float
    alpha: float
    validated: Validated
    trials: dict[Point, float]  # mean squared errors


class Tuner:
    """A search's objective. It validates each point once, and keeps the best predictions."""

    def __init__(
        self,
        validation_on: Callable[[int], Validation],
        size: int,
        units: Array,
        progress: Progress,
    ) -> None:
        self.validation_on = validation_on
        self.validation = validation_on(size)
        self.units = units
        self.progress = progress
        deviation = mean_and_deviation(self.validation.y / units, self.validation.weight)[1]
        self.constant_error = float(np.square(deviation).mean()) or 1.0
        self.trials: dict[Point, float] = {}
        self.best: tuple[Point, Validated] | None = None

    def errors(self, points: Sequence[Point]) -> list[float]:
        new = sorted(set(points) - set(self.trials))
        for sigma, same_sigma in groupby(new, key=lambda point: point[0]):
            alphas = [alpha for _, alpha in same_sigma]
            for alpha, result in zip(alphas, self.validation.validate(sigma, alphas), strict=True):
                self._record((sigma, alpha), result)
        return [self.trials[point] / self.constant_error for point in points]

    def _record(self, point: Point, validated: Validated) -> None:
        error = validated.error(self.units)
        self.trials[point] = error if np.isfinite(error) else np.inf
        # The margin keeps rounding from choosing among equals.
        if error < (self.trials[self.best[0]] * (1 - 1e-9) if self.best else np.inf):
            self.best = point, validated
            self.progress(
                f"  sigma {point[0]:<9.3g} alpha {point[1]:<9.3g} validation error "
                f"{np.sqrt(error / self.constant_error):.4f} of a constant's"
            )

    @cached_property
    def _rehearsal(self) -> "Tuner":
        return Tuner(self.validation_on, REHEARSAL_ROWS, self.units, Progress(verbose=False))

    def rehearsal(self) -> "Tuner | None":
        return self._rehearsal if self.validation.size > 1.5 * REHEARSAL_ROWS else None

    def tune(self, plan: Plan) -> Tuned:
        axes = self._axes(plan)
        plan.search(self, axes)
        if self.best is None:
            raise ill_conditioned(max(alpha for _, alpha in self.trials))
        (sigma, alpha), validated = self.best
        for axis, value in zip(axes, (sigma, alpha), strict=True):
            _warn_at_end_of_list(axis, value)
        return Tuned(sigma, alpha, validated, self.trials)

    def _axes(self, plan: Plan) -> tuple[Axis, Axis]:
        problem = self.validation.folds[0].problem
        sigma = Axis(
            "sigma",
            plan.sigmas,
            unit=problem.typical_distance(),
            step=1.5,
            bounds=(-20, 14),
            probes=(-9, -6, -3, 0, 3),
            ticks=tuple(np.linspace(-7, 5, 8)),
        )
        alpha = Axis(
            "alpha",
            plan.alphas,
            unit=float(problem.system.weights.mean()),
            step=10**0.5,
            bounds=(-20, 10),
            probes=(-6, -1),
            ticks=tuple(np.linspace(-13, 3.5, 12)),
        )
        return sigma, alpha


def _warn_at_end_of_list(axis: Axis, best: float) -> None:
    values = axis.candidates or ()
    if len(values) > 1 and best in (values[0], values[-1]):
        way = "smaller" if best == values[0] else "larger"
        warn(f"The best {axis.name}, {best:g}, is at the end of your list. Add {way} values.")
