"""The whole way from a table to a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import isinf
from typing import Any

import numpy as np

from rbfit.compute.resources import serial_blas
from rbfit.config import Config
from rbfit.ensemble import budget, estimate, forward, noiseless, subjects, target_trials
from rbfit.ensemble.calibrate import calibrate
from rbfit.ensemble.conflicts import conflicts
from rbfit.ensemble.filling import Filling, filled, with_doubts
from rbfit.ensemble.ladder import Ladder
from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.select import Selection
from rbfit.ensemble.solve import Earlier, solve
from rbfit.intake.rows import TrainingData, prepared
from rbfit.model.fitted import Model
from rbfit.planning.plan import make_plan
from rbfit.planning.scoring import Judge
from rbfit.planning.splits import GivenSplits, KFold
from rbfit.planning.stream import IN_MEMORY
from rbfit.progress import Progress
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

MIN_ROWS_FOR_ONE_FOLD = 1500


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    cv_results: dict[str, Any]
    has_skill: bool | None
    selection: Selection | None = None
    notices: tuple[str, ...] = ()  # to warn of


def _fit(rows: Rows, proposal: Proposal, progress: Progress) -> Fitted:
    ladder = Ladder(rows, _after_trials(rows, proposal, progress), progress)
    list(ladder.rungs())
    return _finished(ladder.selection(), progress)


def _after_trials(rows: Rows, proposal: Proposal, progress: Progress) -> Proposal:
    proposal = target_trials.with_likelier_link(rows, proposal, progress)
    proposal = noiseless.with_very_smooth_kernel(rows, proposal, progress)
    proposal = target_trials.with_better_transform(rows, proposal, progress)
    progress.ended(estimate.TRIALS)
    return proposal


def _finished(selection: Selection, progress: Progress, earlier: Earlier | None = None) -> Fitted:
    recipe, problem = selection.recipe, selection.problem
    ensemble, rechecked = solve(recipe, problem, progress, selection.names, earlier)
    model = calibrate(ensemble, rechecked or selection.out_of_fold, selection)
    return Fitted(model, selection.cv_results, selection.skill.is_shown, selection)


def _for_other_rows(
    fitted: Fitted, table: Table, filling: Filling | None, progress: Progress
) -> Fitted:
    """Later times and new subjects take folds of their own."""
    assert fitted.selection is not None
    model = with_doubts(fitted.model, fitted.selection, filling) if filling else fitted.model
    model = subjects.with_subjects(model, fitted.selection, table, progress)
    model = forward.with_forecast(model, fitted.selection, progress)
    notices = tuple(conflicts(fitted.selection.problem))
    return replace(fitted, model=model, selection=None, notices=notices)


def _ever_better(
    rows: Rows, untimed: Proposal, timed: Proposal, progress: Progress
) -> Iterator[tuple[Fitted, bool]]:
    """A whole model after each rung, and whether a fit without a budget would have ended by then.
    Only the first is of the `untimed` proposal."""
    if not untimed.others:
        yield _fit(rows, untimed.cheapest(), progress), False
        yield _fit(rows, timed, progress), True
        return
    ladder, earlier = Ladder(rows, untimed, progress), Earlier()
    ladder.start()
    yield _finished(ladder.selection(), progress, earlier), False
    tried = _after_trials(rows, timed, progress)
    if tried.plan is timed.plan and timed.plan.size == untimed.plan.size:
        ladder.heed(tried)
    else:  # on another target or a stream, nothing so far counts
        ladder = Ladder(rows, tried, progress)
        ladder.start()
    for _ in ladder.rungs():
        yield _finished(ladder.selection(), progress, earlier), False
    for _ in chain([None], ladder.further_rungs()):
        yield _finished(ladder.selection(), progress, earlier), True


def without_gaps(config: Config, data: TrainingData) -> tuple[TrainingData, Filling | None]:
    if not (gaps := np.isnan(data.y)).any():
        return data, None
    data = replace(data, weights=data.weights * ~gaps.all(axis=1))
    filling = filled(config, data, lambda *given: fit_model(*given).model)
    return replace(data, y=filling.y), filling


def fit_model(config: Config, data: TrainingData, needs_intervals: bool = True) -> Fitted:
    """Without `needs_intervals`, one fold of ample rows is enough."""
    progress = Progress(config.verbose)
    deadline = progress.start + config.time_budget - data.stream.executor.waited
    data, filling = without_gaps(config, data)
    rows, columns = prepared(config, data)
    columns = columns if needs_intervals else replace(columns, time=None, subject=None)
    plan = make_plan(config, rows, columns, data.labels, data.stream)
    Judge(plan).warn_of_ignored_weights(rows)
    given = None
    if not config.has_own_folds:
        given = GivenSplits(config.cv, data.table.values, data.y, data.groups)
    proposal = Proposal.of(plan, rows, given)
    is_ample = not needs_intervals and len(rows) >= MIN_ROWS_FOR_ONE_FOLD
    if is_ample and isinstance(proposal.splitter, KFold):
        proposal = replace(proposal, splitter=replace(proposal.splitter, used=1))

    def fits(size: int, is_first: bool) -> Iterator[tuple[Fitted, bool]]:
        sample = rows.sample(size, config.seed)
        here = Proposal.of(make_plan(config, sample, columns, data.labels), sample, given)
        timed = (here if size < len(rows) else proposal).until(deadline)
        untimed = replace(here, splitter=timed.splitter)
        models = (
            _ever_better(sample, untimed, timed, progress)
            if is_first
            else [(_fit(sample, timed, progress), True)]
        )
        for fitted, is_complete in models:
            yield _for_other_rows(fitted, data.table, filling, progress), is_complete

    with serial_blas:
        stages = estimate.announce(proposal, rows, progress) if config.verbose else {}
        if isinf(deadline):
            with progress.through(stages):
                return _for_other_rows(
                    _fit(rows, proposal, progress), data.table, filling, progress
                )
        in_memory = replace(proposal, plan=replace(plan, stream=IN_MEMORY))
        cost = partial(estimate.operations, in_memory, estimate.shape_of(plan, rows))
        with progress.through({estimate.BUDGET: deadline - progress.start}):
            first = budget.FIRST_ROWS[bool(proposal.others)]
            return budget.within(deadline, first, len(rows), cost, fits, progress)
