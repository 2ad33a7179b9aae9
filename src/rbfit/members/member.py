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
    """A tuned member, with the out-of-fold predictions that decide its weight in the blend."""

    hyperparameters: Any
    out_of_fold: OutOfFold
    trials: Sequence[tuple[dict[str, Any], float]] = ()  # a kernel's, for cv_results_


@dataclass(frozen=True, eq=False)
class Solved:
    terms: Sequence[Term]
    hyperparameters: Any  # plain data, saved with the model so that a refit can start from it
    out_of_fold: OutOfFold | None = None  # if the solve validated again, on more rows

    def times(self, factor: float) -> "Solved | None":
        """This solution with every term scaled by `factor`, or None if one cannot be scaled."""
        scaled = {id(term): new for term in self.terms if (new := term.times(factor))}
        if len(scaled) < len(self.terms):
            return None
        hyperparameters = scaled.get(id(self.hyperparameters), self.hyperparameters)
        return Solved(list(scaled.values()), hyperparameters, self.out_of_fold)


class Member(ABC):
    """A kind of model in the blend. Its scores are standardized targets or logits, as a
    solver's."""

    min_rows, max_outputs = 0, 32
    # Whether it only forecasts later times. Then it is tuned on forward folds, predicts
    # untransformed values, and fits exactly one term.
    looks_forward = False

    @property
    def smoothness(self) -> int:
        """0 for a function with steps, 1 with kinks, 2 with only the kinks of a rank scaling, and 3
        with none. A regression breaks ties in favour of the smoother members."""
        return 1

    @classmethod
    def offered(cls, plan: Plan, rows: Rows) -> Sequence[Self]:
        """The members of this kind to try on these rows: by default one, for the default model."""
        suits = (
            rows.n_units >= cls.min_rows and plan.likelihood.truth(rows).shape[1] <= cls.max_outputs
        )
        return [cls()] if plan.is_default and suits else []

    @abstractmethod
    def tune(self, folds: Folds, rival: float, say: Say) -> Candidate | None:
        """Choose hyper-parameters on the folds. None if the member cannot take these rows, or come
        near `rival`: the best kernel's validation loss, relative to a constant's."""

    @classmethod
    @abstractmethod
    def fit(cls, hyperparameters: Any, problem: Problem, weight: float) -> Solved:
        """Fit all rows, and scale the result by `weight`. The hyper-parameters come from a
        `Candidate`, or from an earlier `Solved`."""

    @classmethod
    def validate_held(cls, hyperparameters: Any, folds: Folds) -> Candidate | None:
        """For a refit: out-of-fold scores with the hyper-parameters of an earlier `Solved`, and no
        tuning. None if they do not suit these rows."""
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
        """About how many floating-point operations `tune` and `fit` take, for the progress bar.
        `shape` counts the rows in memory, the encoded columns and the outputs."""
        return 0.0, 0.0

    def __str__(self) -> str:
        return type(self).__name__
