"""The columns that `rbfit predict` writes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.assess.explanation import explainer_of, reasons
from rbfit.errors import InputError
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.explaining.explainer import Explainer
from rbfit.tables.table import Table


@dataclass(frozen=True)
class Wanted:
    level: float | None = None
    std: bool = False
    quantiles: list[float] | None = None
    proba: bool = False
    n_reasons: int | None = None


class Results:
    def __init__(self, model: RBFRegressor | RBFClassifier, wanted: Wanted) -> None:
        self.model, self.wanted = model, wanted
        if isinstance(model, RBFClassifier) and (wanted.std or wanted.quantiles is not None):
            flag = "--std" if wanted.std else "--quantiles"
            raise InputError(
                f"{flag} is for regression. For classes, --proba gives probabilities, and "
                "--interval sets of labels."
            )
        if isinstance(model, RBFRegressor) and wanted.proba:
            raise InputError("--proba is for classes. For regression, use --quantiles.")
        if wanted.n_reasons is not None and wanted.n_reasons < 1:
            raise InputError(f"--explain takes a count from 1, not {wanted.n_reasons}.")

    @cached_property
    def _explainer(self) -> Explainer:
        return explainer_of(self.model)

    def __call__(self, table: Table) -> pl.DataFrame:
        model, count = self.model, self.wanted.n_reasons
        if isinstance(model, RBFClassifier):
            found = self._of_classes(model, table)
        else:
            found = self._of_numbers(model, table)
        if count:
            texts = np.array(reasons(self._explainer, table, count), object)
            for number, own in enumerate(texts.T, start=1):
                found |= _columns(f"reason_{number}", own)
        return pl.DataFrame(found)

    def _of_classes(self, model: RBFClassifier, table: Table) -> dict[str, Array]:
        found = _columns("prediction", model.predict(table))
        if self.wanted.proba:
            by_label = zip(model.classes_, model.predict_proba(table).T, strict=True)
            found |= {f"p_{label}": own for label, own in by_label}
        if self.wanted.level is not None:
            sets = model.predict_set(table, self.wanted.level)
            texts = ["|".join(map(str, model.classes_[row])) for row in sets]
            found |= _columns("set", np.array(texts))
        return found

    def _of_numbers(self, model: RBFRegressor, table: Table) -> dict[str, Array]:
        wanted = self.wanted
        if wanted.std:
            values, deviations = model.predict(table, return_std=True)
            found = _columns("prediction", values) | _columns("std", deviations)
        else:
            found = _columns("prediction", model.predict(table))
        if wanted.level is not None:
            ends = model.predict_interval(table, wanted.level)
            found |= _columns("low", ends[..., 0]) | _columns("high", ends[..., 1])
        if wanted.quantiles is not None:
            quantiles = model.predict_quantiles(table, wanted.quantiles)
            for place, level in enumerate(wanted.quantiles):
                found |= _columns(f"q_{level}", quantiles[..., place])
        return found


def _columns(name: str, values: Array) -> dict[str, Array]:
    values = (values.astype(str) if values.dtype == object else values).reshape(len(values), -1)
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{number}": target for number, target in enumerate(values.T, start=1)}
