"""Tables of the test rows that deserve a look."""

import numpy as np

from rbfit.arrays import Array
from rbfit.assess.explanation import explainer_of, reasons
from rbfit.report.drawing import Listing, short
from rbfit.report.findings import Findings
from rbfit.tables.text import printable, readable

N_ROWS, N_COLUMNS, N_REASONS = 8, 5, 3  # few enough to check by eye
MAX_EXPLAINED_CELLS = 5e6  # prototypes times columns, beyond which reasons take minutes


def worst(findings: Findings) -> Listing:
    if findings.classifies:
        is_known = findings.y[:, 0] >= 0
        proba = np.take_along_axis(findings.test_outputs, findings.y, axis=1)[:, 0] * is_known
        rows, measure = _highest(-proba), ("probability of the true class", proba.round(3))
    else:
        errors = findings.test_outputs[:, 0] - findings.y[:, 0]
        rows, measure = _highest(np.abs(errors)), ("error", errors)
    reading = "Check these for mistakes in the data, or for a cause that no column holds."
    model = findings.model
    work = model.n_prototypes * len(model.encoder.sources) * (not model.is_local)
    if model.encoder.n_sparse_columns or work > MAX_EXPLAINED_CELLS:
        return Listing("The worst rows", reading, *_cells(findings, rows, measure, N_COLUMNS))
    explainer, table = explainer_of(model, findings.resources), findings.table.take(rows)
    texts = reasons(explainer, table, N_REASONS, findings.estimator._threshold, findings.withheld)
    header, cells = _cells(findings, rows, measure, n_columns=0)
    for row, lines in zip(cells, texts, strict=True):
        row.append("\n".join(map(printable, filter(None, lines))))
    what = f"the prediction, from its mean of {_text(explainer.base[0])}"
    if findings.classifies:
        what = "the log odds of the predicted class: +0.7 doubles its odds"
    reading += f" A reason says how far that column's value moved {what}."
    return Listing("The worst rows", reading, [*header, "reasons for the prediction"], cells)


def most_novel(findings: Findings) -> Listing:
    novelty = findings.estimator.novelty(findings.table)
    return Listing(
        "The most novel rows",
        "Novelty is the share of training rows that lie nearer to a prototype than this row does. "
        "Near 1, trust neither a prediction nor its interval.",
        *_cells(findings, _highest(novelty), ("novelty", novelty.round(3)), N_COLUMNS),
    )


def _highest(values: Array) -> Array:
    return np.argsort(-values, kind="stable")[:N_ROWS]


def _cells(
    findings: Findings, rows: Array, measure: tuple[str, Array], n_columns: int
) -> tuple[list[str], list[list[str]]]:
    """A header, and each row's number, truth, prediction, `measure` and leading columns."""
    table, (name, measured) = findings.table, measure
    columns = [] if findings.model.encoder.n_sparse_columns else findings.shown_columns[:n_columns]

    def cell(row: int, column: int) -> str:
        value = table.values[row, column]
        is_number = not (np.isnan(value) or column in table.levels or column in table.dates)
        return _text(value if is_number else table.cell_text(row, column))

    header = [findings.row_unit, "true", "predicted", name, *map(findings.name, columns)]
    return header, [
        [
            str(findings.row_numbers[row]),
            *(_text(np.ravel(v[row])[0]) for v in (findings.truth, findings.predicted, measured)),
            *(cell(row, column) for column in columns),
        ]
        for row in rows
    ]


def _text(value: object) -> str:
    return (
        readable(float(value), 5) if isinstance(value, float | np.floating) else short(str(value))
    )
