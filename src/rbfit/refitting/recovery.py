"""What a fitted model says about how it was made, for those who fit it again."""

from dataclasses import replace
from itertools import groupby
from math import isnan

from rbfit.losses.tweedie import Tweedie
from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.model.targets import LogLink, Target
from rbfit.planning.choices import Settings, is_auto, loss_of
from rbfit.planning.plan import Plan
from rbfit.planning.planner import make_plan
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.planning.tasks import Classification, Task, regression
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


def with_its_loss(settings: Settings, link: Target | Classes) -> Settings:
    """With the log link that loss="auto" may have taken."""
    if isinstance(link, LogLink) and is_auto(settings, "loss"):
        return {**settings, "loss": Tweedie(link.power)}
    return settings


def task_of(model: Model, settings: Settings) -> Task:
    if isinstance(model.link, Classes):
        return Classification(model.link.labels, is_auto(settings, "loss"))
    loss = loss_of(with_its_loss(settings, model.link))
    return regression(loss, model.link.transform, settings["target_transform"] != "none")


def plan_of(model: Model, settings: Settings, rows: Rows, stream: Stream = IN_MEMORY) -> Plan:
    """For solving the model again on these rows, or on those that they are a sample of."""
    unused = {j: c for j, c in enumerate(model.encoder.codings) if isinstance(c, Unused)}
    labels = model.link.labels if isinstance(model.link, Classes) else None
    settings = {**with_its_loss(settings, model.link), "cv": "auto"}
    plan = make_plan(settings, rows, unused, labels, intake.most_levels(rows), stream)
    return replace(plan, task=task_of(model, settings))
