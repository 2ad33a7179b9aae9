"""The whole way from a table to a model: plan, tune, blend, solve, calibrate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.compute.resources import serial_blas
from rbfit.kernels import Polynomial
from rbfit.model.fitted import Model
from rbfit.model.targets import Target
from rbfit.tables.drift import Usual
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.tuning import blending, budget, intake, options
from rbfit.tuning.calibration import Calibrator
from rbfit.tuning.members import develop
from rbfit.tuning.plan import Plan
from rbfit.tuning.planner import cheapest, choices, estimate, make_plan, trial
from rbfit.tuning.progress import Progress
from rbfit.tuning.skill import Skill
from rbfit.tuning.solving import solve
from rbfit.tuning.splits import Splitter
from rbfit.tuning.stream import IN_MEMORY, Stream
from rbfit.tuning.tasks import Validated, mean_truth
from rbfit.tuning.tuner import Member

TRIAL_ROWS = 1000
NOISELESS_RATIO = 1e-3  # of the squared error to a constant's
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
) -> Fitted:
    """With `labels`, y is (n, 1) positions among them."""
    progress = Progress(bool(settings["verbose"]))
    deadline = progress.start + options.seconds(settings["time_budget"])
    if isinstance(settings["cv"], Iterator):  # a time budget goes through the splits many times
        settings = {**settings, "cv": list(settings["cv"])}
    rows, unused = intake.usable_rows(table, y, weights, groups, choices.counts_weights(settings))
    most_levels = intake.most_levels(rows)
    rows = intake.ready_to_code(rows, most_levels)
    plan_for = partial(make_plan, settings, unused=unused, labels=labels, most_levels=most_levels)
    plan = plan_for(rows, stream=stream)
    splitter = Splitter(table.values, y, groups)

    def fit_sample(size: int, first: bool) -> Fitted:
        sample = rows.sample(size, plan.seed)
        smaller = plan if size == len(rows) and not first else plan_for(sample)
        timed = replace(smaller, resources=replace(smaller.resources, deadline=deadline))
        return _fit(sample, splitter, cheapest(smaller) if first else timed, progress)

    with serial_blas:
        if progress.verbose:
            progress(estimate.statement(plan, rows, plan.task.truth(rows).shape[1]))
        if np.isfinite(deadline):
            return budget.within(deadline, len(rows), plan.recipes[0].learns, fit_sample, progress)
        return _fit(rows, splitter, plan, progress)


def _fit(rows: Rows, splitter: Splitter, plan: Plan, progress: Progress) -> Fitted:
    if plan.rival_task is not None:
        progress("Trying the target's logarithm on a sample")
        rival = replace(plan, task=plan.rival_task)
        if _trial_error(rows, splitter, rival) < RIVAL_MARGIN * _trial_error(rows, splitter, plan):
            progress("  The logarithm predicts better")
            plan = rival
    problem, members = develop(rows, splitter(rows, plan.cv, plan.task, plan.seed), plan, progress)
    if plan.has_monomials:  # the degrees compete, and the lowest wins a tie
        errors = [member.error + 1e-6 * abs(member.error) * k for k, member in enumerate(members)]
        shares = np.eye(len(members))[np.argmin(errors)]
    else:
        shares = blending.shares(plan.task, [member.validated for member in members])
    validated = blending.blended([member.validated for member in members], shares)
    skill = Skill.of(plan.task, validated, members[0].constant)
    trust = skill.trust if plan.constant_competes else 1.0
    if trust < 1:
        progress(f"Validation shows little skill, so a constant is {1 - trust:.0%} of the model")

    terms, coefficients = [], []
    kept = [number for number in np.argsort(shares, kind="stable") if shares[number]]
    for step, number in enumerate(kept, start=1):
        progress(
            f"Fitting {step} of {len(kept)} on all rows: "
            f"{members[number].recipe}, {shares[number]:.0%} of the model"
        )
        solved = solve(problem, members[number], int(number), float(trust * shares[number]))
        terms += solved.terms
        coefficients.append(solved.trend)
        validated = solved.validated or validated

    calibrator = Calibrator(
        rows,
        problem.system.X,
        problem.encoder,
        problem.target,
        plan.task,
        plan.resources,
        plan.seed,
    )
    trend_line = problem.trend_columns.trend(np.sum(coefficients, axis=0))
    if trust < 1:
        mean, target = mean_truth(plan.task, rows), problem.target
        level = (1 - trust) * (mean - target.centre) / target.unit
        trend_line = replace(trend_line, intercept=trend_line.intercept + level)
        validated = Validated(validated.rows, mean + trust * (validated.predicted - mean))
    model = calibrator.model(terms, trend_line, validated)
    model = replace(model, usual=Usual.learn(problem.encoder, rows.by_unit().table))
    if plan.bounded and skill.ratio > NOISELESS_RATIO and isinstance(model.link, Target):
        model = replace(model, bounds=model.link.bounds(*plan.stream.target_range(rows.y)))
    return Fitted(model, _cv_results(members, plan), skill.is_shown)


def _trial_error(rows: Rows, splitter: Splitter, plan: Plan) -> float:
    sample = rows.sample(TRIAL_ROWS, plan.seed)
    plan = trial(plan, splitter.groups is not None)
    _, (member,) = develop(
        sample, splitter(sample, plan.cv, plan.task, plan.seed), plan, Progress(verbose=False)
    )
    return plan.task.error(member.validated)


def _cv_results(members: Sequence[Member], plan: Plan) -> dict[str, Any]:
    params = [
        {"kernel": kernel.name, **plan.named(point)}
        | ({"degree": kernel.degree} if isinstance(kernel, Polynomial) else {})
        for member in members
        for kernel in [member.recipe.kernel]
        for point in member.trials
    ]
    errors = np.array([error for member in members for error in member.trials.values()])
    return {
        "params": params,
        **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }
