"""The blend for later times, and its calibration, from folds that look only forward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.ensemble import retesting
from rbfit.ensemble.retesting import Retest
from rbfit.ensemble.select import key_of
from rbfit.members import MEMBERS
from rbfit.members.member import Member
from rbfit.members.time.history import History, in_time
from rbfit.model.classes import Classes, calibrate, signs
from rbfit.model.fitted import Link, Model
from rbfit.model.forecast import Forecast, Recalibration, bounded, growth
from rbfit.model.recipe import Part, Recipe
from rbfit.model.targets import Logarithm, Target
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.problem import Problem
from rbfit.planning.splits import forward_splits
from rbfit.progress import Progress
from rbfit.tables import calendar
from rbfit.tables.calendar import DAYS_OF_A_YEAR
from rbfit.tables.offsets import LEAST_EXPOSURE

SHARES = np.linspace(0, 1, 11)
RECENCY = 1.5  # a fold's weight over the one before
EVIDENCE = (2.0, 0.1)  # on the log of the squared error: at least, and for each independent error
DRIFTS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
MAX_GROWTH = 1000  # of a target with a log link, over its greatest value


def with_forecast(
    model: Model, recipe: Recipe, whole: Problem, progress: Progress
) -> tuple[Model, list[str]]:
    """With a notice if the rows have a time, and no fold can look forward in it."""
    if (time := whole.plan.columns.time) is None:
        return model, []
    progress(f"Validating forward in {(name := model.encoder.name(time))!r}")
    times = whole.encoder.times(whole.rows.table, time)[whole.rows.owner]
    splits = forward_splits(times, whole.rows.group)
    if not (retests := retesting.retests(model, recipe, whole, splits)):
        why = "have groups of their own" if whole.rows.group is not None else "can be fitted"
        return model, [
            f"There is no forecast along {name!r}, since too few of its earlier and later rows "
            f"{why}. Later rows are predicted as any others, and their intervals may not hold."
        ]
    backtest = Backtest(model, whole, retests)
    members = [
        member
        for kind in MEMBERS.values()
        if kind.looks_forward
        for member in kind.offered(whole.plan, whole.rows)
    ]
    share, parts, offset = backtest.blend(members, progress)
    forecast, link = backtest.forecast(share, parts, offset), model.link
    if isinstance(link, Target) and isinstance(link.transform, Logarithm) and parts:
        highest = np.log(forecast.limits[1] / link.transform.smearing)
        transform = replace(link.transform, ceiling=np.maximum(link.transform.ceiling, highest))
        link = replace(link, transform=transform)
    return replace(model, link=link, forecast=forecast), []


def _limits(link: Link, whole: Problem) -> Array:
    """A target that was never negative stays so."""
    free = np.outer([-np.inf, np.inf], np.ones(whole.system.y.shape[1]))
    if isinstance(link, Classes):
        return free
    least, greatest = whole.plan.stream.target_range(whole.rows.y)
    if isinstance(link.transform, Logarithm):
        lowest = np.where(least > 0, least, np.exp(link.centre)) / MAX_GROWTH
        if whole.plan.columns.offsets:  # the value follows an exposure wherever that goes
            return np.outer([LEAST_EXPOSURE, 1 / LEAST_EXPOSURE], np.ones(len(least)))
        return np.array([lowest, greatest * MAX_GROWTH])
    return np.array(
        [np.where((least >= 0) & (whole.plan.config.leaves_members_open), 0, -np.inf), free[1]]
    )


def _short_series(link: Target, history: History) -> Array | None:
    """(series, t) variances. A series that has not lived through a year, nor as long as the others,
    may move as far as they have, in proportion to its level if that is positive."""
    slot, y, clock, count = (
        history.slot,
        history.problem.system.y,
        history.clock,
        len(history.series),
    )
    sizes = np.bincount(slot, minlength=count)[:, None]
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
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


@dataclass(eq=False)
class Backtest:
    """The forward folds. Its outputs are values or logits, for the judged rows of all of them."""

    model: Model
    whole: Problem
    retests: list[Retest]

    def __post_init__(self) -> None:
        each = [
            Fold(in_time(self.whole.plan, own.train, own.encoder), own.judged, False)
            for own in self.retests
        ]
        self.folds = Folds(each, self.whole)
        self.rows, self.outputs = (
            self.folds.judged,
            np.vstack([own.outputs for own in self.retests]),
        )
        pairs = [(History(fold.problem), fold.held_out.X) for fold in each]
        owner = self.rows.owner
        self.horizons = np.vstack([past.clock.horizons(X) for past, X in pairs])[owner]
        series = np.concatenate([past.series(X)[:, 0] for past, X in pairs]).astype(np.intp)
        is_known = np.concatenate([past.series(X)[:, 0] < len(past.series) for past, X in pairs])
        # A series that starts within a fold would swamp the errors of the others.
        self.counts_new_series = not is_known.any()
        self.weights = self.rows.weight * (is_known | self.counts_new_series)[owner]
        self.series = series[owner]
        self.fold = np.repeat(np.arange(len(each)), [len(fold.judged) for fold in each])[owner]

    def blend(
        self, members: Sequence[Member], progress: Progress
    ) -> tuple[float, list[Part], Array]:
        """The ensemble's factor, the other parts, and an offset. `outputs` become the blend's."""
        outputs, factors, offsets, held = [self.outputs], [1.0], [0.0], list[object]()
        for member in members:
            progress(f"Trying {member}, validated forward on {len(self.retests)} split(s)")
            found = member.tune(self.folds, np.inf, progress)
            assert found is not None
            factor, offset = self._calibration(found.out_of_fold.predicted)
            outputs.append(factor * found.out_of_fold.predicted + offset)
            factors, offsets, held = (
                [*factors, factor],
                [*offsets, offset],
                [*held, found.hyperparameters],
            )
        shares = np.ones(1)
        if members:
            for other in outputs[2:]:
                first = self._share(np.tensordot(shares, outputs[1 : 1 + len(shares)], 1), other)
                shares = np.r_[first * shares, 1 - first]
            first = self._share(outputs[0], np.tensordot(shares, outputs[1:], 1))
            shares = np.r_[first, (1 - first) * shares]
        blended = np.tensordot(shares, outputs, 1)
        factor, offset = self._calibration(blended)
        self.outputs = factor * blended + offset
        scales = (factor * np.array(factors)).tolist()
        parts = [
            Part(key_of(member), own, share, scale)
            for member, own, share, scale in zip(
                members, held, shares[1:].tolist(), scales[1:], strict=True
            )
            if share
        ]
        total = factor * shares @ offsets + offset
        return float(shares[0] * factor), parts, np.full(blended.shape[1], total)

    def _calibration(self, outputs: Array) -> tuple[float, float]:
        """A factor and an offset that make scores of classes logits."""
        if not isinstance(link := self.model.link, Classes) or self.model.ensemble.offset:
            return 1.0, 0.0
        truth = signs(self.rows.y[:, 0], len(link.labels))
        # An offset would be that of the folds' times, which the next need not share.
        found = calibrate(
            link.labels, outputs[self.rows.owner], truth, self.weights, len(self.rows), False
        )
        return found.temperature, found.offset

    @cached_property
    def _errors(self) -> Callable[[Array], Array]:
        """From outputs to (N, t) errors with their sign, whose squares are the cost."""
        return self.whole.plan.likelihood.residuals(self.rows)

    def _by_fold(self, values: Array) -> Array:
        """Weighted means, for the folds that have rows which count."""
        totals = np.bincount(self.fold, self.weights)
        return np.bincount(self.fold, self.weights * values)[totals > 0] / totals[totals > 0]

    def _n_independent(self, outputs: Array) -> float:
        """About how many independent errors a fold holds. Errors that persist add up within each
        half of a fold, where independent ones cancel."""
        errors, counts = self._errors(outputs) * np.sqrt(self.weights)[:, None], []
        for fold in np.unique(self.fold[self.weights > 0]):
            own = (self.fold == fold) & (self.weights > 0)
            series, horizons = self.series[own], self.horizons[own, 0]
            block = 2 * series + (horizons > np.median(horizons))
            sums = sum(np.square(np.bincount(block, each)).sum() for each in errors[own].T)
            share = min(1, (np.square(errors[own]).sum() + 1e-300) / (sums + 1e-300))
            counts.append(share * len(series) / len(np.unique(series)) ** 0.5)  # they share shocks
        return float(np.exp(np.log(counts).mean()))

    def _share(self, first: Array, second: Array) -> float:
        """Of the first: the median of all mixtures, each weighted by its likelihood."""
        squares = (
            np.square(self._errors(s * first + (1 - s) * second)).sum(axis=1) for s in SHARES
        )
        logs = np.log(np.array(list(map(self._by_fold, squares))) + 1e-30)
        log_error = np.average(logs, axis=1, weights=RECENCY ** np.arange(logs.shape[1]))
        evidence = EVIDENCE[0] + EVIDENCE[1] * self._n_independent((first + second) / 2)
        return float(SHARES[np.searchsorted(np.cumsum(softmax(-evidence * log_error)), 0.5)])

    def forecast(self, share: float, parts: Sequence[Part], offset: Array) -> Forecast:
        """Calibrated on `outputs`, with its terms and its clock from all the rows."""
        model, link, columns = self.model, self.model.link, self.whole.plan.columns
        longest, limits = float(self.horizons.max()), _limits(link, self.whole)
        history = History(in_time(self.whole.plan, self.whole.rows, self.whole.encoder))
        direction, of_ensemble = (
            history.direction * bool(parts),
            np.vstack([r.outputs for r in self.retests]),
        )
        outputs, kept = bounded(self.outputs, of_ensemble, limits, direction), self.weights > 0
        rows, between, drift = self.rows.observations(kept), np.zeros(outputs.shape[1]), 0.0
        outputs = outputs[np.unique(self.rows.owner[kept])]
        if isinstance(link, Classes):
            recalibration = retesting.of_classes(link, rows, outputs)
        else:
            errors, ahead = (
                retesting.sized_errors(model, rows, outputs, self.whole),
                self.horizons[kept] / longest,
            )

            def improbability(drift: float) -> float:  # by Laplace's distribution
                sizes = growth(ahead, drift)
                means = np.average(errors / sizes, axis=0, weights=rows.weight)
                return float(
                    np.log(means + 1e-300).mean()
                    + np.average(np.log(sizes[:, 0]), weights=rows.weight)
                )

            drift = min(DRIFTS, key=improbability)
            count = self._n_independent(self.outputs)
            factor = retesting.widening(model, errors / growth(ahead, drift), rows.weight, count)
            recalibration = Recalibration(retesting.error_of(link, rows, outputs), factor)
            if columns.series and not self.counts_new_series:
                between = link.scores_of(outputs).var(axis=0)
        assert columns.time is not None
        each = [MEMBERS[p.member].fit(p.hyperparameters, history.problem, p.weight) for p in parts]
        pairs = zip(parts, each, strict=True)
        return Forecast(
            time=columns.time,
            series_columns=columns.series,
            clock=history.clock,
            series=history.series,
            share=share,
            parts=tuple(replace(p, hyperparameters=solved.hyperparameters) for p, solved in pairs),
            terms=tuple(term for solved in each for term in solved.terms),
            offset=offset,
            limits=limits,
            longest=longest,
            drift=drift,
            between_series=between,
            recalibration=recalibration,
            short_series=None if isinstance(link, Classes) else _short_series(link, history),
            direction=direction,
            unseen=calendar.unseen_parts(history.times, history.clock.step)
            if history.clock.is_date and not history.months
            else (),
        )
