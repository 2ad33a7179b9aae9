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
from rbfit.members import key_of
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Candidate, Member
from rbfit.model.recipe import Part, Recipe
from rbfit.planning.folds import Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Progress

TOLERATED_ERROR = 1.1  # the very smooth kernel wins alone within this factor of the best error
# A rise of the validation loss counts as a tie up to this share, or up to so many rows' loss.
TIE, TIED_ROWS = 0.003, 4
MAX_OPTIMISTIC_ROWS, MAX_INFLATION = 1200, 3  # the optimism fades as 1/rows; a cap for exact fits


@dataclass(frozen=True, eq=False)
class Selection:
    recipe: Recipe
    names: list[str]  # of its parts, for the progress
    out_of_fold: OutOfFold  # of the members' blend, without the constant
    train_share: float  # the share of the rows that each fold trained on
    skill: Skill
    is_very_smooth: bool  # whether the very smooth kernel is the whole model
    cv_results: dict[str, Any] = field(default_factory=dict)
    inflation: float = 1.0  # the factor by which the errors of `out_of_fold` are too low


@dataclass(frozen=True, eq=False)
class Standings:
    """Tuned members, and how well they do together."""

    folds: Folds
    candidates: Mapping[Member, Candidate] = field(default_factory=dict)

    def with_(self, more: Mapping[Member, Candidate]) -> "Standings":
        return Standings(self.folds, {**self.candidates, **more}) if more else self

    def only(self, *members: Member) -> "Standings":
        kept = {member: tuned for member, tuned in self.candidates.items() if member in members}
        return self if len(kept) == len(self.candidates) else Standings(self.folds, kept)

    def without(self, *members: Member | None) -> "Standings":
        return self.only(*(member for member in self.candidates if member not in members))

    @cached_property
    def may_lead(self) -> Array:
        """Marks the kernels with widths. Every blend keeps one of them."""
        members = self.candidates
        return np.array([isinstance(m, KernelMember) and m.learner.has_widths for m in members])

    @cached_property
    def is_unthinned(self) -> Array:
        """Marks the kernels that have all of the plan's prototypes."""
        pairs = self.candidates.items()
        return np.array(
            [isinstance(m, KernelMember) and not c.hyperparameters.n_prototypes for m, c in pairs]
        )

    @cached_property
    def blend(self) -> Blend:
        return weigh(self.folds.plan.likelihood, self._predictions, self.may_lead)

    @property
    def _predictions(self) -> list[OutOfFold]:
        return [candidate.out_of_fold for candidate in self.candidates.values()]

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        return self.blend.of(self._predictions)

    @cached_property
    def loss(self) -> float:
        """The blend's validation loss, relative to that of a constant prediction."""
        if not self.candidates:
            return 1.0
        likelihood = self.folds.plan.likelihood
        return likelihood.blend_error(self.out_of_fold) / (
            likelihood.blend_error(self.folds.for_searches.constant) or 1
        )

    @property
    def blended_members(self) -> list[Member]:
        return list(compress(self.candidates, self.blend.shares))


def select(
    tuned: Standings, thinned: Mapping[Member, Candidate], winner: Member | None, progress: Progress
) -> Selection:
    """Choose the blend and its recipe. `thinned` holds cheaper forms of some of the members."""
    folds, plan = tuned.folds, tuned.folds.plan
    chosen = tuned if winner is None else tuned.only(winner)
    if plan.is_default and len(chosen.candidates) > 1:
        chosen = _simplest(chosen, thinned)
    blend, blended = chosen.blend, chosen.out_of_fold
    members, candidates = list(chosen.candidates), list(chosen.candidates.values())
    # The lead kernel goes last: intervals take its metric, and `solve` its new validation.
    order = np.lexsort((blend.shares, chosen.is_unthinned, chosen.may_lead))
    kept = [k for k in order if blend.shares[k]]
    shares, scales = blend.shares.tolist(), blend.scales.tolist()
    params = [candidate.hyperparameters for candidate in candidates]
    parts = tuple(Part(key_of(members[k]), params[k], shares[k], scales[k]) for k in kept)
    recipe = Recipe(parts, optimism=_optimism(chosen))
    skill = Skill.of(plan.likelihood, blended, folds.for_searches.constant)
    recipe = with_constant(recipe, skill.trust, blended, plan, len(members) > 1, progress)
    return Selection(
        recipe=recipe,
        names=[str(members[k]) for k in kept],
        out_of_fold=blended,
        train_share=folds.train_share,
        skill=skill,
        is_very_smooth=winner is not None and not plan.degrees,
        cv_results=_cv_results([trial for c in tuned.candidates.values() for trial in c.trials]),
    )


def with_constant(
    recipe: Recipe,
    trust: float,
    blended: OutOfFold,
    plan: Plan,
    has_logits: bool,
    progress: Progress,
) -> Recipe:
    """Shrink the recipe towards a constant: the members keep the share `trust`.

    A blend of classes `has_logits` for its scores, where a lone member's are near ±1."""
    likelihood, config, baseline = plan.likelihood, plan.config, None
    # A constant is the limit of a large λ, so it competes where λ is left to us.
    if trust == 1 or config.alphas is not None or config.trend == "none":
        return recipe
    progress(f"The model hardly beats a constant, so predictions shrink {1 - trust:.0%} towards it")
    if likelihood.classifies and has_logits:
        baseline = np.average(blended.by_observation, axis=0, weights=blended.rows.weight)
    parts = (replace(part, share=trust * part.share) for part in recipe.parts)
    return replace(recipe, parts=tuple(parts), baseline=baseline)


def _optimism(chosen: Standings) -> float:
    """How much validation understates the errors if the widths have seen the held-out rows, as
    in a refit: (honest / optimistic error − 1)·rows. On many rows it is taken as 0."""
    folds, likelihood, rows = chosen.folds, chosen.folds.plan.likelihood, chosen.out_of_fold.rows
    if not folds.plan.learns_widths or len(folds.whole.rows) > MAX_OPTIMISTIC_ROWS:
        return 0.0
    leaky_plan = replace(folds.plan, columns=replace(folds.plan.columns, held=folds.whole.encoder))
    folds = folds.changed(lambda p: Problem(p.rows, leaky_plan))
    predictions = [candidate.out_of_fold for candidate in chosen.candidates.values()]
    for k in np.flatnonzero(chosen.may_lead * chosen.blend.shares):
        with suppress(IllConditioned):
            kernel = list(chosen.candidates.values())[k].hyperparameters
            predictions[k] = KernelMember.validate_held(kernel, folds).out_of_fold
    honest, optimistic = (
        rows.weight @ likelihood.costs(predicted)
        for predicted in (chosen.out_of_fold, chosen.blend.of(predictions))
    )
    factor = np.clip(np.sqrt((honest + 1e-300) / (optimistic + 1e-300)), 1, MAX_INFLATION)
    return float((factor - 1) * folds.whole.rows.n_units)


def _simplest(tuned: Standings, thinned: Mapping[Member, Candidate]) -> Standings:
    """Of the blends whose loss ties with this one's, the quickest to predict, and smoothest."""
    best = tuned.only(*tuned.blended_members)
    limit = best.loss * (1 + max(TIE, TIED_ROWS / len(tuned.folds.judged)))

    def simpler() -> Iterator[Standings]:
        for member in reversed(list(best.candidates)):
            if member in thinned and thinned[member] is not best.candidates[member]:
                yield best.with_({member: thinned[member]})
        for member in list(compress(best.candidates, best.is_unthinned & ~best.may_lead)):
            yield best.without(member)
        # Classes keep their trees: a tie in the log loss may hide a better order of the rows.
        for least in () if tuned.folds.plan.likelihood.classifies else (1, 2, 3):
            yield best.only(*(member for member in best.candidates if member.smoothness >= least))

    for other in simpler():
        if other.may_lead.any() and other.loss <= limit:
            best = other
    return best


def sole_winner(proposal: Proposal, tuned: Mapping[Member, Candidate]) -> Member | None:
    """The member to use alone, if any: the best polynomial, or a good very smooth kernel."""
    kernels = proposal.kernels
    if proposal.plan.degrees:
        errors = np.array([min(error for _, error in tuned[kernel].trials) for kernel in kernels])
        ties = 1e-6 * abs(errors) * np.arange(len(errors))  # ties go to the lower degree
        return kernels[np.argmin(errors + ties)]
    errors = np.array([tuned[kernel].hyperparameters.error for kernel in kernels])
    limit = min(TOLERATED_ERROR * errors.min(), proposal.max_noiseless_error)
    return kernels[-1] if kernels[-1].learner.is_noiseless and errors[-1] <= limit else None


def _cv_results(trials: Sequence[tuple[dict[str, Any], float]]) -> dict[str, Any]:
    params, errors = [point for point, _ in trials], np.array([error for _, error in trials])
    return {
        "params": params,
        **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }
