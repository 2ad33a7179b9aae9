"""`rbfit fit` and `rbfit demo`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.assess.evaluation import Evaluation, evaluate, score
from rbfit.cli.datasets import Dataset, require_writable
from rbfit.cli.describing import term_summary
from rbfit.cli.text import printable
from rbfit.errors import InputError
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.tuning import options
from rbfit.tuning.splits import own_folds

HELD_OUT_PART = 5  # one row in five
FEWEST_ROWS = 2 * HELD_OUT_PART


def fit(data: Dataset, parameters: dict[str, Any], output: Path | None, as_json: bool) -> None:
    model = RBFRegressor() if data.task == "regression" else RBFClassifier()
    if foreign := set(parameters) - set(model.get_params()):
        raise InputError(f"--{min(foreign).replace('_', '-')} does not apply to {data.task}.")
    model.set_params(**parameters)
    if output is not None:
        require_writable(output)

    train, test = _hold_out(data, options.seed(model.random_state))
    model.fit(train.table, train.y, train.weights)
    copies = test.table.distinct()[1]
    result = evaluate(model, test.table, test.y, groups=copies, sample_weight=test.weights)
    baseline = score(
        test.y, _constant(train, len(test.y)), result.metric, result.level, copies, test.weights
    )
    if output is not None:
        if model.verbose:
            print("Fitting again, with the held-out rows too", file=sys.stderr)
        model.fit(data.table, data.y, data.weights)
        model._notes |= {"target": data.target, "weight": data.weight, "test": asdict(result)}
        model.save(output)

    summary = {
        "task": data.task,
        "target": data.target,
        "rows": len(data.y),
        "columns": len(model._encoder.used),
        "test": asdict(result),
        "baseline": asdict(baseline),
        "terms": [term_summary(term) for term in model._model.terms],
        "model": output and str(output),
    }
    print(json.dumps(summary) if as_json else _as_text(summary, result, baseline))


def _hold_out(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    rows = Rows.merge(data.table, data.y, data.weights)
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"Measuring a model takes at least {FEWEST_ROWS} distinct rows, not {len(rows)}."
        )
    strata = np.unique(rows.y, return_inverse=True)[1] if data.task == "classification" else None
    train, test = own_folds(rows, HELD_OUT_PART, None, strata, seed)[0]
    return data.take(rows.position[train]), data.take(rows.position[test])


def _constant(train: Dataset, n_rows: int) -> Any:
    if train.task == "regression":
        return np.full(n_rows, np.average(train.y, weights=train.weights))
    labels, codes = np.unique(train.y, return_inverse=True)
    return labels[np.full(n_rows, np.bincount(codes, train.weights).argmax())]


def _as_text(summary: dict[str, Any], result: Evaluation, baseline: Evaluation) -> str:
    lines = [
        "{task} of {target!r} from {columns} columns and {rows:,} rows".format(**summary),
        f"held-out error     {result}",
        f"constant baseline  {baseline}",
    ]
    if summary["model"]:
        lines.append(f"Saved {summary['model']}, refitted on all rows after this was measured.")
    else:
        lines.append("Nothing was saved. To keep a model, fit with -o MODEL.")
    return "\n".join(map(printable, lines))


def demo() -> None:
    from sklearn.datasets import load_breast_cancer

    source = load_breast_cancer()
    print("Wisconsin breast cancer biopsies (Wolberg, Street and Mangasarian), from scikit-learn")
    table = Table(source.data, tuple(map(str, source.feature_names)))
    y = source.target_names[source.target]
    data = Dataset(table, y, np.ones(len(y)), "classification", "diagnosis", None)
    fit(data, {"verbose": True}, None, as_json=False)
    print("Try your own table: rbfit fit data.csv --target COLUMN -o model.rbfit")
