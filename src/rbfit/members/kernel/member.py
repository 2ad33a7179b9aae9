"""A kernel with learned widths and validated σ and λ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from rbfit.compute.executor import HERE
from rbfit.compute.resources import Resources
from rbfit.kernels import Fused
from rbfit.members.kernel import cost, defaults
from rbfit.members.kernel.learners import Learner
from rbfit.members.kernel.monotone import beside_splines
from rbfit.members.kernel.solving import solve
from rbfit.members.kernel.tuner import Tuner
from rbfit.members.member import Candidate, Member, Solved
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.planning.folds import Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Progress, Say
from rbfit.searches import SEARCHES, learned, local
from rbfit.searches.space import Search
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import standard
from rbfit.tables.statistics import mean_and_deviation
from rbfit.widths.learning import ResumableKernel
from rbfit.widths.priors import EncodedRows


@dataclass(frozen=True, eq=False)
class KernelMember(Member):
    learner: Learner
    search: Search

    @classmethod
    def offered(cls, plan: Plan, rows: Rows) -> Sequence[Self]:
        return [cls.of(learner, plan) for learner in defaults.learners(plan, rows)]

    @classmethod
    def of(cls, learner: Learner, plan: Plan) -> Self:
        """The member for a learner, with the search over σ and λ that it needs."""
        if learner.is_noiseless and not plan.config.alphas:  # a search would not reach so small a λ
            return cls(learner, learned.search)
        if plan.config.search:
            return cls(learner, SEARCHES[plan.config.search])
        if learner.needs_search or not plan.trusts_learning:
            return cls(learner, local.search)
        return cls(learner, learned.search if plan.method.is_ridge else learned.search_alpha)

    @property
    def smoothness(self) -> int:
        if not isinstance(kernel := self.learner.kernel, Fused) or kernel.distance == "l1":
            return 1
        return 3 if self.learner.scaling is standard else 2

    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate:
        return self.validate(folds, self.learn(folds), say)

    def learn(
        self, folds: Folds, is_brief: bool = False, after: Sequence[LearnedKernel] = ()
    ) -> list[LearnedKernel]:
        """A kernel for each fold, since the error on the rows that chose the widths is too low. One
        for all rows follows, unless a fold is ample. It may go on `after` a brief descent."""
        problems, plan = [fold.problem for fold in folds.each], folds.plan
        problems += [folds.whole] * (folds.reused is None)
        learners = [self.learner] * len(problems)
        if (priors := self.learner.priors) and (is_brief or after):
            stops = [brief.stop if isinstance(brief, ResumableKernel) else () for brief in after]
            each = (
                replace(priors, is_brief=is_brief, start=at) for at in stops or [()] * len(problems)
            )
            learners = [replace(self.learner, priors=resumed) for resumed in each]
        executor, at_once = plan.stream.executor if priors else HERE, plan.resources.folds_at_once
        run = partial(executor.map, _learned, resources=plan.resources, at_once=max(2, at_once))
        jobs = list(zip(learners, problems, strict=True))
        if not priors or priors.noiseless:
            return run(jobs)
        # Newton's steps soon forget their start, and with it the held-out rows that it has seen.
        (first,) = run(jobs[:1])
        return [first, *run([(own.guided_by(first), problem) for own, problem in jobs[1:]])]

    def validate(
        self, folds: Folds, kernels: Sequence[LearnedKernel], say: Say, count: int | None = None
    ) -> Candidate:
        """Tunes σ and λ for the kernels from `learn`, on `count` prototypes or the plan's."""
        final = replace(kernels[-1 if folds.reused is None else folds.reused], n_prototypes=count)
        judged = folds.for_searches if count is None else folds.with_prototypes(count)
        tuner = Tuner(judged, kernels[: len(folds.each)], final, say)
        return tuner.tune(self.search, is_learned=bool(self.learner.priors))

    @classmethod
    def fit(cls, hyperparameters: LearnedKernel, problem: Problem, weight: float) -> Solved:
        return solve(hyperparameters, problem, weight)

    @classmethod
    def validate_held(cls, hyperparameters: LearnedKernel, folds: Folds) -> Candidate:
        count = hyperparameters.n_prototypes
        judged = folds.for_searches if count is None else folds.with_prototypes(count)
        return Tuner(
            judged, [hyperparameters] * len(folds.each), hyperparameters, Progress()
        ).hold()

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        return cost.operations(self.learner.priors, self.search, plan, shape, n_folds)

    def __str__(self) -> str:
        return str(self.learner)


def _learned(job: tuple[Learner, Problem], resources: Resources) -> LearnedKernel:
    return learn(*job, resources)


def learn(learner: Learner, problem: Problem, resources: Resources) -> LearnedKernel:
    problem = beside_splines(problem, resources)
    system, method = problem.system, problem.plan.method
    learned = learner.learn(_for_squares(problem), resources, problem.plan.seed)
    if method.is_like_ridge:
        return learned
    # The λ that was learned is a ridge's. A sparse penalty's has the units of y, or of y².
    size = mean_and_deviation(system.y, system.weights)[1].mean() or 1.0
    power = {"l1": 1, "l0": 2}.get(method.penalty, 0)
    return replace(learned, alpha=float(system.weights.mean() * size**power))


def _for_squares(problem: Problem) -> EncodedRows:
    """Widths are learned under the squared loss, whatever the fit's own."""
    loss, rows = problem.plan.method.loss, problem.encoded
    if (offset := rows.system.offset) is not None:  # less the mean of ±1 that it gives
        return replace(rows, system=replace(rows.system, y=rows.system.y - np.tanh(offset / 2)))
    if loss.solver == "ridge" or not loss.regresses:
        return rows
    units, each = rows.units, problem.rows.by_unit()
    y = loss.winsorized(each.mean(problem.observed(each)), each.total_weight)
    means = np.column_stack([np.bincount(units.row, units.share * column) for column in y.T])
    units = replace(units, deviation=y - means[units.row])
    if problem.base:
        means -= problem.base(rows.system.X)
    return replace(rows, system=replace(rows.system, y=means), units=units)
