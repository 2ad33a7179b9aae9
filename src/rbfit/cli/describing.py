"""`rbfit inspect`, and what other commands say of a model that they save."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.assess.metrics import positive_label, spoken
from rbfit.assess.scores import Evaluation
from rbfit.ensemble.skill import no_skill
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.loading import load
from rbfit.model.description import coding_summary, preprocessing, term_texts
from rbfit.model.fitted import Model
from rbfit.model.held_rows import held_levels, held_rows, held_words
from rbfit.options import is_rows, is_word
from rbfit.tables.text import counted, printable


def inspect(path: Path, as_json: bool) -> None:
    estimator = load(path)
    model, notes, threshold = estimator._model, estimator._notes, estimator._threshold
    labels = model.classes.labels.tolist() if model.classes else None
    importances, widths = model.importances(estimator._resources()), model.widths()
    facts = {
        "task": "classification" if labels else "regression",
        "target": notes.file.target,
        "classes": labels,
        "positive": labels[estimator._positive] if labels and len(labels) == 2 else None,
        "threshold": threshold and threshold.probability,
        "has_skill": notes.has_skill,
        "test": notes.held_out and Evaluation(**asdict(notes.held_out)).as_json(),
        "compression": notes.compression and asdict(notes.compression),
        **terms(model),
        **held_data(estimator),
        "columns": [
            {
                "name": model.encoder.name(j),
                "importance": float(importances[j]),
                "used_as": coding_summary(coding, estimator._positive),
                "widths": [float(width) if np.isfinite(width) else None for width in widths[:, j]],
            }
            for j, coding in enumerate(model.encoder.codings)
        ],
    }
    if as_json:
        print(json.dumps(facts, default=str))
    else:
        print("\n".join(map(printable, _lines(estimator, facts))))


def _lines(estimator: RBFEstimator, facts: dict[str, Any]) -> Iterator[str]:
    model, notes = estimator._model, estimator._notes
    if notes.has_skill is False:
        yield no_skill(bool(model.classes))
    yield facts["task"] + f" of {notes.file.target_text}" * (notes.file.target is not None)
    if model.classes:
        yield f"classes: {facts['classes']}"
    if positive_label(estimator) is not None:
        yield f"positive class: {facts['positive']!r}"
    if facts["threshold"] is not None:
        yield f"threshold: {facts['positive']!r} above a probability of {facts['threshold']:g}"
    if notes.held_out:
        when = ", before the refit on all rows" * notes.is_refitted
        yield f"held-out error{when}: {Evaluation(**asdict(notes.held_out))}"
    yield from ["terms:", *(f"  {text}" for text in term_texts(model))]
    if notes.compression:
        yield compression_summary(estimator)
    yield from [held_data_text(estimator), preprocessing(model)]
    yield "columns, by their share of importance:"
    for place, column in enumerate(facts["columns"], start=1):
        name, widths = column["name"] if model.encoder.names else place, column["widths"]
        by_kernel = ", ".join(f"{width:.3g}" if width else "none" for width in widths)
        ending = f"; width{'s' * (len(widths) > 1)} {by_kernel}" * any(widths)
        yield f"  {column['importance']:4.0%}  {name}: {column['used_as']}{ending}"


def terms(model: Model) -> dict[str, Any]:
    """A summary of each of the model's terms, for JSON output."""
    others = [term.summary() | {"share": share} for term, share in model.ensemble.others]
    return {"terms": [term.summary() for term in model.kernels], "column_terms": others}


def held_data(estimator: RBFEstimator, is_exported: bool = False) -> dict[str, Any]:
    """What the saved file reveals of the data. A target's classes count as its levels."""
    model, notes, cost = estimator._model, estimator._notes, estimator._notes.compression
    # A compressed model with real rows and no fewer prototypes is its teacher, unchanged.
    is_student = cost and (
        model.novelty.is_synthetic or cost.prototypes_before > model.n_prototypes
    )
    rows, levels = held_rows(model, bool(is_student), is_exported), held_levels(model)
    if model.classes and model.classes.labels.dtype.kind not in "biuf":
        levels[notes.file.target or "the target"] = len(model.classes.labels)
    return {"rows_in_model": rows, "levels_in_model": levels, "words_in_model": held_words(model)}


def held_data_text(model: RBFEstimator, is_exported: bool = False) -> str:
    n_rows, levels, words = held_data(model, is_exported).values()
    may_be_others = is_word(model.selection, "kmeans") or is_rows(model.prototypes)
    rows = f"{'up to ' * may_be_others}{counted(n_rows, 'training row')}"
    text = "The file holds no training row."
    if n_rows:
        text = f"The file holds {rows}, so share it as you would the data."
    if parts := [f"{counted(count, 'level')} of {name!r}" for name, count in levels.items()]:
        text += f" It holds {', '.join(parts)}, as readable text."
    if words:
        text += f" It holds hashes of the words in {', '.join(map(repr, words))}."
    return text


def compression_summary(model: RBFEstimator) -> str:
    cost = model.compression_
    where = "test rows" if cost["measured_on"] == "test" else "cross-fitted rows"
    return (
        "compressed from {prototypes_before:,} to {now:,} prototypes: {name} went from "
        "{error_before:.5g} to {error_after:.5g} on {rows:,} {where}"
    ).format(**cost, name=spoken(cost["metric"]), now=model.n_prototypes_, where=where)
