"""A model of counts gives back the total of its training rows, as a GLM does."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import cast

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.fitted import Model
from rbfit.model.targets import Logarithm, LogLink
from rbfit.planning.problem import Problem
from rbfit.solvers.system import System


def balanced(model: Model, problem: Problem) -> Model:
    """Rescale predictions to sum to the observed total, which a blend of logarithms misses."""
    plan = problem.plan
    if not plan.likelihood.keeps_total or plan.config.trend == "none":
        return model
    link = cast(LogLink, model.link)
    if plan.stream.is_out_of_core:
        work = partial(_totals, model)
        observed, fitted = problem.all_rows.pieces.fold(work, add, plan.resources)
    else:
        rows = problem.rows
        observed = rows.weight @ rows.y
        fitted = rows.total_weight @ link.values(model.scores(rows.table, plan.resources))
    transform = cast(Logarithm, link.transform)
    transform = replace(transform, smearing=transform.smearing * observed / fitted)
    return replace(model, link=replace(link, transform=transform))


def _totals(model: Model, piece: System, resources: Resources) -> Array:
    """A piece's observed and fitted totals. It holds rates, weighted by exposure^(2 − power)."""
    link, offset = cast(LogLink, model.link), model.ensemble.offset
    exposures = np.exp(offset(piece.X, resources)[:, 0]) if offset else np.ones(len(piece))
    weights = piece.weights / exposures ** (2 - link.power)
    fitted = weights @ link.values(model.scores_at(piece.X, resources))
    return np.array([(weights * exposures) @ piece.y * np.exp(link.centre), fitted])
