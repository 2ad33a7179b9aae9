"""Several targets with gaps. Each is fitted on the rows that have it, with the predictions of
denser targets as further inputs, and that fit fills its gaps. One model is then fitted to all."""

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

SHARED_ROWS = 0.8  # of each target's own, on which targets are fitted together
MAX_LENDERS, MIN_EVIDENCE = 3, 2.0  # in standard errors of a correlation
LEVELS = (np.arange(40) + 0.5) / 40
COMPARED_ROWS = 500


@dataclass(frozen=True, eq=False)
class Filling:
    """All (n, t)."""

    y: Array
    gaps: Array
    drawn: Array  # as y, with each gap drawn from its predicted quantiles
    deviations: Array  # of the filled values


def _together(known: Array) -> Iterator[tuple[list[int], Array]]:
    """Targets, from the densest on, with the rows that have them all."""
    left = np.argsort(-known.sum(axis=0), kind="stable").tolist()
    while left:
        rows, group = known[:, left[0]], list[int]()
        for target in list(left):
            if (both := rows & known[:, target]).sum() >= SHARED_ROWS * known[
                :, (group or left)[0]
            ].sum():
                rows, group = both, [*group, target]
        left = [target for target in left if target not in group]
        yield group, rows


def _lent(predicted: Array, y: Array, rows: Array) -> Array:
    """The few predictions that go most with these targets."""
    own, others = (each[rows] - each[rows].mean(axis=0) for each in (y, predicted))
    sizes = np.outer(*(np.linalg.norm(each, axis=0) for each in (others, own))) + 1e-300
    strengths = np.abs(others.T @ own / sizes).max(axis=1)
    best = np.argsort(-strengths.round(9), kind="stable")[:MAX_LENDERS]
    return predicted[:, best[strengths[best] > MIN_EVIDENCE / len(own) ** 0.5]]


def _widened(table: Table, columns: Array) -> Table:
    more = range(columns.shape[1])
    return replace(
        table,
        values=np.c_[table.values, columns],
        names=table.names and (*table.names, *(f"\0target {k}" for k in more)),
        readings=table.readings and (*table.readings, *(NUMBER for _ in more)),
        labels=None,
    )


def filled(
    config: Config, data: TrainingData, fit: Callable[[Config, TrainingData], Model]
) -> Filling:
    gaps, resources = np.isnan(data.y), config.resources
    known = ~gaps & (data.weights > 0)[:, None]
    if not known.any(axis=0).all():
        raise InputError(f"Target {known.any(axis=0).argmin() + 1} of y has nothing but gaps.")
    groups, rng = list(_together(known)), np.random.default_rng(config.seed)
    borrows = not (config.sigmas or config.has_monomials) and config.own_prototypes is None
    budget = config.time_budget / 2 / len(groups)
    config = replace(config, n_signs=None, time_budget=budget, verbose=False)
    values, drawn, deviations = np.zeros((3, *gaps.shape))
    done: list[int] = []
    for group, rows in groups:
        y = np.where(rows[:, None], data.y[:, group], data.y[rows.argmax(), group])
        table = _widened(data.table, _lent(values[:, done * borrows], y, rows))
        with silenced():
            model = fit(config, replace(data, table=table, y=y, weights=data.weights * rows))
            asked = table.take(used := np.flatnonzero(data.weights))
            cells = used[:, None], np.array(group)
            both = model.values_and_deviations(asked, resources)
            values[cells], deviations[cells] = (
                both[..., 0],
                both[..., 1],
            )
            if gaps[:, group].any():
                quantiles = model.quantiles_at(asked, LEVELS, resources)
                levels = rng.integers(len(LEVELS), size=(*quantiles.shape[:2], 1))
                drawn[cells] = np.take_along_axis(quantiles, levels, 2)[..., 0]
        done += group
    return Filling(np.where(gaps, values, data.y), gaps, np.where(gaps, drawn, data.y), deviations)


def with_doubts(model: Model, selection: Selection, problem: Problem, filling: Filling) -> Model:
    """Filled values are smooth, so they would make intervals and deviations far too narrow."""
    validated = selection.out_of_fold
    drawn = replace(validated.rows, y=filling.drawn[validated.rows.position])
    selection = replace(selection, out_of_fold=replace(validated, rows=drawn))
    again = calibrate(model.ensemble, selection, problem)
    posterior, link = model.posterior, model.target
    assert posterior is not None
    rows, resources, added = problem.rows, problem.plan.resources, []
    for target in np.flatnonzero(filling.gaps[rows.position].any(axis=0)):
        is_gap, member = filling.gaps[rows.position, target], posterior.members[-1]
        member = _given(member, np.bincount(rows.owner, ~is_gap) > 0)
        some = random_rows(np.flatnonzero(is_gap), COMPARED_ROWS, seed=0)
        X = problem.system.X[rows.owner[some]]
        slopes = link.derivatives(model.scores_at(X, resources))[:, target]
        wanted = np.square(filling.deviations[rows.position[some], target]).mean()
        own, shown = (
            np.mean(slopes**2 * each)
            for each in (
                member(X, resources, True)[:, 0],
                posterior.variance(X, resources, True)[:, target],
            )
        )
        scale = max(wanted - shown, 0) / (own + 1e-300)
        added.append(replace(member, scale=scale * (np.arange(model.n_outputs) == target)))
    # Intervals hold these doubts already.
    usual = np.where(filling.gaps.any(axis=0), np.inf, posterior.usual)
    posterior = replace(posterior, members=(*posterior.members, *added), usual=usual)
    return replace(
        model,
        conformal=again.conformal,
        spread=again.spread,
        quantiles=again.quantiles,
        posterior=posterior,
    )


def _given(member: Process | Covariance, has_target: Array) -> Process | Covariance:
    """With an amplitude of 1, and given only these rows, or as large a share of its own."""
    if isinstance(member, Process):
        count = int(np.ceil(has_target.mean() * len(member.noise)))
        is_whole = len(member.noise) == len(has_target)
        some = random_rows(np.arange(len(member.noise)), count, seed=0)
        member = member.take(np.flatnonzero(has_target) if is_whole else some)
    return replace(member, scale=np.ones_like(member.scale))
