"""Choosing among the tuned members, and their shares."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.ensemble.blend import Blend, weigh
from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.skill import Skill
from rbfit.errors import IllConditioned
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.members import MEMBERS
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Candidate, Member
from rbfit.model.recipe import Part, Recipe
from rbfit.planning.folds import Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Progress

USUAL_FOLD = 0.8  # of the rows, to train on
TOLERATED_ERROR = 1.1  # of a very smooth kernel that is the whole model, over the best other's
# A rise of the validation loss counts as a tie up to this share, or up to so many rows' loss.
TIE, TIED_ROWS = 0.003, 4
MAX_OPTIMISTIC_ROWS, MAX_FLATTERY = 1200, 3


@dataclass(frozen=True, eq=False)
class Selection:
    recipe: Recipe
    names: list[str]  # of its parts, for the progress
    out_of_fold: OutOfFold  # of the members' blend, without the constant
    seen: float  # the share of the rows that each of those fits had
    skill: Skill
    is_very_smooth: bool  # whether that kernel is the whole model
    cv_results: dict[str, Any] = field(default_factory=dict)
    flattery: float = 1.0  # the factor by which the errors of `out_of_fold` are too low


@dataclass(frozen=True, eq=False)
class Standings:
    """Tuned members, and how well they do together."""

    folds: Folds
    candidates: Mapping[Member, Candidate] = field(default_factory=dict)

    def with_(self, more: Mapping[Member, Candidate]) -> "Standings":
        return Standings(self.folds, {**self.candidates, **more}) if more else self

    def only(self, *members: Member) -> "Standings":
        kept = {member: own for member, own in self.candidates.items() if member in members}
        return self if len(kept) == len(self.candidates) else Standings(self.folds, kept)

    def without(self, *members: Member | None) -> "Standings":
        return self.only(*(member for member in self.candidates if member not in members))

    @cached_property
    def may_lead(self) -> Array:
        kinds = self.candidates
        return np.array([isinstance(m, KernelMember) and m.learner.has_widths for m in kinds])

    @cached_property
    def has_every_row(self) -> Array:
        pairs = self.candidates.items()
        return np.array(
            [isinstance(m, KernelMember) and not c.hyperparameters.n_prototypes for m, c in pairs]
        )

    @cached_property
    def blend(self) -> Blend:
        """Kernels on every row gain more from further rows than the others do, which a sample
        cannot show."""
        folds, plan = self.folds, self.folds.plan
        n_tuned = min(plan.size.tuning_rows, folds.n_rows)
        n_rows = len(folds.whole.rows) * plan.stream.growth
        discounts = np.where(self.has_every_row, 1, min(1, n_tuned / (USUAL_FOLD * n_rows)) ** 0.5)
        return weigh(plan.likelihood, self._predictions, self.may_lead, discounts)

    @property
    def _predictions(self) -> list[OutOfFold]:
        return [own.out_of_fold for own in self.candidates.values()]

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        return self.blend.of(self._predictions)

    @cached_property
    def loss(self) -> float:
        """Over a constant's."""
        if not self.candidates:
            return 1.0
        likelihood = self.folds.plan.likelihood
        return likelihood.blend_error(self.out_of_fold) / (
            likelihood.blend_error(self.folds.for_searches.constant) or 1
        )

    @property
    def sharers(self) -> list[Member]:
        return list(compress(self.candidates, self.blend.shares))


def select(
    tuned: Standings, thinned: Mapping[Member, Candidate], winner: Member | None, progress: Progress
) -> Selection:
    """`thinned` holds cheaper forms of some of the members."""
    folds, plan = tuned.folds, tuned.folds.plan
    chosen = tuned if winner is None else tuned.only(winner)
    if plan.is_default and len(chosen.candidates) > 1:
        chosen = _simplest(chosen, thinned)
    blend, blended = chosen.blend, chosen.out_of_fold
    members, candidates = list(chosen.candidates), list(chosen.candidates.values())
    order = np.lexsort((blend.shares, chosen.has_every_row, chosen.may_lead))
    kept = [k for k in order if blend.shares[k]]
    shares, scales = blend.shares.tolist(), blend.scales.tolist()
    held = [own.hyperparameters for own in candidates]
    parts = tuple(Part(key_of(members[k]), held[k], shares[k], scales[k]) for k in kept)
    recipe = Recipe(parts, optimism=_optimism(chosen))
    skill = Skill.of(plan.likelihood, blended, folds.for_searches.constant)
    recipe = with_constant(recipe, skill.trust, blended, plan, len(members) > 1, progress)
    return Selection(
        recipe=recipe,
        names=[str(members[k]) for k in kept],
        out_of_fold=blended,
        seen=folds.seen,
        skill=skill,
        is_very_smooth=winner is not None and not plan.degrees,
        cv_results=_cv_results([each for own in tuned.candidates.values() for each in own.trials]),
    )


def with_constant(
    recipe: Recipe,
    trust: float,
    blended: OutOfFold,
    plan: Plan,
    has_logits: bool,
    progress: Progress,
) -> Recipe:
    """With the share `trust` for the members, and the rest for a constant.

    A blend of classes `has_logits` for its scores, where a lone member's are near ±1."""
    likelihood, config, baseline = plan.likelihood, plan.config, None
    # A constant is the limit of a large λ, so it competes where λ is left to us.
    if trust == 1 or config.alphas is not None or config.trend == "none":
        return recipe
    progress(f"Validation shows little skill, so a constant is {1 - trust:.0%} of the model")
    if likelihood.classifies and has_logits:
        baseline = np.average(blended.by_observation, axis=0, weights=blended.rows.weight)
    parts = (replace(part, share=trust * part.share) for part in recipe.parts)
    return replace(recipe, parts=tuple(parts), baseline=baseline)


def _optimism(chosen: Standings) -> float:
    """What a refit needs to know, as it validates widths that have seen its rows: how much lower
    the errors are when every fold takes the widths of all rows. On many rows that is nothing."""
    folds, likelihood, rows = chosen.folds, chosen.folds.plan.likelihood, chosen.out_of_fold.rows
    if not folds.plan.learns_widths or len(folds.whole.rows) > MAX_OPTIMISTIC_ROWS:
        return 0.0
    held_plan = replace(folds.plan, columns=replace(folds.plan.columns, held=folds.whole.encoder))
    folds = folds.changed(lambda p: Problem(p.rows, held_plan))
    predictions = [candidate.out_of_fold for candidate in chosen.candidates.values()]
    for k in np.flatnonzero(chosen.may_lead * chosen.blend.shares):
        with suppress(IllConditioned):
            held = list(chosen.candidates.values())[k].hyperparameters
            predictions[k] = KernelMember.validate_held(held, folds).out_of_fold
    honest, flattered = (
        rows.weight @ likelihood.costs(each)
        for each in (chosen.out_of_fold, chosen.blend.of(predictions))
    )
    factor = np.clip(np.sqrt((honest + 1e-300) / (flattered + 1e-300)), 1, MAX_FLATTERY)
    return float((factor - 1) * folds.whole.rows.n_units)


def _simplest(tuned: Standings, thinned: Mapping[Member, Candidate]) -> Standings:
    """Of the blends that tie with this one, that which is quickest to predict, and smoothest."""
    best = tuned.only(*tuned.sharers)
    limit = best.loss * (1 + max(TIE, TIED_ROWS / len(tuned.folds.judged)))

    def simpler() -> Iterator[Standings]:
        for member in reversed(list(best.candidates)):
            if member in thinned and thinned[member] is not best.candidates[member]:
                yield best.with_({member: thinned[member]})
        for member in list(compress(best.candidates, best.has_every_row & ~best.may_lead)):
            yield best.without(member)
        # Classes keep their trees: a tie in the log loss may hide a better order of the rows.
        for least in () if tuned.folds.plan.likelihood.classifies else (1, 2, 3):
            yield best.only(*(member for member in best.candidates if member.smoothness >= least))

    for other in simpler():
        if other.may_lead.any() and other.loss <= limit:
            best = other
    return best


def sole_winner(proposal: Proposal, tuned: Mapping[Member, Candidate]) -> Member | None:
    """Polynomials compete and do not blend, and a very smooth kernel may need no other."""
    kernels = proposal.kernels
    if proposal.plan.degrees:
        errors = np.array([min(error for _, error in tuned[own].trials) for own in kernels])
        ties = 1e-6 * abs(errors) * np.arange(len(errors))  # go to the lower degree
        return kernels[np.argmin(errors + ties)]
    errors = np.array([tuned[own].hyperparameters.error for own in kernels])
    limit = min(TOLERATED_ERROR * errors.min(), proposal.max_noiseless_error)
    return kernels[-1] if kernels[-1].learner.is_noiseless and errors[-1] <= limit else None


def key_of(member: Member) -> str:
    return next(key for key, kind in MEMBERS.items() if type(member) is kind)


def _cv_results(trials: Sequence[tuple[dict[str, Any], float]]) -> dict[str, Any]:
    params, errors = [point for point, _ in trials], np.array([error for _, error in trials])
    return {
        "params": params,
        **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }
