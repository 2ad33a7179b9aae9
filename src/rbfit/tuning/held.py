"""What a fitted model says about how it was made, for those who fit it again."""

from dataclasses import dataclass
from itertools import groupby
from math import isnan

from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.tuning.planner.choices import Settings, is_auto
from rbfit.tuning.recipes import Component, Shape
from rbfit.tuning.tasks import Classification, Regression, Task


@dataclass(frozen=True, eq=False)
class HeldMember:
    """One solve of a blend. Its shape has the model's own widths at σ = 1."""

    shape: Shape
    share: float


def members_of(model: Model) -> list[HeldMember]:
    found = []
    for _, group in groupby(model.terms, key=lambda term: term.origin.member):
        terms = list(group)
        components = [
            Component(term.origin.amplitude, term.basis.scaler, term.basis.metric, sigma=1.0)
            for term in terms
        ]
        last = terms[-1]
        shape = Shape(last.basis.kernel, components, 1.0, 1.0 if isnan(last.alpha) else last.alpha)
        found.append(HeldMember(shape, last.origin.share))
    return found


def task_of(model: Model, settings: Settings) -> Task:
    if isinstance(model.link, Classes):
        return Classification(model.link.labels, is_auto(settings, "loss"))
    return Regression(model.link.transform, standardizes=settings["target_transform"] != "none")
