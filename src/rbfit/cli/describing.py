"""`rbfit inspect`."""

from pathlib import Path
from typing import Any

from rbfit.assess.evaluation import Evaluation
from rbfit.cli.text import printable
from rbfit.estimators.loading import load
from rbfit.model.classes import Classes
from rbfit.model.targets import Identity
from rbfit.model.terms import Term
from rbfit.tables.codings import Category, Coding, Effects, Number

TERM = "{kernel}: sigma {sigma:.4g}, alpha {alpha:.4g}, {prototypes:,} prototypes in {precision}"


def inspect(path: Path) -> None:
    estimator = load(path)
    model, notes = estimator._model, estimator._notes
    task = "classification" if isinstance(model.link, Classes) else "regression"
    lines = [f"{task} of {notes['target']!r}" if "target" in notes else task]
    if isinstance(model.link, Classes):
        lines.append(f"classes: {model.link.labels.tolist()}")
    if "test" in notes:
        lines.append(f"held-out error, before the refit on all rows: {Evaluation(**notes['test'])}")
    lines += ["terms:", *(f"  {TERM.format(**term_summary(term))}" for term in model.terms)]
    if not isinstance(model.link, Classes) and type(model.link.transform) is not Identity:
        lines.append(f"fitted to the target's {type(model.link.transform).__name__.lower()}")
    lines.append("columns, by their share of importance:")
    importances = estimator.feature_importances_
    for column, coding in enumerate(model.encoder.codings):
        name = model.encoder.names[column] if model.encoder.names else column + 1
        lines.append(f"  {importances[column]:4.0%}  {name}: {_coding_summary(coding)}")
    print("\n".join(map(printable, lines)))


def term_summary(term: Term) -> dict[str, Any]:
    return {
        "kernel": term.basis.kernel.name,
        "sigma": term.sigma,
        "alpha": term.alpha,
        "prototypes": len(term.weights),
        "precision": term.precision,
    }


def _coding_summary(coding: Coding) -> str:
    if isinstance(coding, Number):
        return (
            f"number, with gaps marked and filled with {coding.fill:g}"
            if coding.marks_gaps
            else "number"
        )
    if isinstance(coding, Category | Effects):
        return f"category with {len(coding.levels)} levels"
    return f"left out, since {coding.reason}"
