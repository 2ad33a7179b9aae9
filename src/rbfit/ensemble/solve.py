"""Solving a recipe's members on given rows, with their hyper-parameters fixed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble.estimate import BUDGET, FINISH
from rbfit.errors import InputError
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.members import MEMBERS
from rbfit.members.member import Member, Solved
from rbfit.model.recipe import Ensemble, Part, Recipe
from rbfit.model.terms import Trend
from rbfit.planning.problem import Problem
from rbfit.progress import Progress, Say

SolveCache = dict[int, tuple[Part, Solved]]  # by the identity of a part's hyper-parameters


def solve(
    recipe: Recipe,
    problem: Problem,
    progress: Progress | None = None,
    names: Sequence[str] = (),
    cache: SolveCache | None = None,
) -> tuple[Ensemble, OutOfFold | None]:
    """The ensemble, and newer out-of-fold predictions if its last member made any on all rows.
    Solves of these rows that are in `cache` are rescaled and reused, and new ones are added."""
    cache = {} if cache is None else cache
    parts, progress = recipe.parts, progress or Progress()
    names = names or [part.member for part in parts]

    def fit(k: int, say: Say) -> Solved:
        part, share = parts[k], parts[k].share / recipe.total_share
        cached = cache.get(key := id(part.hyperparameters))
        if cached and (solved := cached[1].times(part.weight / cached[0].weight)):
            return solved
        say(f"Fitting {names[k]} ({k + 1} of {len(parts)}, {share:.0%} of the model)")
        cache[key] = part, member_of(part).fit(part.hyperparameters, problem, part.weight)
        return cache[key][1]

    stages = [f"fit {name}" for name in names]
    progress.only({BUDGET, FINISH, *stages})
    solved = progress.each(fit, stages, problem.plan.side_by_side)

    target, centre = problem.target, problem.trend_columns.centre
    level = (1 - recipe.total_share) * (constant(recipe, problem) - target.centre) / target.unit
    trends = [term for member in solved for term in member.terms if isinstance(term, Trend)]
    slopes = np.sum([t.slopes for t in trends] or [np.zeros((len(centre), len(level)))], axis=0)
    trend = Trend(level + sum(t.intercept for t in trends), centre, slopes)
    members = tuple(tuple(t for t in member.terms if not isinstance(t, Trend)) for member in solved)
    pairs = zip(parts, solved, strict=True)
    updated = tuple(replace(part, hyperparameters=member.hyperparameters) for part, member in pairs)
    return Ensemble(replace(recipe, parts=updated), members, trend), solved[-1].out_of_fold


def member_of(part: Part) -> type[Member]:
    if part.member not in MEMBERS:
        raise InputError(f"The model has the unknown member {part.member!r}. Upgrade rbfit.")
    return MEMBERS[part.member]


def constant(recipe: Recipe, problem: Problem) -> Array:
    """(t,) the constant prediction, which has the share that the members leave."""
    return (
        problem.plan.likelihood.constant(problem.rows)
        if recipe.baseline is None
        else recipe.baseline
    )
