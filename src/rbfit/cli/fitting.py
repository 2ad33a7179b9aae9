"""`rbfit fit` and `rbfit demo`."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.assess import baselines
from rbfit.assess.evaluation import Evaluation, evaluate, score
from rbfit.assess.leaks import leak_warnings
from rbfit.cli.datasets import Dataset, Roles, data_for_model, require_writable
from rbfit.cli.holding_out import forward_splits, hold_out
from rbfit.errors import InputError, warn
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.model.description import term_summary
from rbfit.tables.table import Table
from rbfit.tables.text import printable
from rbfit.tuning import options

Estimator = RBFRegressor | RBFClassifier


@dataclass(frozen=True)
class Files:
    model: Path | None = None
    report: Path | None = None
    test: Path | None = None


def fit(data: Dataset, parameters: dict[str, Any], files: Files, as_json: bool) -> None:
    model = RBFRegressor() if data.task == "regression" else RBFClassifier()
    if foreign := set(parameters) - set(model.get_params()):
        raise InputError(f"--{min(foreign).replace('_', '-')} does not apply to {data.task}.")
    model.set_params(**parameters)
    for output in filter(None, (files.model, files.report)):
        require_writable(output)

    if files.test is None:
        train, test = hold_out(data, options.seed(model.random_state))
        _train(model, train, "cv" in parameters)
    else:
        train = data
        _train(model, train, "cv" in parameters)
        test = data_for_model(model, files.test, None)
    for leak in leak_warnings(train.table, train.y, model._encoder.used, data.task):
        warn(leak)
    units = test.table.distinct()[1] if test.groups is None else test.groups
    result = evaluate(model, test.table, test.y, groups=units, sample_weight=test.weights)
    constant = baselines.constant(train.y, train.weights, data.task, len(test.y))
    baseline = score(test.y, constant, result.metric, result.level, units, test.weights)
    refits = files.model is not None and files.test is None
    if files.report is not None:
        _report(model, test, units, refits, files.report)
    if refits:
        _say(model, "Fitting again, with the held-out rows too")
        _train(model, data, "cv" in parameters)
    if files.model is not None:
        model._notes |= {"test": asdict(result), "refitted": refits}
        model.save(files.model)

    summary = {
        "task": data.task,
        "target": data.roles.target,
        "rows": len(data.y),
        "columns": len(model._encoder.used),
        "test": asdict(result),
        "baseline": asdict(baseline),
        "terms": [term_summary(term) for term in model._model.terms],
        "model": files.model and str(files.model),
    }
    print(json.dumps(summary) if as_json else _as_text(summary, result, baseline, files))


def _say(model: Estimator, message: str) -> None:
    if model.verbose:
        print(message, file=sys.stderr)


def _train(model: Estimator, data: Dataset, has_own_cv: bool) -> None:
    if data.times is not None and not has_own_cv:
        model.set_params(cv=forward_splits(data.times))
    model.fit(data.table, data.y, data.weights, data.groups)
    model._notes |= asdict(data.roles)


def _report(model: Estimator, test: Dataset, units: Array, refits: bool, path: Path) -> None:
    from rbfit import report  # matplotlib is slow to import
    from rbfit.report.findings import Findings

    _say(model, "Writing the report")
    found = Findings.gather(model, test.table, test.y, units, test.weights)
    found.row_numbers = test.row_numbers[found.row_numbers - 1]
    if refits:
        found.remarks.append(
            "This page describes the model from before the refit on all rows, which was saved."
        )
    report.write(found, path)


def _as_text(summary: dict[str, Any], own: Evaluation, baseline: Evaluation, files: Files) -> str:
    lines = [
        "{task} of {target!r} from {columns} columns and {rows:,} rows".format(**summary),
        f"held-out error     {own}",
        f"constant baseline  {baseline}",
    ]
    if files.report:
        lines.append(f"Wrote {files.report}.")
    if files.model:
        refitted = "" if files.test else ", refitted on all rows after this was measured"
        lines.append(f"Saved {files.model}{refitted}.")
    else:
        lines.append("No model was saved. To keep one, fit with -o MODEL.")
    return "\n".join(map(printable, lines))


def demo() -> None:
    from sklearn.datasets import load_breast_cancer

    source = load_breast_cancer()
    print("Wisconsin breast cancer biopsies (Wolberg, Street and Mangasarian), from scikit-learn")
    table = Table(source.data, tuple(map(str, source.feature_names)))
    y = source.target_names[source.target]
    numbers = 1 + np.arange(len(y))
    data = Dataset(table, y, "classification", Roles("diagnosis"), np.ones(len(y)), numbers)
    fit(data, {"verbose": True}, Files(), as_json=False)
    print("Try your own table: rbfit fit data.csv --target COLUMN -o model.rbfit")
