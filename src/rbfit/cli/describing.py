"""`rbfit inspect`."""

from pathlib import Path

import numpy as np

from rbfit.arrays import Array
from rbfit.assess.evaluation import Evaluation
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.loading import load
from rbfit.model.classes import Classes
from rbfit.model.description import coding_summary, preprocessing, term_texts
from rbfit.tables.text import printable
from rbfit.training.skill import no_skill


def inspect(path: Path) -> None:
    estimator = load(path)
    model, notes = estimator._model, estimator._notes
    task = "classification" if isinstance(model.link, Classes) else "regression"
    lines = [f"{task} of {notes['target']!r}" if "target" in notes else task]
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
    lines.append(preprocessing(model))
    lines.append("columns, by their share of importance:")
    importances, widths = model.importances(estimator._resources()), model.widths()
    for column, coding in enumerate(model.encoder.codings):
        name = model.encoder.names[column] if model.encoder.names else column + 1
        summary = coding_summary(coding) + _widths_text(widths[:, column])
        lines.append(f"  {importances[column]:4.0%}  {name}: {summary}")
    print("\n".join(map(printable, lines)))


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
        "compressed from {prototypes_before:,} to {now:,} prototypes: {metric} went from "
        "{error_before:.5g} to {error_after:.5g} on {rows:,} {where}"
    ).format(**cost, now=model.n_prototypes_, where=where)
