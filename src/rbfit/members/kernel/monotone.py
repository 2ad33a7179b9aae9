"""A kernel cannot be held monotone, so it leaves such columns to splines, and fits the rest."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels.splines import Splines
from rbfit.members.additive import AdditiveMember
from rbfit.model.terms import Additive
from rbfit.planning.problem import Problem


def beside_splines(problem: Problem, resources: Resources) -> Problem:
    """The problem less the monotone columns' additive model, which becomes its `base`."""
    if problem.base is not None or not problem.encoder.signs.any():
        return problem
    term = AdditiveMember().of_problem(problem, problem.plan.method.loss, resources)
    return problem.beside(_monotone_part(term, problem.encoder.signs != 0))


def _monotone_part(term: Additive, is_monotone: Array) -> Additive:
    splines = term.splines
    constrained = is_monotone[splines.columns]
    pairs = constrained[splines.pairs].any(axis=0)
    pieces = constrained | np.isin(np.arange(len(constrained)), splines.pairs[:, pairs])
    pieces[0] |= not pieces.any()  # where no such column varies
    places, kept = np.cumsum(pieces) - 1, np.r_[True, pieces, pairs]
    parts = splines.columns[pieces], splines.ends[:, pieces], splines.means[pieces]
    weights = term.weights * np.r_[False, constrained, pairs][:, None]
    splines = Splines(*parts, places[splines.pairs[:, pairs]])
    return replace(term, splines=splines, weights=weights[kept], penalties=term.penalties[kept])
