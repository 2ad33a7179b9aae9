"""The regime of times later than those of training."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble.forward_blend import ForwardFolds
from rbfit.ensemble.regime import Regime
from rbfit.ensemble.validation import RegimeErrors, Validation
from rbfit.members import MEMBERS
from rbfit.members.time.history import History, dated_problem
from rbfit.model.fitted import Model
from rbfit.model.forecast import Forecast, bounded, growth
from rbfit.model.targets import Target
from rbfit.planning.splits import Split, forward_splits
from rbfit.tables.calendar import DAYS_OF_A_YEAR, unseen_parts
from rbfit.tables.offsets import LEAST_EXPOSURE

DRIFTS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)  # the candidates for `Forecast.drift`
MAX_GROWTH = 1000  # a log model's forecast stays within this factor of the target's range


class LaterTimes(Regime):
    """Later rows get a blend of their own, and intervals that widen with the horizon."""

    @property
    def column(self) -> int | None:
        return self.whole.plan.columns.time

    def splits(self, column: int) -> list[Split]:
        rows, encoder = self.whole.rows, self.whole.encoder
        self.progress(f"Validating on later values of {encoder.name(column)!r}")
        return forward_splits(encoder.times(rows.table, column)[rows.owner], rows.group)

    def notices(self, model: Model, column: int) -> list[str]:
        why = "have groups of their own" if self.whole.rows.group is not None else "can be fitted"
        return (model.forecast is None) * [
            f"There is no forecast along {model.encoder.name(column)!r}, since too few of its "
            f"earlier and later rows {why}. Later rows are predicted as any others, and their "
            "intervals may not hold."
        ]

    def added_to(self, model: Model, column: int, validation: Validation) -> Model:
        """Tune the members for time, blend, fit them to all rows, and attach the `Forecast`."""
        whole, plan = self.whole, self.whole.plan
        kinds = (kind for kind in MEMBERS.values() if kind.looks_forward)
        members = [member for kind in kinds for member in kind.offered(plan, whole.rows)]
        folds = ForwardFolds(model, whole, validation)
        blend = folds.blend(members, self.progress)

        history = History(dated_problem(plan, whole.rows, whole.encoder))
        clock, direction = history.clock, history.direction * bool(blend.parts)
        longest, limits = float(folds.horizons.max()), self._limits(model)
        counted = folds.weights > 0
        outputs = bounded(blend.outputs, validation.outputs, limits, direction)
        rows = folds.rows.observations(counted)
        outputs = outputs[np.unique(folds.rows.owner[counted])]
        errors = RegimeErrors(model, plan, rows, outputs)
        ahead = folds.horizons[counted] / longest
        drift, between_series, short_series = 0.0, np.zeros(outputs.shape[1]), None
        if not model.classes:
            drift = _likeliest_drift(errors.scaled, ahead, rows.weight)
            short_series = _short_series_variances(model.target, history)
            if plan.columns.series and not folds.counts_new_series:
                between_series = model.target.scores_of(outputs).var(axis=0)
        count = folds.n_independent(blend.outputs)

        solved = [
            MEMBERS[part.member].fit(part.hyperparameters, history.problem, part.weight)
            for part in blend.parts
        ]
        pairs = zip(blend.parts, solved, strict=True)
        has_days = clock.is_date and not history.months
        forecast = Forecast(
            time=column,
            series_columns=plan.columns.series,
            clock=clock,
            series=history.series,
            share=blend.share,
            parts=tuple(replace(part, hyperparameters=fit.hyperparameters) for part, fit in pairs),
            terms=tuple(term for fit in solved for term in fit.terms),
            offset=blend.offset,
            limits=limits,
            longest=longest,
            drift=drift,
            between_series=between_series,
            recalibration=errors.recalibration(count, growth(ahead, drift)),
            short_series=short_series,
            direction=direction,
            unseen=unseen_parts(history.times, clock.step) if has_days else (),
        )
        if blend.parts and not model.classes:  # a trend may pass the ceiling of a log model
            transform = model.target.transform.reaching(limits[1])
            model = replace(model, link=replace(model.target, transform=transform))
        return replace(model, forecast=forecast)

    def _limits(self, model: Model) -> Array:
        """(2, t) the least and the greatest forecast. A target that was never negative stays so."""
        plan, unbounded = self.whole.plan, np.outer([-np.inf, np.inf], np.ones(model.n_outputs))
        if model.classes:
            return unbounded
        least, greatest = plan.stream.target_range(self.whole.rows.y)
        if not model.target.transform.is_logarithm:
            keeps_sign = (least >= 0) & plan.config.leaves_members_open
            return np.array([np.where(keeps_sign, 0, -np.inf), unbounded[1]])
        if plan.columns.offsets:  # the value follows an exposure wherever that goes
            return np.outer([LEAST_EXPOSURE, 1 / LEAST_EXPOSURE], np.ones(len(least)))
        lowest = np.where(least > 0, least, np.exp(model.target.centre))
        return np.array([lowest / MAX_GROWTH, greatest * MAX_GROWTH])


def _likeliest_drift(errors: Array, ahead: Array, weights: Array) -> float:
    """The rate at which absolute errors grow with the horizon, by maximum Laplace likelihood."""

    def negative_log_likelihood(drift: float) -> float:
        sizes = growth(ahead, drift)
        scales = np.average(errors / sizes, axis=0, weights=weights) + 1e-300
        return float(np.log(scales).mean() + np.average(np.log(sizes[:, 0]), weights=weights))

    return min(DRIFTS, key=negative_log_likelihood)


def _short_series_variances(link: Target, history: History) -> Array | None:
    """(series, t) extra variance for a series shorter than both a year and the median series. It
    may vary as much as the longer ones have, in proportion to its level if that is positive."""
    slot, y, clock = history.slot, history.problem.system.y, history.clock
    sizes = np.bincount(slot, minlength=len(history.series))[:, None]
    first, last = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(first, slot, history.times)
    np.maximum.at(last, slot, history.times)
    spans = last - first + clock.step
    enough = min(float(np.median(spans)), DAYS_OF_A_YEAR if clock.is_date else np.inf)
    if not (unseen := np.maximum(1 - spans / enough, 0)[:, None]).any():
        return None
    means, squares = (
        np.column_stack([np.bincount(slot, c) for c in v.T]) / sizes for v in (y, y**2)
    )
    deviations, is_long = np.sqrt(np.maximum(squares - means**2, 0)), spans >= enough
    moves = np.median(deviations[is_long], axis=0) + 0 * means
    if y.min() >= 0:
        means = np.maximum(means, 1e-3 * y.mean(axis=0) + 1e-300)
        moves = np.maximum(moves, means * np.median((deviations / means)[is_long], axis=0))
    return np.square(unseen * link.errors(means + moves, link.scores_of(means)))
