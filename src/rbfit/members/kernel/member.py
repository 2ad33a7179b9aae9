"""A kernel with learned widths and validated σ and λ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from rbfit.compute.executor import HERE
from rbfit.compute.resources import Resources
from rbfit.members.kernel import cost, defaults
from rbfit.members.kernel.learners import Learner
from rbfit.members.kernel.solving import solve
from rbfit.members.kernel.tuner import Tuner
from rbfit.members.member import Candidate, Member, Solved
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.planning.folds import Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Say
from rbfit.searches import SEARCHES, learned, local
from rbfit.searches.space import Search
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation
from rbfit.widths.learning import BLOCK_ROWS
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
        """With the search that this learner needs."""
        if learner.is_noiseless and not plan.config.alphas:  # a search would not reach so small a λ
            return cls(learner, learned.search)
        if plan.config.search:
            return cls(learner, SEARCHES[plan.config.search])
        if learner.needs_search or not plan.trusts_learning:
            return cls(learner, local.search)
        return cls(learner, learned.search if plan.method.is_ridge else learned.search_alpha)

    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate:
        """Widths are learned again on each fold, since the error on the rows that chose them is
        too low."""
        problems, plan = [fold.problem for fold in folds.each], folds.plan
        problems += [folds.whole] * (folds.ample is None)
        # Large problems that would leave some threads idle share out their blocks instead.
        is_large = len(problems[0].rows) > 2 * BLOCK_ROWS
        threaded = not (is_large and len(problems) % plan.resources.threads)
        executor = plan.stream.executor if self.learner.priors else HERE
        # The last, on all rows, takes the longest, so it starts first.
        work = partial(learn, self.learner)
        kernels = executor.map(work, problems[::-1], plan.resources, threaded)[::-1]
        final = kernels[-1 if folds.ample is None else folds.ample]
        tuner = Tuner(folds.for_searches, kernels[: len(folds.each)], final, say)
        return tuner.tune(self.search, is_learned=bool(self.learner.priors))

    @classmethod
    def fit(cls, hyperparameters: LearnedKernel, problem: Problem, weight: float) -> Solved:
        return solve(hyperparameters, problem, weight)

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        return cost.operations(self.learner.priors, self.search, plan, shape, n_folds)

    def __str__(self) -> str:
        return str(self.learner)


def learn(learner: Learner, problem: Problem, resources: Resources) -> LearnedKernel:
    system, method = problem.system, problem.plan.method
    found = learner.learn(_for_squares(problem), resources, problem.plan.seed)
    if method.is_like_ridge:
        return found
    # The λ that was learned is a ridge's. A sparse penalty's has the units of y, or of y².
    size = mean_and_deviation(system.y, system.weights)[1].mean() or 1.0
    power = {"l1": 1, "l0": 2}.get(method.penalty, 0)
    return replace(found, alpha=float(system.weights.mean() * size**power))


def _for_squares(problem: Problem) -> EncodedRows:
    """Widths are learned under the squared loss, whatever the fit's own."""
    loss, rows = problem.plan.method.loss, problem.encoded
    if loss.solver == "ridge" or not loss.regresses:
        return rows
    units, each = rows.units, problem.rows.by_unit()
    y = loss.winsorized(each.mean(problem.observed(each)), each.total_weight)
    means = np.column_stack([np.bincount(units.row, units.share * own) for own in y.T])
    units = replace(units, deviation=y - means[units.row])
    return replace(rows, system=replace(rows.system, y=means), units=units)
