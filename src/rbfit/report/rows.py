"""Tables of the test rows that deserve a look."""

import numpy as np

from rbfit.arrays import Array
from rbfit.assess.explanation import explainer_of, reasons
from rbfit.report.drawing import date_text, short
from rbfit.report.findings import Findings
from rbfit.report.listing import Listing
from rbfit.tables.text import printable

N_ROWS = 8
N_COLUMNS = 5
N_REASONS = 3
MAX_EXPLAINED_CELLS = 5e6  # prototypes times columns, beyond which reasons take minutes


def worst(findings: Findings) -> Listing:
    reading = "Check these for mistakes in the data, or for a cause that no column holds."
    if not findings.classifies:
        errors = findings.test_outputs[:, 0] - findings.y[:, 0]
        badness, name, values = np.abs(errors), "error", errors
    else:
        is_known = findings.y[:, 0] >= 0
        proba = np.take_along_axis(findings.test_outputs, findings.y, axis=1)[:, 0] * is_known
        badness, name, values = -proba, "probability of the true class", proba.round(3)
    model = findings.model
    work = model.n_prototypes * len(model.encoder.sources) * (not model.is_local)
    if model.encoder.n_sparse_columns or work > MAX_EXPLAINED_CELLS:
        return _listing(findings, "The worst rows", reading, badness, name, values)
    listing = _listing(findings, "The worst rows", reading, badness, name, values, n_columns=0)
    explainer = explainer_of(findings.estimator._model, findings.estimator._resources())
    rows = findings.table.take(_worst_rows(badness))
    texts = reasons(explainer, rows, N_REASONS, findings.estimator._threshold, findings.withheld)
    what = f"the prediction, from its mean of {_text(explainer.base[0])}"
    if findings.classifies:
        what = "the log odds of the predicted class: +0.7 doubles its odds"
    return Listing(
        listing.title,
        f"{reading} A reason says how far that column's value moved {what}.",
        [*listing.header, "reasons for the prediction"],
        [
            [*row, "\n".join(map(printable, filter(None, lines)))]
            for row, lines in zip(listing.rows, texts, strict=True)
        ],
    )


def _worst_rows(badness: Array) -> Array:
    return np.argsort(-badness, kind="stable")[:N_ROWS]


def most_novel(findings: Findings) -> Listing:
    novelty = findings.estimator.novelty(findings.table)
    reading = (
        "Novelty is the share of training rows that lie nearer to a prototype than this row does. "
        "Near 1, trust neither a prediction nor its interval."
    )
    return _listing(findings, "The most novel rows", reading, novelty, "novelty", novelty.round(3))


def _listing(
    findings: Findings,
    title: str,
    reading: str,
    badness: Array,
    name: str,
    values: Array,
    n_columns: int = N_COLUMNS,
) -> Listing:
    used = [] if findings.model.encoder.n_sparse_columns else findings.shown_columns
    columns = sorted(used, key=lambda j: -findings.importances[j])[:n_columns]

    def cell(row: int, column: int) -> str:
        value, levels = findings.table.values[row, column], findings.table.levels.get(column)
        if column in findings.table.dates and not np.isnan(value):
            return date_text(value)
        return "" if np.isnan(value) else _text(levels[int(value)] if levels else value)

    rows = [
        [
            str(findings.row_numbers[row]),
            *(_text(np.ravel(v[row])[0]) for v in (findings.truth, findings.predicted, values)),
            *(cell(row, column) for column in columns),
        ]
        for row in _worst_rows(badness)
    ]
    names = [short(findings.name(j)) for j in columns]
    return Listing(title, reading, [findings.row_unit, "true", "predicted", name, *names], rows)


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.5g}"
    return short(str(value))
