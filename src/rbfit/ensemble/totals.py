"""A model of counts gives back the total of its training rows, as a GLM does."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.fitted import Model
from rbfit.model.targets import Logarithm, LogLink
from rbfit.planning.problem import Problem
from rbfit.solvers.system import System
from rbfit.tables.offsets import EXPOSURE


def balanced(model: Model, problem: Problem) -> Model:
    """Each member does so alone, but a mean of their logarithms falls short."""
    link, plan = model.link, problem.plan
    if not isinstance(link, LogLink) or plan.config.trend == "none":
        return model
    if link.power != 1 and EXPOSURE not in plan.config.offsets:
        return model
    assert isinstance(link.transform, Logarithm)
    if plan.stream.is_out_of_core:
        work = partial(_totals, model, link.power)
        observed, fitted = problem.all_rows.pieces.fold(work, add, plan.resources)
    else:
        rows = problem.rows
        observed = rows.weight @ rows.y
        fitted = rows.total_weight @ link.values(model.scores(rows.table, plan.resources))
    transform = replace(link.transform, smearing=link.transform.smearing * observed / fitted)
    return replace(model, link=replace(link, transform=transform))


def _totals(model: Model, power: float, piece: System, resources: Resources) -> Array:
    """A piece holds rates, whose weights have a power of the exposure."""
    link, offset = model.link, model.ensemble.offset
    assert isinstance(link, LogLink)
    exposures = np.exp(offset(piece.X, resources)[:, 0]) if offset else np.ones(len(piece))
    weights = piece.weights / exposures ** (2 - power)
    fitted = weights @ link.values(model.scores_at(piece.X, resources))
    return np.array([(weights * exposures) @ piece.y * np.exp(link.centre), fitted])
