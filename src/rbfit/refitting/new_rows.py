"""A fitted model on other rows, with all that was tuned or calibrated held."""

from dataclasses import replace
from itertools import starmap

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, serial_blas
from rbfit.errors import warn
from rbfit.losses.huber import HuberLoss
from rbfit.members import additive, boxes
from rbfit.model.classes import Classes
from rbfit.model.column_terms import Additive, ColumnTerm
from rbfit.model.fitted import Model
from rbfit.model.targets import Target
from rbfit.model.terms import Term
from rbfit.model.trend import Trend
from rbfit.planning.choices import Settings, loss_of
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.refitting.recovery import kernels_of, plan_of
from rbfit.tables.codings import Coding, TargetEncoding
from rbfit.tables.drift import Usual
from rbfit.tables.encoder import Encoder
from rbfit.tables.projection import Projection
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp
from rbfit.training import all_rows
from rbfit.training.calibration import novelty_of
from rbfit.training.column_members import job_of
from rbfit.training.posteriors import Solve, with_posterior
from rbfit.training.problem import Problem
from rbfit.training.solving import solve
from rbfit.training.tuner import Chosen
from rbfit.widths.learned_kernel import LearnedKernel

CHECKED_ROWS = (20, 300)
LEVEL, LEAST_COVERAGE = 0.9, 0.5
USUAL_ERROR_OF_CLASSES = 0.3  # over a constant's


def refitted(
    model: Model,
    settings: Settings,
    rows: Rows,
    stream: Stream = IN_MEMORY,
    holds_prototypes: bool = False,
) -> Model:
    """The rows have the columns of training. For classes, y is positions among the labels."""
    rows = rows.by_unit() if model.encoder.uses_targets else rows
    rows = rows.by_record() if isinstance(loss_of(settings), HuberLoss) else rows
    old, link = model, model.link
    if isinstance(link, Target):
        model = replace(model, link=(link := link.covering(stream.target_range(rows.y))))
    plan = replace(plan_of(model, settings, rows, stream), rechecks=False)
    with serial_blas:
        _warn_if_unlike(old, rows, plan.resources)
        target = link if isinstance(link, Target) else plan.task.target(rows)
        scores = rows.mean(target.observed(plan.task.truth(rows)))
        problem = Problem(rows, plan, _with_new_effects(model.encoder, rows, scores), target)
        if holds_prototypes := holds_prototypes and plan.route == "nystrom" and len(old.terms) == 1:
            problem.hold(old.terms[0].basis.prototypes)
        terms, trend = _kernel_terms(model, problem, holds_prototypes)
        model = replace(
            model,
            encoder=problem.encoder,
            terms=terms,
            trend=trend,
            column_terms=tuple(_column_term(term, problem) for term in model.column_terms),
            bounds=None,
        )
        X = problem.system.X
        model = replace(
            model,
            trend=trend.raised(_constant_part(model, problem)),
            novelty=novelty_of(rows, X, problem.encoder, terms[-1], plan.resources, plan.seed),
            is_never_negative=None
            if old.is_never_negative is None
            else old.is_never_negative & (stream.target_range(rows.y)[0] >= 0),
            usual=Usual.learn(problem.encoder, rows.by_unit().table),
        )
        if old.bounds is not None and isinstance(link, Target):
            model = replace(model, bounds=link.bounds(*plan.stream.target_range(rows.y)))
        return with_posterior(model, rows, X, Solve.of(plan))


def _with_new_effects(encoder: Encoder, rows: Rows, scores: Array) -> Encoder:
    def renewed(column: int, coding: Coding) -> Coding:
        given = rows.table, column, rows.total_weight, scores
        if isinstance(coding, TargetEncoding):
            return TargetEncoding.learn(*given, coding.signed)
        return coding.with_effects(*given) if isinstance(coding, Projection) else coding

    return replace(encoder, codings=tuple(starmap(renewed, enumerate(encoder.codings))))


def _kernel_terms(
    model: Model, problem: Problem, holds_prototypes: bool
) -> tuple[tuple[Term, ...], Trend]:
    terms, coefficients, error = list[Term](), [], _relative_error(model, problem)
    for learned, _ in kernels_of(model):
        before = model.terms[len(terms) :][: len(learned.components)]
        learned = learned if holds_prototypes else _reaching(learned, problem.system.X)
        origin = before[0].origin
        chosen = Chosen(learned, 1.0, learned.alpha, len(problem.prototypes), error)
        start = before[0].weights / (origin.share * origin.scale) if holds_prototypes else None
        own, trend, _ = solve(problem, chosen, origin.member, origin.share, origin.scale, start)
        terms += [
            replace(new, sigma=new.sigma * old.sigma) for new, old in zip(own, before, strict=True)
        ]
        coefficients.append(trend)
    return tuple(terms), problem.trend_columns.trend(np.sum(coefficients, axis=0))


def _reaching(learned: LearnedKernel, X: Array) -> LearnedKernel:
    """A rank scaling is level beyond the old rows, where it could not tell new ones apart."""
    components = [
        replace(own, scaler=own.scaler.extended(X.min(axis=0), X.max(axis=0)))
        if isinstance(own.scaler, Warp)
        else own
        for own in learned.components
    ]
    return replace(learned, components=components)


def _relative_error(model: Model, problem: Problem) -> float:
    """Roughly, for the tolerance of an iteration."""
    if model.spread is None:
        return USUAL_ERROR_OF_CLASSES
    errors = model.conformal.misses * model.spread.intercept**2
    return float(np.sqrt(np.square(errors).mean() / (problem.system.y.var(axis=0).mean() or 1)))


def _column_term(term: ColumnTerm, problem: Problem) -> ColumnTerm:
    job, found = job_of(problem.plan), term
    if isinstance(term, Additive):
        found = additive.refitted(term, problem.encoded, all_rows.all_rows(problem, True), job)
    else:
        found = boxes.refitted(term, problem.encoded, job)
    return found.weighed(term.share, term.scale)


def _constant_part(model: Model, problem: Problem) -> Array:
    """Where validation showed little skill, the members' shares leave the rest to their mean."""
    shares = [share for _, share in kernels_of(model)] + [t.share for t in model.column_terms]
    plan, target = problem.plan, problem.target
    if np.isclose(trust := sum(shares), 1):
        return np.zeros(1)
    if isinstance(model.link, Classes) and len(shares) > 1:  # its scores are logits
        rows = problem.rows.sample(CHECKED_ROWS[1], plan.seed)
        mean = np.average(model.scores(rows.table, plan.resources), 0, rows.total_weight)
        return (1 - trust) * mean / trust
    return (1 - trust) * (plan.task.constant(problem.rows) - target.centre) / target.unit


def _warn_if_unlike(model: Model, rows: Rows, resources: Resources) -> None:
    """The old calibration holds only for more rows of the same kind."""
    rows = rows.sample_units(CHECKED_ROWS[1], seed=0)
    if min(rows.n_units, len(model.conformal.misses)) < CHECKED_ROWS[0]:
        return
    if isinstance(model.link, Classes):
        covered = np.take_along_axis(
            model.sets(rows.table, LEVEL, resources)[rows.owner], rows.y, 1
        )
    else:
        ends = replace(model, posterior=None).intervals(rows.table, LEVEL, resources)[rows.owner]
        covered = (ends[..., 0] <= rows.y) & (rows.y <= ends[..., 1])
    if covered.mean() < LEAST_COVERAGE:
        warn(
            f"These rows are unlike those of the first fit: at the level {LEVEL:.0%}, it covered "
            f"only {covered.mean():.0%} of them. Its widths, alpha and intervals may not suit "
            "them, so fit again."
        )
