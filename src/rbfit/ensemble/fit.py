"""The whole way from a table to a model."""

from dataclasses import dataclass, replace
from functools import partial
from math import isinf
from typing import Any

from rbfit.compute.resources import serial_blas
from rbfit.config import Config
from rbfit.ensemble import budget, estimate, noiseless, target_trials
from rbfit.ensemble.calibrate import calibrate
from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.select import select
from rbfit.ensemble.solve import solve
from rbfit.intake.rows import TrainingData, prepared
from rbfit.model.fitted import Model
from rbfit.planning.plan import make_plan
from rbfit.planning.scoring import Judge
from rbfit.planning.splits import GivenSplits, KFold
from rbfit.planning.stream import IN_MEMORY
from rbfit.progress import Progress
from rbfit.tables.rows import Rows

MIN_ROWS_FOR_ONE_FOLD = 1500


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    cv_results: dict[str, Any]
    has_skill: bool | None


def _fit(rows: Rows, proposal: Proposal, progress: Progress) -> Fitted:
    proposal = target_trials.with_likelier_link(rows, proposal, progress)
    proposal = noiseless.with_very_smooth_kernel(rows, proposal, progress)
    proposal = target_trials.with_better_transform(rows, proposal, progress)
    progress.ended(estimate.TRIALS)
    selection = select(rows, proposal, progress)
    ensemble, rechecked = solve(selection.recipe, selection.problem, progress, selection.names)
    model = calibrate(ensemble, rechecked or selection.out_of_fold, selection)
    return Fitted(model, selection.cv_results, selection.skill.is_shown)


def fit_model(config: Config, data: TrainingData, needs_intervals: bool = True) -> Fitted:
    """Without `needs_intervals`, one fold of ample rows is enough."""
    progress = Progress(config.verbose)
    deadline = progress.start + config.time_budget - data.stream.executor.waited
    rows, columns = prepared(config, data)
    plan = make_plan(config, rows, columns, data.labels, data.stream)
    Judge(plan).warn_of_ignored_weights(rows)
    given = None
    if not config.has_own_folds:
        given = GivenSplits(config.cv, data.table.values, data.y, data.groups)
    proposal = Proposal.of(plan, rows, given)
    is_ample = not needs_intervals and len(rows) >= MIN_ROWS_FOR_ONE_FOLD
    if is_ample and isinstance(proposal.splitter, KFold):
        proposal = replace(proposal, splitter=replace(proposal.splitter, used=1))

    def fit_sample(size: int, is_first: bool) -> Fitted:
        sample, own = rows.sample(size, config.seed), proposal
        if is_first or size < len(rows):
            own = Proposal.of(make_plan(config, sample, columns, data.labels), sample, given)
        timed = replace(own.plan, resources=replace(own.plan.resources, deadline=deadline))
        return _fit(sample, own.cheapest() if is_first else replace(own, plan=timed), progress)

    with serial_blas:
        stages = estimate.announce(proposal, rows, progress) if config.verbose else {}
        if isinf(deadline):
            with progress.through(stages):
                return _fit(rows, proposal, progress)
        in_memory = replace(proposal, plan=replace(plan, stream=IN_MEMORY))
        cost = partial(estimate.operations, in_memory, estimate.shape_of(plan, rows))
        with progress.through({estimate.BUDGET: deadline - progress.start}):
            return budget.within(deadline, len(rows), cost, fit_sample, progress)
