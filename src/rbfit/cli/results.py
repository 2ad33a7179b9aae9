"""The columns that `rbfit predict` writes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from rbfit import options
from rbfit.arrays import Array
from rbfit.cli.flags import ClassFlags
from rbfit.errors import InputError
from rbfit.estimators.saved import Saved
from rbfit.model.classes import Classes
from rbfit.tables.table import Table


@dataclass(frozen=True)
class Wanted:
    level: float | None = None
    std: bool = False
    quantiles: list[float] | None = None
    proba: bool = False
    n_reasons: int | None = None


class Results:
    def __init__(self, saved: Saved, wanted: Wanted, rule: ClassFlags) -> None:
        self.model, self.wanted = saved.model, wanted
        labels: Any = saved.model.link.labels
        params = rule.applied(saved.parameters, labels)
        self.threshold = options.threshold(params.get("threshold"), params.get("pos_label"), labels)
        self.resources = options.resources(memory_budget=saved.parameters.get("memory_budget"))
        if saved.classifies and (wanted.std or wanted.quantiles is not None):
            flag = "--std" if wanted.std else "--quantiles"
            raise InputError(
                f"{flag} is for regression. For classes, --proba gives probabilities, and "
                "--interval sets of labels."
            )
        if not saved.classifies and wanted.proba:
            raise InputError("--proba is for classes. For regression, use --quantiles.")
        if wanted.n_reasons is not None and wanted.n_reasons < 1:
            raise InputError(f"--explain takes a count from 1, not {wanted.n_reasons}.")

    @cached_property
    def _reasons(self) -> Callable[[Table, int], list[list[str]]]:
        from rbfit.assess.explanation import explainer_of, reasons  # slow to import

        return partial(reasons, explainer_of(self.model, self.resources), threshold=self.threshold)

    def __call__(self, table: Table) -> pl.DataFrame:
        classes, count = self.model.classes, self.wanted.n_reasons
        columns = self._of_classes(classes, table) if classes else self._of_numbers(table)
        if count:
            texts = np.array(self._reasons(table, count), object)
            for number, reasons in enumerate(texts.T, start=1):
                columns |= _columns(f"reason_{number}", reasons)
        return pl.DataFrame(columns)

    def _of_classes(self, classes: Classes, table: Table) -> dict[str, Array]:
        scores = self.model.scores(table, self.resources)
        columns = _columns("prediction", classes.values(scores, self.threshold))
        if self.wanted.proba:
            by_label = zip(classes.labels, classes.probabilities(scores).T, strict=True)
            columns |= {f"p_{label}": proba for label, proba in by_label}
        if self.wanted.level is not None:
            level = options.level(self.wanted.level)
            sets = self.model.sets(table, level, self.resources, self.threshold)
            texts = ["|".join(map(str, classes.labels[row])) for row in sets]
            columns |= _columns("set", np.array(texts))
        return columns

    def _of_numbers(self, table: Table) -> dict[str, Array]:
        model, wanted, resources = self.model, self.wanted, self.resources
        if wanted.std:
            both = model.values_and_deviations(table, resources)
            columns = _columns("prediction", both[..., 0]) | _columns("std", both[..., 1])
        else:
            columns = _columns("prediction", model.link.values(model.scores(table, resources)))
        if wanted.level is not None:
            ends = model.intervals(table, options.level(wanted.level), resources)
            columns |= _columns("low", ends[..., 0]) | _columns("high", ends[..., 1])
        if wanted.quantiles is not None:
            quantiles = model.quantiles_at(table, options.quantiles(wanted.quantiles), resources)
            for place, level in enumerate(wanted.quantiles):
                columns |= _columns(f"q_{level}", quantiles[..., place])
        return columns


def _columns(name: str, values: Array) -> dict[str, Array]:
    values = (values.astype(str) if values.dtype == object else values).reshape(len(values), -1)
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{number}": target for number, target in enumerate(values.T, start=1)}
