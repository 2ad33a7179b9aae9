"""Tuning each member on the same folds, and choosing their shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.ensemble.blend import Blend, weigh
from rbfit.ensemble.proposal import Proposal
from rbfit.ensemble.skill import Skill
from rbfit.members import MEMBERS
from rbfit.members.kernel.member import KernelMember
from rbfit.members.member import Candidate, Member
from rbfit.model.recipe import Part, Recipe
from rbfit.planning.folds import Folds
from rbfit.planning.problem import Problem
from rbfit.planning.tasks import Classification, OutOfFold
from rbfit.progress import Progress, Say
from rbfit.tables.rows import Rows

USUAL_FOLD = 0.8  # of the rows, to train on
TOLERATED_ERROR = 1.1  # of a very smooth kernel that is the whole model, over the best other's


@dataclass(frozen=True, eq=False)
class Selection:
    recipe: Recipe
    names: list[str]  # of its parts, for the progress
    problem: Problem  # on all rows
    out_of_fold: OutOfFold  # of the members' blend, without the constant
    seen: float  # the share of the rows that each of those fits had
    skill: Skill
    is_very_smooth: bool  # whether that kernel is the whole model
    cv_results: dict[str, Any]


def select(rows: Rows, proposal: Proposal, progress: Progress) -> Selection:
    plan, task, kernels = proposal.plan, proposal.plan.task, proposal.kernels
    folds = Folds.of(rows, plan, proposal.splitter, any(k.learner.priors for k in kernels))
    constant = folds.for_searches.constant
    tuned = _tuned(kernels, folds, np.inf, progress)
    winner = _sole_winner(proposal, list(tuned.values()))
    if winner is None and proposal.others and np.ptp(folds.each[0].problem.rows.y, axis=0).any():
        best = min(task.loss(own.out_of_fold) for own in tuned.values())
        tuned |= _tuned(proposal.others, folds, best / (task.loss(constant) or 1), progress)

    members, candidates = list(tuned), list(tuned.values())
    predictions = [own.out_of_fold for own in candidates]
    may_lead = np.array([isinstance(m, KernelMember) and m.learner.has_widths for m in members])
    if winner is None:
        blend = weigh(task, predictions, may_lead, _discounts(members, folds))
    else:
        blend = Blend.only(winner, len(members))
    blended = blend.of(predictions)

    # A constant is the limit of a large λ, so it competes where λ is left to us.
    skill, baseline = Skill.of(task, blended, constant), None
    trust = skill.trust if plan.config.alphas is None and plan.config.trend != "none" else 1.0
    if trust < 1:
        progress(f"Validation shows little skill, so a constant is {1 - trust:.0%} of the model")
        if isinstance(task, Classification) and len(members) > 1:
            baseline = np.average(blended.by_observation, axis=0, weights=blended.rows.weight)

    kept = [k for k in np.lexsort((blend.shares, may_lead)) if blend.shares[k]]
    shares, scales = (trust * blend.shares).tolist(), blend.scales.tolist()
    chosen = [own.hyperparameters for own in candidates]
    parts = (Part(_key(members[k]), chosen[k], shares[k], scales[k]) for k in kept)
    return Selection(
        recipe=Recipe(tuple(parts), baseline),
        names=[str(members[k]) for k in kept],
        problem=folds.whole,
        out_of_fold=blended,
        seen=folds.seen,
        skill=skill,
        is_very_smooth=winner is not None and not plan.degrees,
        cv_results=_cv_results([trial for own in candidates for trial in own.trials]),
    )


def _discounts(members: Sequence[Member], folds: Folds) -> Array:
    """Kernels gain more from further rows than the others do, which a sample cannot show."""
    n_tuned = min(folds.plan.size.tuning_rows, folds.n_rows)
    n_rows = len(folds.whole.rows) * folds.plan.stream.growth
    discount = min(1, n_tuned / (USUAL_FOLD * n_rows)) ** 0.5
    return np.array([1 if isinstance(member, KernelMember) else discount for member in members])


def _tuned(
    members: Sequence[Member], folds: Folds, rival: float, progress: Progress
) -> dict[Member, Candidate]:
    """Those that may earn a share."""
    how = "leave-one-out" if folds.each[0].leaves_one_out else f"{len(folds.each)} split(s)"

    def tune(number: int, say: Say) -> Candidate | None:
        say(f"Trying {members[number]}, validated by {how}")
        if (found := members[number].tune(folds, rival, say)) is None:
            say("  It would not help")
        return found

    found = progress.each(tune, [f"try {member}" for member in members], folds.plan.stream.executor)
    return {member: own for member, own in zip(members, found, strict=True) if own is not None}


def _sole_winner(proposal: Proposal, kernels: Sequence[Candidate]) -> int | None:
    """Polynomials compete and do not blend, and a very smooth kernel may need no other."""
    if proposal.plan.degrees:
        errors = np.array([min(error for _, error in own.trials) for own in kernels])
        return int(np.argmin(errors + 1e-6 * abs(errors) * np.arange(len(errors))))  # ties go low
    errors = np.array([own.hyperparameters.error for own in kernels])
    limit = min(TOLERATED_ERROR * errors.min(), proposal.max_noiseless_error)
    is_winner = proposal.kernels[-1].learner.is_noiseless and errors[-1] <= limit
    return len(kernels) - 1 if is_winner else None


def _key(member: Member) -> str:
    return next(key for key, kind in MEMBERS.items() if type(member) is kind)


def _cv_results(trials: Sequence[tuple[dict[str, Any], float]]) -> dict[str, Any]:
    params, errors = [point for point, _ in trials], np.array([error for _, error in trials])
    return {
        "params": params,
        **{f"param_{name}": np.array([point[name] for point in params]) for name in params[0]},
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }
