"""What a fitted model says about how it was made, for those who fit it again."""

from dataclasses import replace
from itertools import groupby
from math import isnan

from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.planning.choices import Settings, is_auto
from rbfit.planning.plan import Plan
from rbfit.planning.planner import make_plan
from rbfit.planning.tasks import Classification, Regression, Task
from rbfit.tables.codings import Unused
from rbfit.tables.rows import Rows
from rbfit.training import intake
from rbfit.widths.learned_kernel import Component, LearnedKernel


def kernels_of(model: Model) -> list[tuple[LearnedKernel, float]]:
    """Each member's kernel, with the model's own widths at σ = 1, and its share of the blend."""
    found = []
    for _, group in groupby(model.terms, key=lambda term: term.origin.member):
        terms = list(group)
        components = [
            Component(term.origin.amplitude, term.basis.scaler, term.basis.metric, sigma=1.0)
            for term in terms
        ]
        last, alpha = terms[-1], 1.0 if isnan(terms[-1].alpha) else terms[-1].alpha
        found.append((LearnedKernel(last.basis.kernel, components, 1.0, alpha), last.origin.share))
    return found


def task_of(model: Model, settings: Settings) -> Task:
    if isinstance(model.link, Classes):
        return Classification(model.link.labels, is_auto(settings, "loss"))
    return Regression(model.link.transform, standardizes=settings["target_transform"] != "none")


def plan_of(model: Model, settings: Settings, rows: Rows) -> Plan:
    """For solving the model again on these rows, in this process."""
    unused = {j: c for j, c in enumerate(model.encoder.codings) if isinstance(c, Unused)}
    labels = model.link.labels if isinstance(model.link, Classes) else None
    plan = make_plan({**settings, "cv": "auto"}, rows, unused, labels, intake.most_levels(rows))
    return replace(plan, task=task_of(model, settings))
