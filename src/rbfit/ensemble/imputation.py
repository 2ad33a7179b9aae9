"""Imputing missing values of several targets, so that one model can be fitted to them all.
Each is fitted on the rows that have it, with predictions of denser targets as further inputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.ensemble.calibrate import calibrate
from rbfit.ensemble.select import Selection
from rbfit.errors import InputError, silenced
from rbfit.intake.rows import TrainingData
from rbfit.model.fitted import Model
from rbfit.model.posterior import Covariance, Process
from rbfit.planning.problem import Problem
from rbfit.prototypes import random_rows
from rbfit.tables.readings import NUMBER
from rbfit.tables.table import Table

SHARED_ROWS = 0.8  # targets are fitted together if they share this much of the densest one's rows
MAX_PREDICTORS = 3  # other targets that serve as inputs
MIN_EVIDENCE = 2.0  # for one to serve, in standard errors of its correlation
LEVELS = (np.arange(40) + 0.5) / 40  # the quantiles from which a gap is drawn
COMPARED_ROWS = 500  # enough for a mean variance


@dataclass(frozen=True, eq=False)
class Imputation:
    """The targets with their gaps imputed. Every array is (n, t)."""

    y: Array
    gaps: Array
    drawn: Array  # as y, with each gap drawn from its predicted quantiles
    deviations: Array  # of the imputed values


def _target_groups(is_observed: Array) -> Iterator[tuple[list[int], Array]]:
    """Yield groups of targets, densest first, each with the mask of rows that have them all."""
    left = np.argsort(-is_observed.sum(axis=0), kind="stable").tolist()
    while left:
        rows, group = is_observed[:, left[0]], list[int]()
        for target in list(left):
            both = rows & is_observed[:, target]
            if both.sum() >= SHARED_ROWS * is_observed[:, (group or left)[0]].sum():
                rows, group = both, [*group, target]
        left = [target for target in left if target not in group]
        yield group, rows


def _predictors(predicted: Array, y: Array, rows: Array) -> Array:
    """The few columns of `predicted` that correlate most with a column of `y` on these rows."""
    targets, others = (A[rows] - A[rows].mean(axis=0) for A in (y, predicted))
    norms = np.outer(*(np.linalg.norm(A, axis=0) for A in (others, targets))) + 1e-300
    correlations = np.abs(others.T @ targets / norms).max(axis=1)
    best = np.argsort(-correlations.round(9), kind="stable")[:MAX_PREDICTORS]
    return predicted[:, best[correlations[best] > MIN_EVIDENCE / len(targets) ** 0.5]]


def _with_columns(table: Table, columns: Array) -> Table:
    added = range(columns.shape[1])
    return replace(
        table,
        values=np.c_[table.values, columns],
        names=table.names and (*table.names, *(f"\0target {k}" for k in added)),
        readings=table.readings and (*table.readings, *(NUMBER for _ in added)),
        labels=None,
    )


def impute(
    config: Config, data: TrainingData, fit: Callable[[Config, TrainingData], Model]
) -> Imputation:
    gaps, resources = np.isnan(data.y), config.resources
    is_observed = ~gaps & (data.weights > 0)[:, None]
    if not is_observed.any(axis=0).all():
        raise InputError(
            f"Target {is_observed.any(axis=0).argmin() + 1} of y has nothing but gaps."
        )
    groups, rng = list(_target_groups(is_observed)), np.random.default_rng(config.seed)
    uses_others = not (config.sigmas or config.has_monomials) and config.own_prototypes is None
    budget = config.time_budget / 2 / len(groups)
    config = replace(config, n_signs=None, time_budget=budget, verbose=False)
    values, drawn, deviations = np.zeros((3, *gaps.shape))
    done: list[int] = []
    for group, rows in groups:
        y = np.where(rows[:, None], data.y[:, group], data.y[rows.argmax(), group])
        table = _with_columns(data.table, _predictors(values[:, done * uses_others], y, rows))
        with silenced():
            model = fit(config, replace(data, table=table, y=y, weights=data.weights * rows))
            queries = table.take(used := np.flatnonzero(data.weights))
            cells = used[:, None], np.array(group)
            moments = model.values_and_deviations(queries, resources)
            values[cells], deviations[cells] = moments[..., 0], moments[..., 1]
            if gaps[:, group].any():
                quantiles = model.quantiles_at(queries, LEVELS, resources)
                levels = rng.integers(len(LEVELS), size=(*quantiles.shape[:2], 1))
                drawn[cells] = np.take_along_axis(quantiles, levels, 2)[..., 0]
        done += group
    imputed, drawn = np.where(gaps, values, data.y), np.where(gaps, drawn, data.y)
    return Imputation(imputed, gaps, drawn, deviations)


def with_imputed_noise(
    model: Model, selection: Selection, problem: Problem, imputation: Imputation
) -> Model:
    """Widen intervals and deviations, which noise-free imputed values would make too narrow."""
    validated = selection.out_of_fold
    drawn = replace(validated.rows, y=imputation.drawn[validated.rows.position])
    selection = replace(selection, out_of_fold=replace(validated, rows=drawn))
    recalibrated = calibrate(model.ensemble, selection, problem)
    posterior, link = model.posterior, model.target
    assert posterior is not None
    rows, resources, added = problem.rows, problem.plan.resources, []
    for target in np.flatnonzero(imputation.gaps[rows.position].any(axis=0)):
        is_gap, member = imputation.gaps[rows.position, target], posterior.members[-1]
        member = _conditioned_on(member, np.bincount(rows.owner, ~is_gap) > 0)
        sample = random_rows(np.flatnonzero(is_gap), COMPARED_ROWS, seed=0)
        X = problem.system.X[rows.owner[sample]]
        slopes = link.derivatives(model.scores_at(X, resources))[:, target]
        wanted = np.square(imputation.deviations[rows.position[sample], target]).mean()
        unit_variance = np.mean(slopes**2 * member(X, resources, True)[:, 0])
        current = np.mean(slopes**2 * posterior.variance(X, resources, True)[:, target])
        scale = max(wanted - current, 0) / (unit_variance + 1e-300)
        added.append(replace(member, scale=scale * (np.arange(model.n_outputs) == target)))
    # The recalibrated intervals include this variance, so they must not add it again.
    usual = np.where(imputation.gaps.any(axis=0), np.inf, posterior.usual)
    posterior = replace(posterior, members=(*posterior.members, *added), usual=usual)
    return replace(
        model,
        conformal=recalibrated.conformal,
        spread=recalibrated.spread,
        quantiles=recalibrated.quantiles,
        posterior=posterior,
    )


def _conditioned_on(member: Process | Covariance, has_target: Array) -> Process | Covariance:
    """The member with an amplitude of 1, conditioned only on the rows that have the target.
    A process on other rows than the training rows keeps a random share of the same size."""
    if isinstance(member, Process):
        count = int(np.ceil(has_target.mean() * len(member.noise)))
        is_whole = len(member.noise) == len(has_target)
        sample = random_rows(np.arange(len(member.noise)), count, seed=0)
        member = member.take(np.flatnonzero(has_target) if is_whole else sample)
    return replace(member, scale=np.ones_like(member.scale))
