"""Whether a skewed target is better fitted through a log link, or as its logarithm.

One kernel is validated both ways on a sample. Its widths are learned once, on all of that sample,
so both errors are too low, but by about as much.
"""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Method
from rbfit.ensemble.proposal import Proposal, is_skewed
from rbfit.likelihoods import LIKELIHOODS
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.losses import squared
from rbfit.losses.tweedie import deviances
from rbfit.members.kernel.member import KernelMember, learn
from rbfit.members.kernel.tuner import Tuner
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.plan import Plan, make_plan
from rbfit.planning.problem import Problem
from rbfit.planning.splits import KFold, LeaveOneOut, Splitter, held_together
from rbfit.planning.stream import IN_MEMORY
from rbfit.progress import Progress
from rbfit.searches import learned
from rbfit.tables.rows import Rows

TRIAL_ROWS = 1000  # enough to compare two fits, at a small share of the whole one's time
FOLDS = KFold(4, used=4)
MAX_ERROR_OF_LOG = 0.9  # the logarithm must cut the squared error to this share
MAX_ERROR_OF_LINK = 1.02  # the same for a log link, which must also lower the Poisson deviance
MIN_ROWS_FOR_LINK = 100  # with fewer, chance would decide the trial
MIN_NOISE = 1e-3  # squared error over variance. With less, the target is a formula.
MIN_MEAN = 0.01  # a floor on predictions, over the target's mean, that keeps the deviance finite


def with_likelier_link(rows: Rows, proposal: Proposal, progress: Progress) -> Proposal:
    """Switch the default model to a log link if that suits a skewed target with zeros."""
    plan, config = proposal.plan, proposal.plan.config
    is_open = config.has_auto_loss and not (config.target_transform or config.search)
    if not (is_open and proposal.others and plan.size.route != "local"):
        return proposal
    if (floor := plan.floor(rows)) is None or floor.any() or rows.n_units < MIN_ROWS_FOR_LINK:
        return proposal
    sample = rows.sample(TRIAL_ROWS, plan.seed)
    if not (held_together(sample).any() and is_skewed(rows)):
        return proposal
    progress("Trying a log link on a sample")
    poisson = config.choosing(LIKELIHOODS["regression"]["poisson"])
    linked = make_plan(poisson, rows, plan.columns, None, plan.stream)
    linked = replace(linked, resources=replace(linked.resources, deadline=plan.resources.deadline))
    member = replace(_member(proposal), search=learned.search_alpha)
    means = np.average(rows.y, axis=0, weights=rows.weight)

    def errors(trial_plan: Plan) -> Array:
        trial_plan = replace(trial_plan, config=replace(trial_plan.config, scorer=None))
        held_out = _validated(sample, trial_plan, member, FOLDS)
        y = held_out.rows.y / means
        predicted = np.maximum(trial_plan.likelihood.predictions(held_out) / means, MIN_MEAN)
        costs = np.square(y - predicted), deviances(y, predicted, power=1)
        return np.array([np.average(c.mean(axis=1), weights=held_out.rows.weight) for c in costs])

    before, after = errors(plan), errors(linked)
    is_noisy = before[0] > MIN_NOISE * (sample.y / means).var(axis=0).mean()
    if not (is_noisy and after[0] < MAX_ERROR_OF_LINK * before[0] and after[1] < before[1]):
        return proposal
    progress("  The log link predicts better")
    return Proposal.of(linked, rows, proposal.splitter)


def with_better_transform(rows: Rows, proposal: Proposal, progress: Progress) -> Proposal:
    plan, rival = proposal.plan, proposal.rival_likelihood
    if rival is None:
        return proposal
    progress("Trying the target's logarithm on a sample")
    plans = plan, replace(plan, likelihood=rival)
    before, after = (error_on_a_sample(rows, option, _member(proposal)) for option in plans)
    if not after < MAX_ERROR_OF_LOG * before:
        return proposal
    progress("  The logarithm predicts better")
    return replace(proposal, plan=plans[1])


def error_on_a_sample(rows: Rows, plan: Plan, member: KernelMember | None = None) -> float:
    """The validation error of one kernel on a sample: this member, or else the plan's."""
    member = member or _member(Proposal.of(plan, rows, FOLDS))
    config, sample = replace(plan.config, selection=None), rows.sample(TRIAL_ROWS, plan.seed)
    if plan.method.is_sparse:  # a ridge stands in for it
        config = replace(config, method=Method(squared.LOSS, "l2"), alphas=None)
    splitter = LeaveOneOut() if rows.group is None and config.method.is_ridge else FOLDS
    return plan.likelihood.error(_validated(sample, replace(plan, config=config), member, splitter))


def _member(proposal: Proposal) -> KernelMember:
    """The rough kernel of a blend, or the only one."""
    kernels = [m for m in proposal.kernels if m.learner.has_widths and not m.learner.is_noiseless]
    return replace(kernels[-1], learner=kernels[-1].learner.simplified())


def _validated(rows: Rows, plan: Plan, member: KernelMember, splitter: Splitter) -> OutOfFold:
    whole = Problem(rows, plan := replace(plan, stream=IN_MEMORY))
    kernel = learn(member.learner, whole, plan.resources)
    folds = [
        Fold.of(Problem(rows.observations(train), plan, whole.encoder), rows.observations(test))
        for train, test in splitter(rows, plan) or ()
    ] or [Fold.of(whole, None)]
    tuner = Tuner(Folds(folds, whole).for_searches, [kernel] * len(folds), kernel, Progress())
    return tuner.tune(member.search, bool(member.learner.priors)).out_of_fold
