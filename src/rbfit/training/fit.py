"""The whole way from a table to a model: plan, tune, blend, solve, calibrate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.compute.resources import serial_blas
from rbfit.kernels import Polynomial
from rbfit.losses.huber import HuberLoss
from rbfit.model.column_terms import ColumnTerm
from rbfit.model.fitted import Model
from rbfit.model.targets import Target
from rbfit.model.terms import Term
from rbfit.planning import choices, estimate, options, sizing
from rbfit.planning.plan import Plan
from rbfit.planning.planner import cheapest, make_plan, trial
from rbfit.planning.splits import Folds, Splitter
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.planning.tasks import Classification, OutOfFold
from rbfit.tables.drift import Usual
from rbfit.tables.rows import Rows
from rbfit.tables.sentinels import warn_of_sentinels
from rbfit.tables.table import Table
from rbfit.training import budget, intake, log_link, noiseless
from rbfit.training.blending import Blend, best_degree, weigh
from rbfit.training.calibration import Calibrator
from rbfit.training.column_members import TunedColumnMember
from rbfit.training.posteriors import Solve, with_posterior
from rbfit.training.problem import Problem
from rbfit.training.progress import Progress
from rbfit.training.skill import Skill
from rbfit.training.solving import solve
from rbfit.training.tuner import TunedMember
from rbfit.training.tuning import tune_members

TRIAL_ROWS = 1000
MIN_ROWS_TO_SHOW_A_SIGN = 20  # the next target is then the least of all 1 time in 21 at most
FEWEST_ROWS_FOR_ONE_FOLD = 1500
BUDGET = "the time budget"  # as the one stage of a fit
NOISELESS_RATIO = 1e-3  # of the squared error to a constant's
LEAST_NOISINESS = 0.01  # so low because a narrow kernel can take up most of the noise
RIVAL_MARGIN = 0.9  # of the squared error


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    cv_results: dict[str, Any]
    has_skill: bool


def fit_model(
    settings: Mapping[str, Any],
    table: Table,
    y: Array,
    weights: Array,
    groups: Array | None,
    labels: Array | None = None,
    stream: Stream = IN_MEMORY,
    is_rehearsal: bool = False,
) -> Fitted:
    """With `labels`, y is (n, 1) positions among them. A rehearsal's intervals are never used,
    so one fold of ample rows will do for it."""
    progress = Progress(bool(settings["verbose"]))
    deadline = progress.start + options.seconds(settings["time_budget"])
    deadline -= stream.cluster.waited if stream.cluster else 0
    if isinstance(settings["cv"], Iterator):  # a time budget goes through the splits many times
        settings = {**settings, "cv": list(settings["cv"])}
    counted = choices.counts_weights(settings)
    rows, unused = intake.usable_rows(table, y, weights, groups, counted, stream.is_elsewhere)
    warn_of_sentinels(rows, classifies=labels is not None)
    most_levels = intake.most_levels(rows)
    rows = intake.ready_to_code(rows, most_levels)
    if isinstance(choices.loss_of(settings), HuberLoss):  # a mean of replicates is not robust
        rows = rows.by_record()
    planner = partial(make_plan, unused=unused, labels=labels, most_levels=most_levels)
    plan = planner(settings, rows, stream=stream)
    if np.isinf(deadline) and log_link.is_worth_a_trial(settings, plan, rows):
        progress("Trying a log link on a sample")
        linked = planner({**settings, "loss": "poisson"}, rows, stream=stream)
        with serial_blas:
            if log_link.is_favoured(rows, plan, linked):
                progress("  The log link predicts better")
                plan = linked
    if is_rehearsal and isinstance(plan.cv, Folds) and len(rows) >= FEWEST_ROWS_FOR_ONE_FOLD:
        plan = replace(plan, cv=replace(plan.cv, used=1))
    splitter = Splitter(table.values, y, groups)

    def fit_sample(size: int, first: bool) -> Fitted:
        sample = rows.sample(size, plan.seed)
        smaller = plan if size == len(rows) and not first else planner(settings, sample)
        timed = replace(smaller, resources=replace(smaller.resources, deadline=deadline))
        return _fit(sample, splitter, cheapest(smaller) if first else timed, progress)

    with serial_blas:
        n_outputs = plan.task.truth(rows).shape[1]
        width, stages = sizing.encoded_width(rows.table), {}
        if progress.verbose:
            stages = estimate.seconds(plan, len(rows), width, n_outputs)
            progress(estimate.statement(plan, len(rows), width, stages))
        if np.isinf(deadline):
            with progress.through(stages):
                return _fit(rows, splitter, plan, progress)
        cost = partial(estimate.operations, replace(plan, stream=IN_MEMORY), width, n_outputs)
        with progress.through({BUDGET: deadline - progress.start}):
            return budget.within(deadline, len(rows), cost, fit_sample, progress)


def _fit(rows: Rows, splitter: Splitter, plan: Plan, progress: Progress) -> Fitted:
    verdict = noiseless.verdict(rows, plan, progress)
    plan = verdict.plan
    if plan.rival_task is not None:
        progress("Trying the target's logarithm on a sample")
        rival = replace(plan, task=plan.rival_task)
        if _trial_error(rows, splitter, rival) < RIVAL_MARGIN * _trial_error(rows, splitter, plan):
            progress("  The logarithm predicts better")
            plan = rival
    splits = splitter(rows, plan.cv, plan.task, plan.seed)
    progress.ended(estimate.TRIALS)
    problem, kernels, others = tune_members(rows, splits, plan, progress, verdict.has_winner)
    members: list[TunedMember | TunedColumnMember] = [*kernels, *others]
    if (winner := verdict.winner(kernels)) is None:
        blend = _blend(kernels, others, plan, len(rows) * plan.stream.growth)
    else:
        blend = Blend.only(winner, len(members))
    validated = blend.of([member.validated for member in members])
    skill = Skill.of(plan.task, validated, kernels[0].constant)
    trust = skill.trust if plan.constant_competes else 1.0
    if trust < 1:
        progress(f"Validation shows little skill, so a constant is {1 - trust:.0%} of the model")

    terms, column_terms, coefficients, rechecked = _solved(problem, members, blend, trust, progress)
    validated = rechecked or validated

    encoded = problem.system.X, problem.encoder, replace(problem.target, floor=plan.floor)
    seen = np.mean([len(train) for train, _ in splits]) / len(rows.y) if splits else 1.0
    calibrator = Calibrator(rows, *encoded, plan.task, plan.resources, plan.seed, float(seen))
    trend_line = problem.trend_columns.trend(np.sum(coefficients, axis=0))
    if trust < 1:
        mean, target = plan.task.constant(rows), problem.target
        if isinstance(plan.task, Classification) and len(blend.shares) > 1:  # its scores are logits
            mean = np.average(validated.by_observation, axis=0, weights=validated.rows.weight)
        level = (1 - trust) * (mean - target.centre) / target.unit
        trend_line = trend_line.raised(level)
        validated = OutOfFold(validated.rows, mean + trust * (validated.predicted - mean))
    model = calibrator.model(terms, column_terms, trend_line, validated)
    model = with_posterior(model, rows, problem.system.X, Solve.of(plan))
    model = replace(model, usual=Usual.learn(problem.encoder, rows.by_unit().table))
    is_noisy = skill.ratio > NOISELESS_RATIO and (
        winner is None or calibrator.noisiness(model, validated).max() > LEAST_NOISINESS
    )
    if plan.bounded and is_noisy and isinstance(model.link, Target):
        model = replace(model, bounds=model.link.bounds(*plan.stream.target_range(rows.y)))
    if isinstance(model.link, Target) and rows.n_units >= MIN_ROWS_TO_SHOW_A_SIGN:
        model = replace(model, is_never_negative=plan.stream.target_range(rows.y)[0] >= 0)
    return Fitted(model, _cv_results(kernels, plan), skill.is_shown)


def _solved(
    problem: Problem,
    members: Sequence[TunedMember | TunedColumnMember],
    blend: Blend,
    trust: float,
    progress: Progress,
) -> tuple[list[Term], list[ColumnTerm], list[Array], OutOfFold | None]:
    """As `solve`, for all the members that have a share."""
    kept, stream = blend.kept(), problem.plan.stream

    def fit(step: int, say: Callable[[str], None]) -> Any:
        tuned, share = members[number := kept[step]], blend.shares[kept[step]]
        say(f"Fitting {step + 1} of {len(kept)} on all rows: {tuned}, {share:.0%} of the model")
        weighing = float(trust * share), float(blend.scales[number])
        if isinstance(tuned, TunedColumnMember):
            return tuned.solve(problem, *weighing)
        return solve(problem, tuned, number, *weighing)

    stages = [f"fit {members[number]}" for number in kept]
    progress.only({BUDGET, estimate.FINISH, *stages})
    # Rows that are elsewhere are shuffled for one member at a time, which keeps all workers busy.
    found = progress.each(fit, stages, None if stream.is_elsewhere else stream.cluster)
    terms, trends, rechecks = zip(*(own for own in found if isinstance(own, tuple)), strict=True)
    column_terms = [own for own in found if not isinstance(own, tuple)]
    return [*chain(*terms)], column_terms, list(trends), next(filter(None, rechecks[::-1]), None)


def _blend(
    kernels: Sequence[TunedMember], others: Sequence[TunedColumnMember], plan: Plan, n_rows: float
) -> Blend:
    if plan.has_monomials:
        return best_degree(kernels)
    predictions = [tuned.validated for tuned in kernels] + [other.validated for other in others]
    may_lead = [tuned.member.has_widths for tuned in kernels] + [False] * len(others)
    discounts = [1.0] * len(kernels) + [other.discount(n_rows) for other in others]
    return weigh(plan.task, predictions, np.array(may_lead), np.array(discounts))


def _trial_error(rows: Rows, splitter: Splitter, plan: Plan) -> float:
    sample = rows.sample(TRIAL_ROWS, plan.seed)
    plan = trial(plan, splitter.groups is not None)
    splits = splitter(sample, plan.cv, plan.task, plan.seed)
    _, (member,), _ = tune_members(sample, splits, plan, Progress(verbose=False))
    return plan.task.error(member.validated)


def _cv_results(members: Sequence[TunedMember], plan: Plan) -> dict[str, Any]:
    params = [
        {"kernel": kernel.name, **plan.named(point)}
        | ({"degree": kernel.degree} if isinstance(kernel, Polynomial) else {})
        for tuned in members
        for kernel in [tuned.member.kernel]
        for point in tuned.trials
    ]
    errors = np.array([error for tuned in members for error in tuned.trials.values()])
    return {
        "params": params,
        **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }
