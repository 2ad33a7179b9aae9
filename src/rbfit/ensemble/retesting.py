"""A fitted model's recipe on other folds than those that chose it, and how it misses there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble.calibrate import by_class, conformal_of
from rbfit.ensemble.solve import solve
from rbfit.errors import InputError, silenced
from rbfit.model.classes import Classes
from rbfit.model.fitted import Link, Model
from rbfit.model.forecast import Recalibration
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.model.recipe import Recipe
from rbfit.planning.plan import make_plan
from rbfit.planning.problem import Problem
from rbfit.planning.splits import Split
from rbfit.tables.encoder import Encoder
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import Warp
from rbfit.tables.statistics import quantiles

SOLVED_ROWS = (4000, 20_000)  # the bounds of half the rows, so four folds cost about one solve
MAX_JUDGED_ROWS = 5000
LEVEL = 0.9  # at which a regression's intervals are matched
CAUTION = 2.0  # over the number of independent errors, by which their quantile may fall short


@dataclass(frozen=True, eq=False)
class Retest:
    train: Rows
    encoder: Encoder  # the model's, with the effects of levels in those rows alone
    judged: Rows  # with a row for each unit
    outputs: Array  # (n, t) values or logits for those


def retests(model: Model, chosen: Recipe, whole: Problem, splits: Sequence[Split]) -> list[Retest]:
    """Kernels keep their widths, and other members learn anew. A split that cannot be solved, as
    where it has too few rows for the user's prototypes, is left out."""
    rows, plan, found = whole.rows, whole.plan, []
    pairs = zip(chosen.parts, model.ensemble.recipe.parts, strict=True)
    parts = (
        held if isinstance(held.hyperparameters, LearnedKernel) else own for own, held in pairs
    )
    recipe = replace(chosen, parts=tuple(parts))
    config = replace(plan.config, resources=plan.resources)
    for before, after in splits:
        train = rows.observations(before)
        judged = rows.observations(after).sample_units(MAX_JUDGED_ROWS, plan.seed).by_unit()
        sample = train.sample(int(np.clip(len(rows) / 2, *SOLVED_ROWS)), plan.seed)
        encoder = whole.encoder.with_effects(
            train.table, train.total_weight, train.mean(whole.observed(train))
        )
        try:
            with silenced():
                own = replace(
                    make_plan(config, sample, plan.columns, model.link.labels),
                    likelihood=plan.likelihood,
                )
                ensemble, _ = solve(recipe, problem := Problem(sample, own, encoder, whole.target))
        except InputError:
            continue
        X = encoder.encode(judged.table)
        # Ranks and bounds are level beyond the rows that gave them, which here are too many.
        if any(isinstance(term.basis.scaler, Warp) for term in ensemble.kernels):
            seen, is_ranked = problem.system.X, encoder.is_number & encoder.is_input
            X = np.where(is_ranked, np.clip(X, seen.min(axis=0), seen.max(axis=0)), X)
        scores = replace(ensemble, offset=model.ensemble.offset)(X, plan.resources)
        if model.bounds is not None:
            scores = np.clip(scores, *model.target.bounds(train.y.min(axis=0), train.y.max(axis=0)))
        found.append(Retest(train, encoder, judged, model.link.outputs(scores)))
    return found


def sized_errors(model: Model, judged: Rows, outputs: Array, whole: Problem) -> Array:
    """(N, t) a regression's absolute errors, in units of each row's spread."""
    link, spread = model.target, model.spread
    assert spread is not None
    scores = link.scores_of(outputs)
    sizes = spread(model.encoder.encode(judged.table), scores, whole.plan.resources)
    return (
        np.abs(whole.plan.likelihood.errors(link, judged, scores[judged.owner]))
        / sizes[judged.owner]
    )


def error_of(link: Link, judged: Rows, outputs: Array) -> float:
    return link.error(judged.y, judged.weight, outputs[judged.owner])


def of_classes(link: Classes, judged: Rows, logits: Array) -> Recalibration:
    probabilities = link.probabilities(link.scores_of(logits))[judged.owner]
    misses = 1 - np.take_along_axis(probabilities, judged.y, 1)
    each = by_class(misses, judged, len(link.labels))
    return Recalibration(
        error_of(link, judged, logits), np.ones(0), conformal_of(misses, judged), each
    )


def widening(model: Model, errors: Array, weights: Array, n_independent: float) -> Array:
    """(t,) the factor on the model's own intervals with which they cover these sized errors."""
    misses = model.conformal.misses
    usual = misses[min(int(LEVEL * (len(misses) + 1)), len(misses)) - 1]
    own = np.array([quantiles(each, weights, LEVEL) for each in errors.T])
    return np.maximum(own * (1 + CAUTION / n_independent) / np.maximum(usual, 1e-12), 1e-6)
