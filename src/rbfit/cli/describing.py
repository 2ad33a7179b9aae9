"""`rbfit inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.arrays import Array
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
    print(json.dumps(_facts(estimator), default=str) if as_json else _text(estimator))


def _facts(estimator: RBFEstimator) -> dict[str, Any]:
    model, notes, threshold = estimator._model, estimator._notes, estimator._threshold
    labels = model.classes.labels.tolist() if model.classes else None
    importances, widths = model.importances(estimator._resources()), model.widths()
    return {
        "task": "classification" if labels else "regression",
        "target": notes.file.target,
        "classes": labels,
        "positive": labels[estimator._positive] if labels and len(labels) == 2 else None,
        "threshold": threshold and threshold.probability,
        "has_skill": notes.has_skill,
        "test": notes.held_out and Evaluation(**asdict(notes.held_out)).as_json(),
        "compression": notes.compression and asdict(notes.compression),
        **terms(model),
        "rows_in_model": rows_in_file(estimator),
        **text_in_file(estimator),
        "columns": [
            {
                "name": model.encoder.name(j),
                "importance": float(importances[j]),
                "used_as": coding_summary(coding, estimator._positive),
                "widths": [
                    width if np.isfinite(width) else None for width in widths[:, j].tolist()
                ],
            }
            for j, coding in enumerate(model.encoder.codings)
        ],
    }


def terms(model: Model) -> dict[str, Any]:
    """A summary of each of the model's terms, for JSON output."""
    return {
        "terms": [term.summary() for term in model.kernels],
        "column_terms": [
            term.summary() | {"share": share} for term, share in model.ensemble.others
        ],
    }


def _text(estimator: RBFEstimator) -> str:
    model, notes = estimator._model, estimator._notes
    task = "classification" if model.classes else "regression"
    lines = [f"{task} of {notes.file.target_text}" if notes.file.target is not None else task]
    if notes.has_skill is False:
        lines.insert(0, no_skill(bool(model.classes)))
    if model.classes:
        lines.append(f"classes: {model.classes.labels.tolist()}")
        positive = model.classes.labels.tolist()[estimator._positive]
        if positive_label(estimator) is not None:
            lines.append(f"positive class: {positive!r}")
        if (threshold := estimator._threshold) is not None:
            lines.append(
                f"threshold: {positive!r} above a probability of {threshold.probability:g}"
            )
    if notes.held_out:
        when = ", before the refit on all rows" * notes.is_refitted
        lines.append(f"held-out error{when}: {Evaluation(**asdict(notes.held_out))}")
    lines += ["terms:", *(f"  {text}" for text in term_texts(model))]
    if notes.compression:
        lines.append(compression_summary(estimator))
    lines += [held_rows_text(estimator), preprocessing(model)]
    lines.append("columns, by their share of importance:")
    importances, widths = model.importances(estimator._resources()), model.widths()
    for column, coding in enumerate(model.encoder.codings):
        name = model.encoder.names[column] if model.encoder.names else column + 1
        summary = coding_summary(coding, estimator._positive) + _widths_text(widths[:, column])
        lines.append(f"  {importances[column]:4.0%}  {name}: {summary}")
    return "\n".join(map(printable, lines))


def rows_in_file(model: RBFEstimator, is_exported: bool = False) -> int:
    cost, is_synthetic = model._notes.compression, model._model.novelty.is_synthetic
    # A compressed model with real rows and no fewer prototypes is its teacher, unchanged.
    is_student = cost and (is_synthetic or cost.prototypes_before > model.n_prototypes_)
    return held_rows(model._model, bool(is_student), is_exported)


def text_in_file(model: RBFEstimator) -> dict[str, Any]:
    """For JSON: the columns whose levels or words are stored. A target's classes are its levels."""
    levels, classes = held_levels(model._model), model._model.classes
    if classes and classes.labels.dtype.kind not in "biuf":
        levels[model._notes.file.target or "the target"] = len(classes.labels)
    return {"levels_in_model": levels, "words_in_model": held_words(model._model)}


def held_rows_text(model: RBFEstimator, is_exported: bool = False) -> str:
    """Sentences on what the saved file reveals of the data: its rows, levels and words."""
    levels, words = text_in_file(model).values()
    parts = [f"{counted(count, 'level')} of {name!r}" for name, count in levels.items()]
    sentences = [_rows_sentence(model, is_exported)]
    if parts:
        sentences.append(f"It holds {', '.join(parts)}, as readable text.")
    if words:
        sentences.append(f"It holds hashes of the words in {', '.join(map(repr, words))}.")
    return " ".join(sentences)


def _rows_sentence(model: RBFEstimator, is_exported: bool) -> str:
    if not (count := rows_in_file(model, is_exported)):
        return "The file holds no training row."
    may_be_others = is_word(model.selection, "kmeans") or is_rows(model.prototypes)
    return (
        f"The file holds {'up to ' * may_be_others}{counted(count, 'training row')}, so share it "
        "as you would the data."
    )


def _widths_text(widths: Array) -> str:
    """A column's width in each kernel, in the order of the terms."""
    if np.isnan(widths).all():
        return ""
    numbers = ("none" if np.isnan(width) else f"{width:.3g}" for width in widths)
    return f"; width{'s' * (len(widths) > 1)} {', '.join(numbers)}"


def compression_summary(model: RBFEstimator) -> str:
    cost = model.compression_
    where = "test rows" if cost["measured_on"] == "test" else "cross-fitted rows"
    return (
        "compressed from {prototypes_before:,} to {now:,} prototypes: {name} went from "
        "{error_before:.5g} to {error_after:.5g} on {rows:,} {where}"
    ).format(**cost, name=spoken(cost["metric"]), now=model.n_prototypes_, where=where)
