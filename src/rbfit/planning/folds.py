"""The folds on which every member is validated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rbfit.arrays import Array
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.planning.sizing import MAX_TUNING_ROWS
from rbfit.planning.splits import Splitter
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import constant_columns

# A fold with this many of the rows learns widths as well as all of them would.
AMPLE_ROWS = 900
AMPLE_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Fold:
    problem: Problem  # the training rows, with an encoder fitted to them alone
    judged: Rows  # the validation rows, one for each unit
    leaves_one_out: bool  # then the judged rows are among the problem's

    @classmethod
    def of(cls, problem: Problem, held_out: Rows | None) -> Self:
        rows = problem.rows if held_out is None else held_out
        judged = rows.sample_units(MAX_TUNING_ROWS, problem.plan.seed).by_unit()
        return cls(problem, judged, held_out is None)

    @cached_property
    def held_out(self) -> System:
        return self.problem.encoding.system(self.judged)

    @cached_property
    def replicates(self) -> Replicates:
        return self.problem.replicates(self.judged)

    def thinned(self, size: int) -> Self:
        rows, plan = self.problem.rows, self.problem.plan
        if len(rows) <= size:
            return self
        problem = Problem(rows.sample(size, plan.seed), plan, self.problem.encoder)
        return self.of(problem, None if self.leaves_one_out else self.judged)

    def constant(self) -> Array:
        """Predictions for the judged rows by the mean of the training rows."""
        rows, likelihood = self.problem.rows, self.problem.plan.likelihood
        if self.leaves_one_out:
            return likelihood.left_out_constant(rows, self.judged)
        return np.tile(likelihood.constant(rows), (len(self.judged), 1))


@dataclass(frozen=True, eq=False)
class Folds:
    each: Sequence[Fold]
    whole: Problem  # on all the rows in memory
    train_share: float = 1.0  # the mean share of the observations that a split trains on
    reused: int | None = None  # a fold so large that the final fit reuses its encoder and widths

    @classmethod
    def of(cls, rows: Rows, plan: Plan, splitter: Splitter, learns_widths: bool) -> Self:
        most = max(plan.size.tuning_rows, MAX_TUNING_ROWS * learns_widths)
        splits = splitter(rows, plan)
        parts = ((rows.observations(a), rows.observations(b)) for a, b in splits or ())
        folds = [
            Fold.of(Problem(train.sample(most, plan.seed), plan), test)
            for train, test in ([(rows, None)] if splits is None else parts)
        ]
        number = int(np.argmax([len(fold.problem.rows) for fold in folds]))
        largest = folds[number].problem
        is_ample = len(largest.rows) >= max(AMPLE_ROWS, min(most, AMPLE_SHARE * len(rows)))
        share = float(np.mean([len(train) for train, _ in splits]) / len(rows.y)) if splits else 1.0
        if learns_widths and is_ample and _shows_every_column(largest.rows, rows):
            return cls(folds, Problem(rows, plan, largest.encoder), share, number)
        return cls(folds, Problem(rows, plan), share)

    @property
    def plan(self) -> Plan:
        return self.whole.plan

    @property
    def n_rows(self) -> int:
        """The number of training rows in the largest fold."""
        return max(len(fold.problem.rows) for fold in self.each)

    @cached_property
    def judged(self) -> Rows:
        return Rows.join([fold.judged for fold in self.each])

    @cached_property
    def constant(self) -> OutOfFold:
        return OutOfFold(self.judged, np.concatenate([fold.constant() for fold in self.each]))

    @cached_property
    def for_searches(self) -> Self:
        """These folds, thinned so that a search can afford many solves."""
        return self.thinned(self.plan.size.tuning_rows)

    def thinned(self, size: int) -> Self:
        return replace(self, each=[fold.thinned(size) for fold in self.each])

    def changed(self, change: Callable[[Problem], Problem]) -> Self:
        folds = [replace(fold, problem=change(fold.problem)) for fold in self.each]
        return replace(self, each=folds, whole=change(self.whole))

    def with_prototypes(self, count: int) -> Self:
        return self.changed(lambda problem: problem.with_prototypes(count))

    def out_of_fold(self, scores: Sequence[Array]) -> OutOfFold:
        """The out-of-fold predictions, from a member's scores on each fold's validation rows."""
        pairs = zip(self.each, scores, strict=True)
        predicted = [fold.problem.target.transformed(part) for fold, part in pairs]
        return OutOfFold(self.judged, np.vstack(predicted))


def _shows_every_column(sample: Rows, rows: Rows) -> bool:
    hidden = constant_columns(sample.table.values)
    return bool(constant_columns(rows.table.values[:, hidden]).all())
