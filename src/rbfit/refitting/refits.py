"""A fitted model solved again with other hyper-parameters, on a bounded part of its rows.

Its encoder, scaling and learned widths are held. A large table is represented by a few cells of
neighbours, since a thin sample would favour a smoother model than all the rows do.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from rbfit.arrays import Array
from rbfit.compute.resources import serial_blas
from rbfit.errors import IllConditioned
from rbfit.kernels import Monomials, Polynomial
from rbfit.losses.tweedie import DEVIANCES, deviances
from rbfit.model.classes import Classes, by_class
from rbfit.model.column_terms import ColumnTerm
from rbfit.model.fitted import Model
from rbfit.model.targets import LogLink
from rbfit.planning.choices import Settings
from rbfit.planning.splits import own_folds
from rbfit.planning.tasks import OutOfFold, Regression, constant, left_out_mean
from rbfit.refitting.column_terms import predictions
from rbfit.refitting.recovery import kernels_of, plan_of
from rbfit.solvers.cells import cells
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.training import routes
from rbfit.training.problem import Problem
from rbfit.training.skill import Skill
from rbfit.widths.learned_kernel import typical_distance

# By whether leave-one-out has a closed form. Without it, each of five folds is iterated.
MOST_WHOLE_ROWS = {True: 1500, False: 750}
CELLS = {True: 4, False: 2}
CELL_ROWS = {True: 750, False: 500}
FEW_FEATURES = 200
ROWS_FOR_FEW_FEATURES = 4000
MOST_UNITS = 20_000
FOLDS = 5
USUAL_CURVATURE = 0.15  # p·(1 − p)
LEAST_MEAN = 0.1  # of the target's


@dataclass(frozen=True)
class Change:
    """Factors on the model's own values, or another degree."""

    sigma: float = 1.0
    alpha: float = 1.0
    prototypes: float = 1.0
    rows: float = 1.0
    degree: int | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """Errors are in the refits' metric, and infinite where rounding allows no fit."""

    training: float
    held_out: float
    weight_size: float
    costs: Array  # of each held-out observation
    skill: Skill | None = None


class Refits:
    def __init__(self, model: Model, settings: Settings, rows: Rows, metric: str) -> None:
        """The metric is "rmse", "mae", a deviance, "zero_one" or "log_loss"."""
        self.metric = metric
        rows = rows.by_unit() if model.encoder.uses_targets else rows
        self.model, self.kernels, self.n_rows = model, kernels_of(model), len(rows)
        self.n_units = rows.n_units
        self.plan = plan = replace(
            plan_of(model, {**settings, "backend": "cpu"}, rows), route="dense"
        )
        has_closed_form = plan.method.is_ridge and plan.selection != "greedy"
        self.leaves_one_out = has_closed_form and rows.group is None
        self.spread, self.in_cells = 1.0, False
        parts = [part.sample_units(MOST_UNITS, plan.seed) for part in self._parts(rows)]
        self.folds = [(part, part.by_unit()) for part in parts]
        if not self.leaves_one_out:
            self.folds = [
                (part.observations(train), part.observations(test).by_unit())
                for part in parts
                for train, test in own_folds(part, FOLDS, self.plan.task.strata(part), plan.seed)
            ]
        self.part_share = parts[0].n_units / rows.n_units
        self.judged = Rows.join([judged for _, judged in self.folds])
        self._constant = OutOfFold(self.judged, left_out_mean(self.plan.task, rows, self.judged))
        self._known: dict[Change, Outcome] = {}
        self._column_scores: dict[tuple[Rows, float], tuple[Array, Array]] = {}

    def _parts(self, rows: Rows) -> list[Rows]:
        plan, lead, quick = self.plan, self.model.terms[-1].basis, self.leaves_one_out
        features = plan.n_prototypes
        if isinstance(lead.kernel, Monomials):
            features = len(lead.prototypes)
        else:
            points = lead.stretch(lead.scaler(self.model.encoder.encode(rows.table)))
            self.spread = typical_distance(lead.kernel, points.std(axis=0))
        most = min(MOST_WHOLE_ROWS[quick], plan.dense_rows)
        if features <= FEW_FEATURES or plan.has_monomials or plan.own_prototypes is not None:
            return [rows.sample(ROWS_FOR_FEW_FEATURES if features <= FEW_FEATURES else most, 0)]
        if len(rows) <= most:
            return [rows]
        self.in_cells = True
        found = cells(points, min(CELL_ROWS[quick], most))
        chosen = np.unique(np.linspace(0, len(found), 2 * CELLS[quick] + 1)[1::2].astype(int))
        return [rows.take(found[number]) for number in chosen]

    def _error(self, costs: Array, rows: Rows) -> float:
        mean = float(np.average(costs, weights=rows.weight))
        return mean**0.5 if self.metric == "rmse" else mean

    def _costs(self, validated: OutOfFold, calibrated_on: OutOfFold) -> Array:
        task, rows = self.plan.task, validated.rows
        if isinstance(task, Regression):
            if self.metric in DEVIANCES:
                means = np.maximum(task.predictions(validated), 1e-100)
                return deviances(rows.y, means, DEVIANCES[self.metric]).mean(axis=1)
            errors = np.abs(task.predictions(validated) - rows.y)
            return (np.square(errors) if self.metric == "rmse" else errors).mean(axis=1)
        logits = by_class(task.link(None, calibrated_on).logits(validated.by_observation))
        if self.metric == "log_loss":
            return -np.take_along_axis(log_softmax(logits, axis=1), rows.y, axis=1)[:, 0]
        return 1.0 * (logits.argmax(axis=1) != rows.y[:, 0])

    @property
    def constant_error(self) -> float:
        validated = constant(self.plan.task, self.judged)
        return self._error(self._costs(validated, validated), self.judged)

    def __call__(self, change: Change) -> Outcome:
        if change not in self._known:
            try:
                with serial_blas:
                    self._known[change] = self._outcome(change)
            except IllConditioned:
                self._known[change] = Outcome(np.inf, np.inf, np.inf, np.zeros(0))
        return self._known[change]

    def _outcome(self, change: Change) -> Outcome:
        fits = self.plan.resources.map(lambda fold: self._refit(*fold, change), self.folds)
        trained, fitted, predicted, sizes = zip(*fits, strict=True)
        training = OutOfFold(Rows.join(trained), np.concatenate(fitted))
        held_out = OutOfFold(self.judged, np.concatenate(predicted))
        costs = self._costs(held_out, held_out)
        return Outcome(
            self._error(self._costs(training, held_out), training.rows),
            self._error(costs, self.judged),
            float(np.mean(sizes)),
            costs,
            Skill.of(self.plan.task, held_out, self._constant),
        )

    def _by_column_terms(self, problem: Problem, judged: Rows, X: Array) -> tuple[Array, Array]:
        """Their part of the training rows' scores and of the judged rows'. No σ or λ changes it."""
        system, train = problem.system, problem.rows
        stiffness = 1.0 if self.in_cells else self.part_share
        if isinstance(self.model.link, Classes):  # whose penalties stood beside the logistic loss
            stiffness /= USUAL_CURVATURE

        def own(term: ColumnTerm, fitted_to: System, at: Array) -> Array:
            """Under another loss, this fit by squares only stands in for the term."""
            y, weights = fitted_to.y, fitted_to.weights
            if isinstance(self.model.link, LogLink):
                least = LEAST_MEAN * y.mean(axis=0) + 1e-300
                return np.log(np.maximum(predictions(term, fitted_to, at, stiffness), least))
            tamed = replace(fitted_to, y=self.plan.method.loss.tamed(y, weights))
            return predictions(term, tamed, at, stiffness)

        def scores(fitted_to: System, at: Array) -> Array:
            return np.sum([t.share * own(t, fitted_to, at) for t in self.model.column_terms], 0)

        fitted, predicted = np.vsplit(scores(system, np.r_[system.X, X]), [len(system)])
        for rest, held in own_folds(train, FOLDS, None, 0) if self.leaves_one_out else ():
            others, inside = (
                train.observations(rest),
                judged.rows_of(train.observations(held).by_unit()),
            )
            part = system.take(train.rows_of(others))
            part = replace(
                part, y=others.mean(problem.observed(others)), weights=others.total_weight
            )
            predicted[inside] = scores(part, X[inside])
        return fitted, predicted

    def _refit(self, train: Rows, judged: Rows, change: Change) -> tuple[Rows, Array, Array, float]:
        plan = self.plan
        train = train.sample_units(max(2, round(change.rows * train.n_units)), plan.seed)
        count, alpha = change.prototypes * plan.n_prototypes, change.alpha
        if self.in_cells:
            count *= self.part_share
        else:  # the loss is a sum, so a sample's must be weighed against less of the penalty
            alpha *= self.part_share
        resources = plan.resources if len(self.folds) == 1 else replace(plan.resources, threads=1)
        plan = replace(plan, n_prototypes=max(1, round(count)), resources=resources)
        problem = Problem(train, plan, self.model.encoder)
        X = self.model.encoder.encode(judged.table)
        fitted, predicted, size = np.zeros_like(problem.system.y), np.zeros((len(X), 1)), 0.0
        # The members are judged alone, even where the fit gave a constant most of the model.
        total = sum(share for _, share in self.kernels)
        if column_terms := self.model.column_terms:
            total += sum(term.share for term in column_terms)
            if (key := (judged, change.rows)) not in self._column_scores:
                self._column_scores[key] = self._by_column_terms(problem, judged, X)
            fitted, predicted = (scores / total for scores in self._column_scores[key])
        for learned, own_share in self.kernels:
            if change.degree is not None:
                learned = replace(learned, kernel=Polynomial(change.degree))
            matrix = problem.matrix(learned, change.sigma)
            solver = routes.solver(problem, matrix, 0.1, False, self.leaves_one_out)
            solution = solver.solve(alpha * learned.alpha, self.leaves_one_out)
            scores = problem.scores(matrix, solution, X)
            if solution.left_out is None:
                own = problem.scores(matrix, solution, problem.system.X)
            else:
                units = train.by_unit()
                inside, own = judged.rows_of(units), scores[judged.rows_of(train)]
                scores[inside] = problem.replicates(units).left_out(problem.system.y, solution)
            share = own_share / total
            fitted, predicted = fitted + share * own, predicted + share * scores
            size += share * float(np.linalg.norm(solution.weights))
        target = problem.target
        return train, target.transformed(fitted), target.transformed(predicted), size
