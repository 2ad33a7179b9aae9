"""What a fit asks of every member."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.model.terms import Term
from rbfit.planning.folds import Folds
from rbfit.planning.plan import Plan
from rbfit.planning.problem import Problem
from rbfit.progress import Say
from rbfit.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Candidate:
    """A tuned member, which competes for a share."""

    hyperparameters: Any
    out_of_fold: OutOfFold
    trials: Sequence[tuple[dict[str, Any], float]] = ()  # a kernel's, for cv_results_


@dataclass(frozen=True, eq=False)
class Solved:
    terms: Sequence[Term]
    hyperparameters: Any  # for the saved recipe: plain data, from which a refit starts
    out_of_fold: OutOfFold | None = None  # if the solve validated again, on more rows

    def times(self, factor: float) -> "Solved | None":
        """None if a term cannot be scaled."""
        scaled = {id(term): own for term in self.terms if (own := term.times(factor))}
        if len(scaled) < len(self.terms):
            return None
        held = scaled.get(id(self.hyperparameters), self.hyperparameters)
        return Solved(list(scaled.values()), held, self.out_of_fold)


class Member(ABC):
    """Its scores are in the units of `Problem.system`: standardized targets, or logits."""

    min_rows, max_outputs = 0, 32
    looks_forward = False  # if so, it serves only later times, and is tuned on forward folds

    @property
    def smoothness(self) -> int:
        """0 with steps, 1 with kinks, 2 with only those of a rank scaling, and 3 with none. On a
        tie, a regression takes the smoother members."""
        return 1

    @classmethod
    def offered(cls, plan: Plan, rows: Rows) -> Sequence[Self]:
        """Those of this kind that are worth a try. By default, one for the default model."""
        suits = (
            rows.n_units >= cls.min_rows and plan.likelihood.truth(rows).shape[1] <= cls.max_outputs
        )
        return [cls()] if plan.is_default and suits else []

    @abstractmethod
    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate | None:
        """None if it cannot take these rows, or come near the `rival`: the best kernel's
        validation loss, over a constant's."""

    @classmethod
    @abstractmethod
    def fit(cls, hyperparameters: Any, problem: Problem, weight: float) -> Solved:
        """On all rows, and times `weight`. The hyper-parameters are a `Candidate`'s, or those of an
        earlier `Solved`."""

    @classmethod
    def validate_held(cls, hyperparameters: Any, folds: Folds) -> Candidate | None:
        """For a refit: held-out scores with those of an earlier `Solved`, and no tuning. None if
        they cannot serve these rows."""
        scores = []
        for fold in folds.each:
            terms = cls.fit(hyperparameters, fold.problem, 1.0).terms
            scores.append(
                np.sum([term(fold.held_out.X, folds.plan.resources) for term in terms], 0)
            )
        return Candidate(hyperparameters, folds.out_of_fold(scores))

    def operations(
        self, plan: Plan, shape: tuple[int, int, int], n_folds: int
    ) -> tuple[float, float]:
        """About how many floating-point operations `tune` and `fit` take, for the time left.
        `shape` counts the rows in memory, the encoded columns and the outputs."""
        return 0.0, 0.0

    def __str__(self) -> str:
        return type(self).__name__
