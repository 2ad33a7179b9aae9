"""What validation chose for a model, and the terms that were solved by it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.terms import KernelTerm, Offset, Term, Trend


@dataclass(frozen=True, eq=False)
class Part:
    """One member of the blend."""

    member: str  # its name in `MEMBERS`
    # A kernel's `LearnedKernel`. For others, settings until `solve`, and then the fitted term.
    hyperparameters: object
    share: float = 1.0  # of the blend
    scale: float = 1.0  # makes the members' scores of classes comparable, as logits

    @property
    def weight(self) -> float:
        return self.share * self.scale


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a refit solves again; prediction does not need it. The scores are Σ weight·member. If
    the shares sum to under 1, the rest is a constant: `baseline`, or else the rows' best one."""

    parts: tuple[Part, ...]  # intervals and compression use the metric of the last one
    baseline: Array | None = None  # (t,) of a blend of classes, whose scores are logits
    # Errors on the n rows that chose the widths are too low by the factor 1 + optimism/n. The
    # default is a usual value, for files that hold none.
    optimism: float = 10.0

    @property
    def total_share(self) -> float:
        total = sum(part.share for part in self.parts)
        return 1.0 if np.isclose(total, 1) else total


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A recipe, solved on some rows. An encoded row's scores are trend + Σ terms + offset."""

    recipe: Recipe
    members: tuple[tuple[Term, ...], ...]  # each part's terms, which hold its weight already
    trend: Trend
    offset: Offset | None = None

    @cached_property
    def by_part(self) -> list[tuple[Part, tuple[Term, ...]]]:
        return list(zip(self.recipe.parts, self.members, strict=True))

    @cached_property
    def terms(self) -> list[Term]:
        return [term for terms in self.members for term in terms]

    @cached_property
    def summands(self) -> list[Term]:
        return [self.trend, *self.terms, *filter(None, [self.offset])]

    @cached_property
    def kernels(self) -> list[KernelTerm]:
        return [term for term in self.terms if isinstance(term, KernelTerm)]

    @cached_property
    def others(self) -> list[tuple[Term, float]]:
        """The terms without prototypes, each with its member's share."""
        pairs = ((term, part.share) for part, terms in self.by_part for term in terms)
        return [(term, share) for term, share in pairs if not isinstance(term, KernelTerm)]

    def __call__(self, X: Array, resources: Resources) -> Array:
        return sum((term(X, resources) for term in self.summands[1:]), self.trend(X, resources))
