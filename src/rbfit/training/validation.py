"""Predictions for rows by fits that did not see them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cluster import Cluster
from rbfit.compute.resources import Resources
from rbfit.errors import IllConditioned
from rbfit.members.column_member import Trial
from rbfit.planning.plan import Plan
from rbfit.planning.sizing import MOST_TUNING_ROWS
from rbfit.planning.tasks import OutOfFold, left_out_mean
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.training import routes
from rbfit.training.problem import Problem
from rbfit.widths.learned_kernel import LearnedKernel

BYTES_OF_A_FOLD = 1.5e9  # at most, for its solve


@dataclass(frozen=True, eq=False)
class Start:
    """A fold's weights, from which an iteration on all rows has a short way to go."""

    rows: Rows
    weights: Array  # for the target before it is standardized

    def of(self, problem: Problem) -> Array:
        weights = np.zeros_like(problem.system.y)
        np.add.at(weights, problem.rows.rows_of(self.rows), self.weights / problem.target.unit)
        return weights


@dataclass(frozen=True, eq=False)
class Fold:
    """A problem and the units that judge it. With none held out, leave-one-out judges it."""

    problem: Problem
    held_out: Rows | None = None
    starts: dict[LearnedKernel, Start] = field(default_factory=dict)  # from each one's last solve

    @cached_property
    def judged(self) -> Rows:
        """With a row for each unit."""
        rows = self.problem.rows if self.held_out is None else self.held_out
        return rows.sample_units(MOST_TUNING_ROWS, self.problem.plan.seed).by_unit()

    @cached_property
    def _replicates(self) -> Replicates:
        return self.problem.replicates(self.judged)

    def thinned(self, size: int) -> "Fold":
        problem = self.problem
        if len(problem.rows) <= size:
            return self
        sample = problem.rows.sample(size, problem.plan.seed)
        return Fold(Problem(sample, problem.plan, problem.encoder), self.held_out)

    def detached(self, resources: Resources) -> "Fold":
        held_out = None if self.held_out is None else self.judged
        return Fold(self.problem.detached(resources), held_out)

    def constant(self) -> Array:
        """Predictions for the judged rows by the mean of the training rows."""
        rows, judged, task = self.problem.rows, self.judged, self.problem.plan.task
        if self.held_out is None:
            return left_out_mean(task, rows, judged)
        return np.tile(task.constant(rows), (len(judged), 1))

    def trial(self) -> Trial:
        problem, judged = self.problem, self.judged
        X, y = problem.encoder.encode(judged.table), judged.mean(problem.observed(judged))
        return Trial(problem.encoded, System(X, y, judged.total_weight, problem.trend_columns(X)))

    def predict(self, learned: LearnedKernel, sigma: float, alphas: Sequence[float]) -> list[Array]:
        """For each rising λ, predictions for the judged rows: NaN where the solve fails."""
        problem = self.problem
        matrix = problem.matrix(learned, sigma)
        X = None if self.held_out is None else problem.encoder.encode(self.judged.table)
        solver = routes.solver(problem, matrix, learned.error, final=False, leave_one_out=X is None)

        def scores(alpha: float) -> Array:
            try:
                solution = solver.solve(alpha, leave_one_out=X is None)
            except IllConditioned:
                return np.full((len(self.judged), problem.system.y.shape[1]), np.nan)
            if isinstance(solver, MatrixFree):
                self.starts[learned] = Start(problem.rows, solution.weights * problem.target.unit)
            if X is None:
                return self._replicates.left_out(problem.system.y, solution)
            return problem.scores(matrix, solution, X)

        # Each solution is the start for the next, so the simplest comes first.
        return [problem.target.transformed(scores(alpha)) for alpha in alphas[::-1]][::-1]


@dataclass(frozen=True, eq=False)
class Validation:
    """One member on some folds, each with the kernel that its own training rows gave."""

    folds: Sequence[Fold]
    kernels: Sequence[LearnedKernel]
    final: LearnedKernel

    @property
    def size(self) -> int:
        return max(len(fold.problem.rows) for fold in self.folds)

    @cached_property
    def judged(self) -> Rows:
        return Rows.join([fold.judged for fold in self.folds])

    def constant(self) -> OutOfFold:
        return OutOfFold(self.judged, np.concatenate([fold.constant() for fold in self.folds]))

    @property
    def start(self) -> Start | None:
        """Of the fold whose kernel is the final one."""
        found = (fold.starts.get(self.final) for fold in self.folds)
        return next(filter(None, found), None)

    def thinned(self, size: int) -> "Validation":
        return Validation([fold.thinned(size) for fold in self.folds], self.kernels, self.final)

    def validate(self, sigma: float, alphas: Sequence[float]) -> list[OutOfFold]:
        """An automatic σ or λ is the same multiple of each fold's own. The user's is as given."""
        plan, final = self.folds[0].problem.plan, self.final
        questions = [
            _Question(
                fold,
                learned,
                sigma if plan.sigmas else sigma / final.sigma * learned.sigma,
                alphas if plan.alphas else [a / final.alpha * learned.alpha for a in alphas],
            )
            for fold, learned in zip(self.folds, self.kernels, strict=True)
        ]
        if plan.stream.cluster is None:
            by_fold = _predicted_here(questions, plan)
        else:
            by_fold = _predicted_on_workers(questions, plan.stream.cluster, plan.resources)
        return [OutOfFold(self.judged, np.vstack(parts)) for parts in zip(*by_fold, strict=True)]


@dataclass(frozen=True, eq=False)
class _Question:
    """What one fold is asked to predict with."""

    fold: Fold
    learned: LearnedKernel
    sigma: float
    alphas: Sequence[float]

    def answer(self) -> list[Array]:
        return self.fold.predict(self.learned, self.sigma, self.alphas)

    def detached(self, resources: Resources) -> "_Question":
        return replace(self, fold=self.fold.detached(resources))


def _predicted_here(questions: list[_Question], plan: Plan) -> list[list[Array]]:
    """A factorization takes every thread itself. The other solvers have long serial parts."""
    resources = plan.resources
    room = resources.memory / min(resources.threads, len(questions))
    if plan.method.is_ridge or room < BYTES_OF_A_FOLD:
        resources = replace(resources, threads=1)
    return list(resources.map(_Question.answer, questions))


def _predicted_on_workers(
    questions: list[_Question], cluster: Cluster, resources: Resources
) -> list[list[Array]]:
    sent = (question.detached(resources) for question in questions)
    answers = cluster.map("validate", _answered, sent, len(questions), resources)
    for question, (_, start) in zip(questions, answers, strict=True):
        if start is not None:
            question.fold.starts[question.learned] = start
    return [predicted for predicted, _ in answers]


def _answered(question: _Question, resources: Resources) -> tuple[list[Array], Start | None]:
    question = question.detached(resources)
    return question.answer(), question.fold.starts.get(question.learned)
