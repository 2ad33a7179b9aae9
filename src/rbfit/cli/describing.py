"""`rbfit inspect`."""

from math import isnan
from pathlib import Path
from typing import Any

from rbfit.assess.evaluation import Evaluation
from rbfit.cli.text import printable
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.loading import load
from rbfit.kernels import Monomials, Polynomial
from rbfit.model.classes import Classes
from rbfit.model.targets import Identity
from rbfit.model.terms import Term
from rbfit.tables.codings import Category, Coding, Effects, Number


def inspect(path: Path) -> None:
    estimator = load(path)
    model, notes = estimator._model, estimator._notes
    task = "classification" if isinstance(model.link, Classes) else "regression"
    lines = [f"{task} of {notes['target']!r}" if "target" in notes else task]
    if isinstance(model.link, Classes):
        lines.append(f"classes: {model.link.labels.tolist()}")
    if "test" in notes:
        lines.append(f"held-out error, before the refit on all rows: {Evaluation(**notes['test'])}")
    lines += ["terms:", *(f"  {_term_text(term)}" for term in model.terms)]
    if "compression" in notes:
        lines.append(compression_summary(estimator))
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
        "sigma": None if isnan(term.sigma) else term.sigma,
        "alpha": None if isnan(term.alpha) else term.alpha,
        "prototypes": term.n_prototypes,
        "precision": term.precision,
    }


def _term_text(term: Term) -> str:
    kernel, summary = term.basis.kernel, term_summary(term)
    facts = [f"{name} {summary[name]:.4g}" for name in ("sigma", "alpha") if summary[name]]
    if isinstance(kernel, Polynomial):
        facts.insert(0, f"degree {kernel.degree}")
    things = "features" if isinstance(kernel, Monomials) else "prototypes"
    facts.append(f"{len(term.weights):,} {things} in {term.precision}")
    return f"{kernel.name}: {', '.join(facts)}"


def compression_summary(model: RBFEstimator) -> str:
    cost = model.compression_
    where = "test rows" if cost["measured_on"] == "test" else "held-out rows of a rehearsal"
    return (
        "compressed from {prototypes_before:,} to {now:,} prototypes: {metric} went from "
        "{error_before:.5g} to {error_after:.5g} on {rows:,} {where}"
    ).format(**cost, now=model.n_prototypes_, where=where)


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
