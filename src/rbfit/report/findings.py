"""The numbers behind a report."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rbfit import options
from rbfit.arrays import Array
from rbfit.assess import baselines, metrics
from rbfit.assess.diagnosis import Diagnosis, diagnose_rows
from rbfit.assess.evaluation import seen_warning
from rbfit.assess.scores import Evaluation, score
from rbfit.ensemble.skill import no_skill
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.intake.leaks import leak_warnings
from rbfit.intake.rows import TrainingData
from rbfit.kernels import Linear
from rbfit.model.fitted import Model
from rbfit.prototypes import random_rows
from rbfit.report.identifiers import identifying_columns
from rbfit.report.segments import Search
from rbfit.tables import vectors
from rbfit.tables.frames import Column
from rbfit.tables.table import Table

LEVEL = 0.9
OURS = "This model"
AS_WELL = 1.02  # a linear model within this factor of the test error does as well
MAX_SHOWN_ROWS = 5000
NO_TRAINING_ROWS = (
    "A saved model keeps no targets of its training rows. For a verdict and baselines, give "
    "write_report X_train and y_train, or rbfit report the flag --train."
)


@dataclass(eq=False)
class Findings:
    estimator: RBFEstimator
    target: str
    errors: dict[str, dict[str, Evaluation]]  # by metric: the model's, then the baselines'
    diagnosis: Diagnosis | str  # or why there is none
    warnings: list[str]
    linear_suffices: bool
    training: TrainingData | None
    # The test rows that the plots show.
    table: Table
    y: Array  # (n, t) targets, or (n, 1) positions among the labels: −1 for an unknown one
    truth: Array  # the targets or labels as the user gave them
    predicted: Array  # shaped as `truth`
    weights: Array
    row_numbers: Array
    row_unit: str = "row"
    remarks: list[str] = field(default_factory=list)
    costs: tuple[float, float] | None = None  # of a false alarm, and of a miss
    segments: Search | None = None

    @classmethod
    def gather(
        cls,
        model: RBFEstimator,
        X: Any,
        y: Any,
        groups: Any,
        weights: Any,
        X_train: Any = None,
        y_train: Any = None,
        costs: Any = None,
        by: Column | None = None,
    ) -> "Findings":
        costs = options.costs(costs, len(getattr(model, "classes_", ())))
        table, classes = model._encoder.aligned(model._table(X)), model._model.classes
        training = _training(model, X_train, y_train)
        name = model._notes.file.target or getattr(y, "name", None) or "target"
        y = y if classes else vectors.numeric_targets(y, len(table))
        predicted, classifies = model.predict(table), bool(classes)
        rivals: dict[str, Any] = {OURS: model}
        is_binary = classes is not None and len(classes.labels) == 2
        warnings = []
        if share := model._seen_share(table, y):
            warnings.append(seen_warning(share))
            warn(warnings[0])
        diagnosis: Diagnosis | str = NO_TRAINING_ROWS
        if training is not None:
            y_fit = classes.labels[training.y[:, 0]] if classes else training.y
            train = training.table, y_fit, training.weights
            rivals |= baselines.rivals(model, *train)
            if naive := baselines.naive(model._model, *train, table):
                rivals[baselines.NAIVE] = naive
            warnings += leak_warnings(
                model._encoder.aligned(training.table), training.y, model._encoder, classifies
            )
            try:
                merged = training.rows_for(model._encoder)
                diagnosis = diagnose_rows(model, merged, by_its_loss=is_binary or not classifies)
            except InputError as reason:
                diagnosis = str(reason)
        weights = vectors.row_weights(weights, len(table))
        counted = np.flatnonzero(weights)
        extra_metrics = metrics.beside_the_usual(model, np.asarray(y)[counted])
        errors = {
            metric: {
                name: score(
                    y, metrics.outputs(rival, table, metric), metric, LEVEL, groups, weights
                )
                for name, rival in rivals.items()
            }
            for metric in [*extra_metrics, "zero_one" if classifies else "rmse"]
        }
        judged = errors["log_loss"] if is_binary else next(iter(errors.values()))
        suffices = (
            baselines.LINEAR in rivals
            and not isinstance(model._model.kernels[0].basis.kernel, Linear)
            and judged[baselines.LINEAR].error <= AS_WELL * judged[OURS].error
            and judged[baselines.LINEAR].error < judged[baselines.CONSTANT].error
        )
        shown = random_rows(counted, MAX_SHOWN_ROWS, seed=0)
        truth = np.asarray(y).reshape(predicted.shape)[shown]
        if classes:
            places = {label: place for place, label in enumerate(classes.labels.tolist())}
            coded = np.array([[places.get(label, -1)] for label in truth.tolist()])
        else:
            coded = model._coded(truth, len(shown))
        test = table.take(shown), coded, truth, predicted[shown], weights[shown], shown + 1
        findings = cls(model, str(name), errors, diagnosis, warnings, suffices, training, *test)
        findings.costs = costs
        searched = sorted(findings.shown_columns, key=lambda j: -findings.importances[j])
        findings.segments = Search.of(model, table, y, groups, weights, searched, by)
        return findings

    def number_as_in_file(self, places: Array) -> None:
        """Make the page cite each test row by its number in the file, which `places` gives."""
        self.row_numbers, self.row_unit = places[self.row_numbers - 1], "row in the file"

    @property
    def model(self) -> Model:
        return self.estimator._model

    @property
    def classifies(self) -> bool:
        return bool(self.model.classes)

    @property
    def event(self) -> int | None:
        """The index of the class of interest among two: the positive one if it is named, else the
        rarer. None unless there are two classes and both have test rows."""
        if "roc_auc" not in self.errors or len(np.unique(self.y[self.y >= 0])) < 2:
            return None
        if metrics.positive_label(self.estimator) is not None:
            return self.estimator._positive
        return int(np.average(self.y[:, 0] == 1, weights=self.weights) <= 0.5)

    @property
    def no_skill(self) -> str | None:
        """The sentence that opens the page of a model with no validated skill."""
        sentence, lacks = no_skill(self.classifies), self.estimator._notes.has_skill is False
        if isinstance(self.diagnosis, Diagnosis):
            lacks = self.diagnosis.evidence.startswith(sentence)
        return sentence if lacks else None

    @property
    def labels(self) -> list[str]:
        assert self.model.classes
        return list(map(str, self.model.classes.labels))

    @property
    def first_target(self) -> str:
        """The name of the target that the plots show, which is the first of several."""
        return self.target if self.y.shape[1] == 1 else f"{self.target} 1 of {self.y.shape[1]}"

    def name(self, column: int) -> str:
        return self.table.name(column)

    def outputs(self, table: Table) -> Array:
        """(n, classes) probabilities, or (n, 1) predictions of the first target."""
        expected = self.model.expectations(table, self.estimator._resources())
        return expected if self.classifies else expected[:, :1]

    @cached_property
    def withheld(self) -> frozenset[int]:
        """The columns whose values no part of the page may show."""
        return identifying_columns(self.model, self.table)

    @property
    def shown_columns(self) -> list[int]:
        return [column for column in self.model.encoder.used if column not in self.withheld]

    @cached_property
    def test_outputs(self) -> Array:
        return self.outputs(self.table)

    @cached_property
    def importances(self) -> Array:
        return self.model.importances(self.estimator._resources())


def _training(model: RBFEstimator, X: Any, y: Any) -> TrainingData | None:
    if (X is None) != (y is None):
        raise InputError("X_train and y_train go together.")
    data = model._training if X is None else model._labelled(X, y)
    return data and replace(data, table=model._encoder.aligned(data.table))
