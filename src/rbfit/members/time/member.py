"""A structural model of each series, with trees for what other columns do together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Method
from rbfit.losses import LOSSES
from rbfit.members.member import Candidate, Member, Solved
from rbfit.members.time.decomposition import Decomposition
from rbfit.members.time.history import History
from rbfit.members.trees import TreesMember
from rbfit.model.targets import Identity
from rbfit.model.terms import Structural, Trees
from rbfit.model.terms.structural import with_phases
from rbfit.model.timeline import rows_of
from rbfit.planning.folds import Fold, Folds
from rbfit.planning.plan import Columns, Plan
from rbfit.planning.problem import Problem
from rbfit.planning.tasks import Regression
from rbfit.progress import Say
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

MIN_ROWS_FOR_TREES = 500
TREES = TreesMember(rate=0.2, n_trees=200)


@dataclass(frozen=True)
class TimeMember(Member):
    """Its problems hold the values themselves, or the signs of classes, and so do its scores."""

    is_logarithmic: bool = False  # then the seasons grow with the level, and so does the trend
    trees: TreesMember | None = None

    looks_forward = True

    @classmethod
    def offered(cls, plan: Plan, rows: Rows) -> Sequence[Self]:
        if plan.columns.time is None or not plan.config.leaves_members_open:
            return []
        if plan.columns.offsets or plan.columns.time in plan.columns.signs:
            return []
        if plan.task.truth(rows).shape[1] > cls.max_outputs:
            return []
        is_positive = isinstance(plan.task, Regression) and rows.y.min() > 0
        return [cls(), *[cls(is_logarithmic=True)] * bool(is_positive)]

    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate:
        resources = folds.plan.resources
        histories = [History(fold.problem) for fold in folds.each]
        fitted = [Decomposition(own).term(self.is_logarithmic) for own in histories]
        terms, held_out = [term for term, _ in fitted], [fold.held_out for fold in folds.each]
        scores = [term(own.X, resources) for term, own in zip(terms, held_out, strict=True)]
        if len(folds.whole.rows) < MIN_ROWS_FOR_TREES or not len(histories[-1].others):
            return Candidate(self, folds.out_of_fold(scores))

        each, scales = [], []
        for history, (term, residuals), own, score in zip(
            histories, fitted, held_out, scores, strict=True
        ):
            scales.append(rows_of(term.scales, term.series(own.X)))
            left = np.log(own.y / score) if self.is_logarithmic else own.y - score
            judged = _rows(with_phases(own.X, term.clock), left / scales[-1], own.weights)
            each.append(Fold(_of_residuals(history, residuals), judged, leaves_one_out=False))
        if (trees := TREES.tune(Folds(each, each[-1].problem), np.inf, say)) is None:
            return Candidate(self, folds.out_of_fold(scores))
        added = trees.out_of_fold.predicted * np.vstack(scales)
        plain = folds.out_of_fold(scores)
        both = plain.predicted * np.exp(added) if self.is_logarithmic else plain.predicted + added
        return Candidate(replace(self, trees=trees.hyperparameters), replace(plain, predicted=both))

    @classmethod
    def fit(cls, chosen: "TimeMember | Structural", problem: Problem, weight: float) -> Solved:
        """A refit holds the form and the number of trees, and finds the rest anew."""
        history, trees = History(problem), chosen.trees
        is_logarithmic = chosen.is_logarithmic and bool(history.y.min() > 0)
        term, residuals = Decomposition(history).term(is_logarithmic)
        if trees is not None:
            trees = TreesMember.like(trees) if isinstance(trees, Trees) else trees
            (grown,) = TreesMember.fit(trees, _of_residuals(history, residuals), 1.0).terms
            assert isinstance(grown, Trees)
            term = replace(term, trees=grown)
        return Solved([term := term.times(weight)], term)

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        one = 1e9 + 2e6 * shape[0]
        return n_folds * one, one

    def __str__(self) -> str:
        return "a trend and seasons" + " in the logarithm" * self.is_logarithmic


def _rows(X: Array, y: Array, weights: Array) -> Rows:
    each = np.arange(len(X))
    return Rows(Table(X), each, y, weights, each, each)


def _of_residuals(history: History, residuals: Array) -> Problem:
    plan = history.problem.plan
    config = replace(plan.config, method=Method(LOSSES["squared"], "kernel"))
    signs = {j: int(sign) for j, sign in enumerate(history.encoded.signs) if sign}
    task, columns = Regression(Identity(), standardizes=False), Columns({}, 0, signs=signs)
    rows = _rows(with_phases(history.X, history.clock), residuals, history.weights)
    return Problem(rows, replace(plan, config=config, task=task, columns=columns))
