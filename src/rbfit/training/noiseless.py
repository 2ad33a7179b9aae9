"""Noticing a target that is smooth and has little or no noise, as a simulator's is.

Folds of a few points cannot tell, so the marginal likelihood does. A gain is the log of the very
smooth member's, less that of the best other kernel, on a sample of the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbfit.model.targets import Logarithm
from rbfit.planning.default_model import LOOSE, Lineup
from rbfit.planning.member import Member, SettledMember, WideMember
from rbfit.planning.plan import Plan
from rbfit.planning.splits import Folds
from rbfit.planning.tasks import Regression
from rbfit.searches import learned
from rbfit.tables.rows import Rows
from rbfit.training.problem import Problem
from rbfit.training.progress import Progress
from rbfit.training.tuner import TunedMember
from rbfit.widths.learned_kernel import LearnedKernel, Priors
from rbfit.widths.learning import BLOCK_ROWS, can_learn

TRIAL_ROWS = 120
# The least gain, as a constant and a slope by the rows of the trial:
JOINS = (-4.5, 0.15)  # to be a member of the blend
FAVOURED = (4, 0.15)  # to be the only one on few rows, unless validation speaks against it
DECISIVE = (12, 0.3)  # to be the only one that is tried
TOLERATED_ERROR = 1.1  # of a favoured member, over the best other's
MOST_ERROR = 0.6  # over a constant's, of a target that is taken to be noiseless
LOG_MARGIN = 2.0  # in log likelihood
FEW_COLUMNS = 4
ROWS_PER_COLUMN = 20  # with so many, widths hardly flatter the rows that they were learned on
FOLDS_OF_FEW_ROWS = 10


@dataclass(frozen=True, eq=False)
class Verdict:
    plan: Plan
    most_error: float = 0.0  # at which the very smooth member may take the whole model

    def winner(self, kernels: Sequence[TunedMember]) -> int | None:
        """The member that does, if any."""
        errors = [tuned.relative_error for tuned in kernels]
        own = next((k for k, tuned in enumerate(kernels) if tuned.member.is_noiseless), None)
        if own is None or errors[own] > min(TOLERATED_ERROR * min(errors), self.most_error):
            return None
        return own

    def has_winner(self, kernels: Sequence[TunedMember]) -> bool:
        return self.winner(kernels) is not None


@dataclass(frozen=True, eq=False)
class _Trial:
    problem: Problem
    learned: LearnedKernel
    gain: float = 0.0

    @classmethod
    def of(cls, problem: Problem, member: Member) -> "_Trial":
        plan = problem.plan
        rivals = [replace(m, priors=Priors(LOOSE)) for m in plan.members if m.has_widths]
        own, *others = plan.resources.map(
            lambda each: problem.learn(each, plan.resources.serial), [member, *rivals]
        )
        return cls(problem, own, min(other.surprise for other in others) - own.surprise)

    def passes(self, level: tuple[float, float]) -> bool:
        return self.gain >= level[0] + level[1] * len(self.problem.rows)


def verdict(rows: Rows, plan: Plan, progress: Progress) -> Verdict:
    """The plan with the very smooth member, and the target's logarithm, where they are likely."""
    if (member := plan.lineup.hopeful) is None:
        return Verdict(plan)
    if isinstance(member, WideMember):  # the others' many widths flatter their likelihood
        is_spectrum = rows.table.n_columns > len(rows) and not rows.table.levels
        return Verdict(_joined(plan, member), most_error=float(is_spectrum))
    problems = [Problem(sample, plan) for sample in _samples(rows, plan.seed)]
    trial = None
    for problem in problems:
        if can_learn(problem.encoded) and not (trial and trial.passes(FAVOURED)):
            found = _with_likelier_target(_Trial.of(problem, member), rows, member)
            trial = found if trial is None or found.gain > trial.gain else trial
    if trial is None or not trial.passes(JOINS):
        return Verdict(plan)
    if not trial.passes(FAVOURED):
        return Verdict(_joined(plan, member))

    chosen = replace(trial.problem.plan, rival_task=None)
    if len(rows) > TRIAL_ROWS:
        trial = _Trial.of(Problem(rows.sample(BLOCK_ROWS, plan.seed), chosen), member)
        if not trial.passes(DECISIVE):  # so many rows let validation judge shares and logarithm
            rival = plan.rival_task if chosen.task is plan.task else chosen.task
            return Verdict(_joined(replace(plan, rival_task=rival), member))
    progress("The target looks smooth, with little or no noise")
    if trial.passes(DECISIVE):
        return Verdict(_alone(rows, chosen, member, trial), most_error=np.inf)
    return Verdict(_joined(chosen, member), MOST_ERROR)


def _samples(rows: Rows, seed: int) -> Iterator[Rows]:
    """Random rows, and in few columns neighbours too, which alone show a fine structure."""
    yield rows.sample(TRIAL_ROWS, seed)
    X = rows.table.values
    if len(X) >= 2 * TRIAL_ROWS and X.shape[1] <= FEW_COLUMNS and not rows.table.levels:
        X = np.nan_to_num(X)
        distances = np.square((X - np.median(X, axis=0)) / (X.std(axis=0) + 1e-300)).sum(axis=1)
        yield rows.take(np.argsort(distances.round(9), kind="stable")[:TRIAL_ROWS])


def _with_likelier_target(trial: _Trial, rows: Rows, member: Member) -> _Trial:
    """Many formulas of physics are products, whose logarithm is smoother."""
    plan, sample = trial.problem.plan, trial.problem.rows
    if not plan.may_try_log or rows.is_replicated or trial.learned.error > MOST_ERROR:
        return trial
    task = Regression(Logarithm.learn(rows.y, capped=plan.bounded), standardizes=True)
    logged = _Trial.of(Problem(sample, replace(plan, task=task)), member)
    # Each likelihood is of a standardized target, so the change of variables counts.
    units = np.log(logged.problem.target.unit / trial.problem.target.unit).mean()
    stretch = (len(sample) - 1) * (units + np.log(sample.y).mean())
    is_likelier = logged.learned.surprise + stretch < trial.learned.surprise - LOG_MARGIN
    return logged if is_likelier else trial


def _with_folds(plan: Plan) -> Plan:
    """On so few rows that the others learn no widths, this member still does."""
    if isinstance(plan.cv, str):
        return replace(plan, cv=Folds(FOLDS_OF_FEW_ROWS, FOLDS_OF_FEW_ROWS))
    return plan


def _joined(plan: Plan, member: Member) -> Plan:
    return replace(_with_folds(plan), lineup=replace(plan.lineup, members=(*plan.members, member)))


def _alone(rows: Rows, plan: Plan, member: Member, trial: _Trial) -> Plan:
    is_ample = len(rows) >= ROWS_PER_COLUMN * trial.problem.system.X.shape[1] + TRIAL_ROWS / 2
    if not (is_ample and plan.search is learned.search):  # or validation is the user's
        return replace(_with_folds(plan), lineup=Lineup.alone(member))
    found = trial.learned
    if len(trial.problem.rows) < len(rows):
        found = Problem(rows, plan).learn(member, plan.resources)
    return replace(
        plan, lineup=Lineup.alone(SettledMember(**vars(member), learned=found)), cv="loo"
    )
