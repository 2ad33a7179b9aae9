"""A fitted model solved again with other hyper-parameters, on a bounded part of its rows.

Its encoder, scaling and learned widths stay fixed. A large table is represented by a few partitions
of neighbours, since a thin sample would favour a smoother model than all the rows do.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from rbfit.arrays import Array
from rbfit.assess import metrics
from rbfit.compute.resources import serial_blas
from rbfit.config import Config
from rbfit.ensemble.refit import plan_of
from rbfit.ensemble.skill import Skill
from rbfit.ensemble.solve import solve
from rbfit.errors import IllConditioned
from rbfit.kernels import Monomials, Polynomial
from rbfit.likelihoods.categorical import Categorical
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.losses.tweedie import DEVIANCES
from rbfit.members.kernel import routes
from rbfit.members.kernel.monotone import beside_splines
from rbfit.model.fitted import Model
from rbfit.model.learned_kernel import LearnedKernel, typical_distance
from rbfit.model.recipe import Recipe
from rbfit.planning.problem import Problem
from rbfit.planning.splits import own_folds
from rbfit.solvers.partitions import partition
from rbfit.tables.rows import Rows

# Keyed by whether leave-one-out has a closed form. Without it, every refit takes five solves.
MAX_WHOLE_ROWS = {True: 1500, False: 750}
PARTITIONS = {True: 4, False: 2}
PARTITION_ROWS = {True: 750, False: 500}
FEW_FEATURES, ROWS_FOR_FEW_FEATURES = 200, 4000  # such solves are cheap, and take more rows
MAX_UNITS = 20_000  # of a partition, whose rows may each stand for many replicates
FOLDS = 5


@dataclass(frozen=True)
class Change:
    """Factors by which a refit multiplies the fitted values, or another polynomial degree."""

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
    def __init__(self, model: Model, config: Config, rows: Rows, metric: str) -> None:
        """The metric is "rmse", "mae", a deviance, "zero_one" or "log_loss"."""
        rows = rows.by_unit() if model.encoder.uses_targets else rows
        self.model, self.metric, self.n_rows, self.n_units = model, metric, len(rows), rows.n_units
        plan = plan_of(
            model, replace(config, resources=replace(config.resources, device=None)), rows
        )
        self.plan = plan = replace(plan, size=replace(plan.size, route="dense"))
        # The members are judged alone, even where the fit gave a constant most of the model.
        recipe = model.ensemble.recipe
        pairs = [(part.hyperparameters, part.weight / recipe.total_share) for part in recipe.parts]
        self.kernels = [(k, weight) for k, weight in pairs if isinstance(k, LearnedKernel)]
        self.others = [p for p in recipe.parts if not isinstance(p.hyperparameters, LearnedKernel)]
        self.leaves_one_out = plan.config.has_closed_form_cv and rows.group is None
        self.spread, self.is_partitioned = 1.0, False
        parts = [part.sample_units(MAX_UNITS, plan.seed) for part in self._parts(rows)]
        self.folds = [(part, part.by_unit()) for part in parts]
        if not self.leaves_one_out:
            self.folds = [
                (part.observations(train), part.observations(test).by_unit())
                for part in parts
                for train, test in own_folds(part, FOLDS, plan.likelihood.strata(part), plan.seed)
            ]
        self.part_share = parts[0].n_units / rows.n_units
        self.judged = Rows.join([judged for _, judged in self.folds])
        self._constant = OutOfFold(
            self.judged, plan.likelihood.left_out_constant(rows, self.judged)
        )
        self._cache: dict[Change, Outcome] = {}
        self._other_scores: dict[tuple[Rows, float], tuple[Array, Array]] = {}

    def _parts(self, rows: Rows) -> list[Rows]:
        plan, lead, is_loo = self.plan, self.model.kernels[-1].basis, self.leaves_one_out
        features = plan.size.n_prototypes
        if isinstance(lead.kernel, Monomials):
            features = len(lead.prototypes)
        else:
            points = lead.stretch(lead.scaler(self.model.encoder.encode(rows.table)))
            self.spread = typical_distance(lead.kernel, points.std(axis=0))
        most = min(MAX_WHOLE_ROWS[is_loo], plan.size.dense_rows)
        if features <= FEW_FEATURES or plan.degrees or plan.size.own_prototypes is not None:
            return [rows.sample(ROWS_FOR_FEW_FEATURES if features <= FEW_FEATURES else most, 0)]
        if len(rows) <= most:
            return [rows]
        self.is_partitioned = True
        parts = partition(points, min(PARTITION_ROWS[is_loo], most))
        chosen = np.unique(np.linspace(0, len(parts), 2 * PARTITIONS[is_loo] + 1)[1::2].astype(int))
        return [rows.take(parts[number]) for number in chosen]

    def _error(self, costs: Array, rows: Rows) -> float:
        mean = float(np.average(costs, weights=rows.weight))
        return mean**0.5 if self.metric == "rmse" else mean

    def _costs(self, validated: OutOfFold, calibrated_on: OutOfFold) -> Array:
        likelihood, rows = self.plan.likelihood, validated.rows
        if not isinstance(likelihood, Categorical):
            least = 1e-100 if self.metric in DEVIANCES else -np.inf
            return metrics.costs(rows.y, likelihood.predictions(validated).clip(least), self.metric)
        logits = likelihood.logits(validated, calibrated_on)
        if self.metric == "log_loss":
            return -np.take_along_axis(log_softmax(logits, axis=1), rows.y, axis=1)[:, 0]
        return 1.0 * (logits.argmax(axis=1) != rows.y[:, 0])

    @property
    def constant_error(self) -> float:
        validated = self.plan.likelihood.constant_for(self.judged)
        return self._error(self._costs(validated, validated), self.judged)

    def __call__(self, change: Change) -> Outcome:
        if change not in self._cache:
            try:
                with serial_blas:
                    self._cache[change] = self._outcome(change)
            except IllConditioned:
                self._cache[change] = Outcome(np.inf, np.inf, np.inf, np.zeros(0))
        return self._cache[change]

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
            Skill.of(self.plan.likelihood, held_out, self._constant),
        )

    def _fixed_scores(self, problem: Problem, judged: Rows, X: Array) -> tuple[Array, Array]:
        """The scores of the members with no σ or λ: on the training rows, and held out on `X`."""
        train, plan = problem.rows, problem.plan

        def scores(subproblem: Problem, points: Array) -> Array:
            terms = solve(Recipe(tuple(self.others)), subproblem)[0].terms
            total = np.sum([term(points, plan.resources) for term in terms], axis=0)
            return total / self.model.ensemble.recipe.total_share

        fitted, predicted = np.vsplit(scores(problem, np.r_[problem.system.X, X]), [len(train)])
        for rest, held in own_folds(train, FOLDS, None, 0) if self.leaves_one_out else ():
            inside = judged.rows_of(train.observations(held).by_unit())
            fold = Problem(train.observations(rest), plan, problem.encoder, problem.target)
            predicted[inside] = scores(fold, X[inside])
        return fitted, predicted

    def _refit(self, train: Rows, judged: Rows, change: Change) -> tuple[Rows, Array, Array, float]:
        plan = self.plan
        train = train.sample_units(max(2, round(change.rows * train.n_units)), plan.seed)
        count, alpha = change.prototypes * plan.size.n_prototypes, change.alpha
        if self.is_partitioned:
            count *= self.part_share
        else:  # the loss is a sum over rows, so the penalty shrinks with the sample
            alpha *= self.part_share
        resources = plan.resources if len(self.folds) == 1 else replace(plan.resources, threads=1)
        size = replace(plan.size, n_prototypes=max(1, round(count)))
        problem = Problem(train, replace(plan, size=size, resources=resources), self.model.encoder)
        X = self.model.encoder.encode(judged.table)
        fitted, predicted, norm = np.zeros_like(problem.system.y), np.zeros((len(X), 1)), 0.0
        if self.others:
            if (key := (judged, change.rows)) not in self._other_scores:
                self._other_scores[key] = self._fixed_scores(problem, judged, X)
            fitted, predicted = self._other_scores[key]
        # Kernels use the solvers of tuning, which give leave-one-out scores in closed form.
        for learned, weight in self.kernels:
            if change.degree is not None:
                learned = replace(learned, kernel=Polynomial(change.degree))
            n_prototypes = learned.n_prototypes
            posed = beside_splines(problem, resources).with_prototypes(
                n_prototypes and round(n_prototypes * change.prototypes)
            )
            matrix = routes.operator_of(posed, learned.at(change.sigma * learned.sigma), resources)
            solver = routes.solver(posed, matrix, 0.1, False, self.leaves_one_out)
            solution = solver.solve(alpha * learned.alpha, self.leaves_one_out)
            scores = routes.scores(posed, matrix, solution, X)
            if solution.left_out is None:
                in_sample = routes.scores(posed, matrix, solution, problem.system.X)
            else:
                units = train.by_unit()
                inside, in_sample = judged.rows_of(units), scores[judged.rows_of(train)]
                scores[inside] = problem.replicates(units).left_out(posed.system.y, solution)
                scores[inside] += posed.base(X[inside]) if posed.base else 0
            fitted, predicted = fitted + weight * in_sample, predicted + weight * scores
            norm += weight * float(np.linalg.norm(solution.weights))
        target = problem.target
        return train, target.transformed(fitted), target.transformed(predicted), norm
