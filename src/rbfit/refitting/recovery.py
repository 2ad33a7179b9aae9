"""What a fitted model says about how it was made, for those who fit it again."""

from itertools import groupby
from math import isnan

from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.planning.choices import Settings, is_auto
from rbfit.planning.tasks import Classification, Regression, Task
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
