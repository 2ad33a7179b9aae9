"""`rbfit inspect`."""

from pathlib import Path
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.assess.evaluation import Evaluation
from rbfit.assess.metrics import spoken
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.loading import load
from rbfit.model.classes import Classes
from rbfit.model.description import coding_summary, preprocessing, term_texts
from rbfit.model.held_rows import held_rows
from rbfit.planning.options import is_rows, is_word
from rbfit.tables.text import counted, printable
from rbfit.training.skill import no_skill


def inspect(path: Path) -> None:
    estimator = load(path)
    model, notes = estimator._model, estimator._notes
    task = "classification" if isinstance(model.link, Classes) else "regression"
    lines = [f"{task} of {target_text(notes)}" if "target" in notes else task]
    if notes.get("has_skill") is False:
        lines.insert(0, no_skill(isinstance(model.link, Classes)))
    if isinstance(model.link, Classes):
        lines.append(f"classes: {model.link.labels.tolist()}")
        if (threshold := estimator._threshold) is not None:
            lines.append(
                f"threshold: {model.link.labels.tolist()[1]!r} above a probability of {threshold:g}"
            )
    if "test" in notes:
        when = ", before the refit on all rows" * notes["refitted"]
        lines.append(f"held-out error{when}: {Evaluation(**notes['test'])}")
    lines += ["terms:", *(f"  {text}" for text in term_texts(model))]
    if "compression" in notes:
        lines.append(compression_summary(estimator))
    lines += [held_rows_text(estimator), preprocessing(model)]
    lines.append("columns, by their share of importance:")
    importances, widths = model.importances(estimator._resources()), model.widths()
    for column, coding in enumerate(model.encoder.codings):
        name = model.encoder.names[column] if model.encoder.names else column + 1
        summary = coding_summary(coding) + _widths_text(widths[:, column])
        lines.append(f"  {importances[column]:4.0%}  {name}: {summary}")
    print("\n".join(map(printable, lines)))


def target_text(notes: dict[str, Any]) -> str:
    """Its name, and the unit in which it is predicted."""
    kind, _, unit = notes.get("readings", {}).get(notes["target"], ("", "", ""))[:3]
    unit = "days since 1970-01-01" if kind == "date" else unit
    return repr(notes["target"]) + f" (in {unit})" * bool(unit)


def rows_in_file(model: RBFEstimator, is_exported: bool = False) -> int:
    before = model._notes.get("compression", {}).get("prototypes_before")
    # Before format 3, compressing left a model as it was if that was small enough.
    is_student = before and (model._model.novelty.is_synthetic or before > model.n_prototypes_)
    return held_rows(model._model, bool(is_student), is_exported)


def held_rows_text(model: RBFEstimator, is_exported: bool = False) -> str:
    if not (count := rows_in_file(model, is_exported)):
        return "The file holds no training row."
    may_be_others = is_word(model.selection, "kmeans") or is_rows(model.prototypes)
    return (
        f"The file holds {'up to ' * may_be_others}{counted(count, 'training row')}, so share it "
        "as you would the data."
    )


def _widths_text(widths: Array) -> str:
    """One for each kernel, in the order of the terms."""
    if np.isnan(widths).all():
        return ""
    numbers = ("none" if np.isnan(width) else f"{width:.3g}" for width in widths)
    return f"; width{'s' * (len(widths) > 1)} {', '.join(numbers)}"


def compression_summary(model: RBFEstimator) -> str:
    cost = model.compression_
    where = "test rows" if cost["measured_on"] == "test" else "held-out rows of a rehearsal"
    return (
        "compressed from {prototypes_before:,} to {now:,} prototypes: {name} went from "
        "{error_before:.5g} to {error_after:.5g} on {rows:,} {where}"
    ).format(**cost, name=spoken(cost["metric"]), now=model.n_prototypes_, where=where)
