"""`rbfit fit` and `rbfit demo`."""

import json
import sys
import warnings
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np

from rbfit import options
from rbfit.arrays import Array
from rbfit.assess import baselines, metrics
from rbfit.assess.evaluation import warn_if_seen
from rbfit.assess.scores import Evaluation, score
from rbfit.cli import columns
from rbfit.cli.datasets import Dataset, Roles
from rbfit.cli.describing import held_rows_text, rows_in_file, terms, text_in_file
from rbfit.cli.flags import ColumnFlags
from rbfit.cli.holding_out import independent_parts, warn_of_a_deciding_row
from rbfit.cli.labelled import LabelledFile
from rbfit.cli.output import require_writable
from rbfit.cli.training import InMemory, Streamed, training_rows
from rbfit.ensemble.skill import NO_SKILL, no_skill
from rbfit.errors import InputError
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.losses.tweedie import DEVIANCES
from rbfit.model.notes import HeldOutError, TrainingFile
from rbfit.tables.codings import Number
from rbfit.tables.table import Table
from rbfit.tables.text import counted, printable

Estimator = RBFRegressor | RBFClassifier


@dataclass(frozen=True)
class Files:
    flags: ColumnFlags = field(default_factory=ColumnFlags)
    model: Path | None = None
    report: Path | None = None
    test: Path | None = None
    costs: tuple[float, float] | None = None  # for the report


def fit_file(
    data: Path,
    files: Files,
    roles: Roles,
    task: str | None,
    parameters: dict[str, Any],
    metric: str,
    as_json: bool,
) -> None:
    require_writable(files.model, data, files.test, files.report)
    require_writable(files.report, data, files.test)
    files.flags.require_a_workbook(data, files.test)
    names_kernel = any(parameters.get(name, "auto") != "auto" for name in ("kernel", "sigma"))
    task = task or ("regression" if "exposure" in parameters else None)
    source, reader, sample = columns.for_training(data, roles, task, files.flags, names_kernel)
    parameters = columns.by_name(parameters, source) | columns.order_by(reader, roles.order_by)
    model = _estimator(reader.task, parameters)
    if files.costs and not files.report:
        raise InputError("--costs is for the report. Add --report FILE.html.")
    options.costs(files.costs, len(np.unique(sample.y)) if reader.task == "classification" else 0)
    rows = training_rows(source, reader, sample, model._parsed())
    trained = columns.remembered(source, reader, files.flags)
    if not as_json:  # the printed result opens with this warning
        warnings.filterwarnings("ignore", NO_SKILL.partition(":")[0])
    model, summary = _fit(rows, trained, parameters, files, metric)
    if as_json:
        print(json.dumps(summary, default=Evaluation.as_json))
    else:
        _print(model, summary, files)


def _estimator(task: str, parameters: dict[str, Any]) -> Estimator:
    model = RBFRegressor() if task == "regression" else RBFClassifier()
    if foreign := set(parameters) - set(model.get_params()):
        flag = min(foreign).replace("pos_label", "positive").replace("_", "-")
        raise InputError(f"--{flag} does not apply to {task}.")
    return model.set_params(**parameters)


def _fit(
    rows: InMemory | Streamed,
    trained: TrainingFile,
    parameters: dict[str, Any],
    files: Files,
    metric: str = "auto",
) -> tuple[Estimator, dict[str, Any]]:
    metric = metrics.of_task(metric, rows.task == "classification")
    model = _estimator(rows.task, parameters)
    if metric in DEVIANCES:  # a target outside the deviance's domain should fail before the fit
        metrics.costs(rows.sample.y, np.ones(len(rows.sample.y)), metric)
        if model.loss == "auto":
            model.set_params(loss=metric.removesuffix("_deviance"))
        elif model.loss in ("squared", "huber"):
            raise InputError(f"--metric {metric} needs a loss with a log link. Leave out --loss.")

    def train_on(part: InMemory | Streamed) -> None:
        part.train(model, has_own_cv="cv" in parameters)
        if (label := metrics.positive_label(model)) is not None:  # the label, not the flag's text
            model.set_params(pos_label=np.asarray(label).item())
        model._notes = replace(model._notes, file=trained)

    if files.test is None:
        train, test = rows.split(options.seed(model.random_state))
        if files.model is not None:
            model._keep_tuning()
        train_on(train)
    else:
        files.test.stat()  # a wrong name should fail before the work
        train_on(train := rows)
        test = LabelledFile(model, files.test, files.flags, None).rows()
    sample = train.sample
    naive = baselines.naive(model._model, sample.table, sample.y, sample.weights, test.table)
    times = None
    if naive and (forecast := model._model.forecast):
        times = forecast.clock.times(model._encoder.encode(test.table))[:, 0]
    units = independent_parts(test, model._encoder.select(test.table), times)
    constant = baselines.constant(model, sample.table, sample.y, sample.weights)

    def predictions(rival: Any, name: str) -> Any:
        return metrics.outputs(rival, test.table, name, metrics.positive_label(model))

    def measured(rival: Any, name: str) -> Evaluation:
        return score(test.y, predictions(rival, name), name, 0.9, units, test.weights)

    warn_if_seen(model, test.table, test.y)
    result, baseline = measured(model, metric), measured(constant, metric)
    if rows.task == "regression":
        warn_of_a_deciding_row(test, test.y - predictions(model, "rmse"), times)
    others = {name: measured(model, name) for name in metrics.printed(model, test.y)}
    others_baselines = {name: measured(constant, name) for name in others}
    ahead = _tested_times(model, test) | {"naive": measured(naive, metric)} if naive else None
    refits = files.model is not None and files.test is None
    if files.report is not None:
        _report(model, test, units, refits, files.report, files.costs)
    if refits:
        _say(model, "Fitting again, with the held-out rows too")
        model._expect_more_rows(isinstance(rows, Streamed))
        train_on(rows)
    if files.model is not None:
        held_out = HeldOutError(**asdict(result))
        model._notes = replace(model._notes, held_out=held_out, is_refitted=refits)
        model.save(files.model)
    return model, {
        "task": rows.task,
        "target": trained.target,
        "rows": rows.count(),
        "columns": len(model._encoder.used),
        "read_as": _read_as(model),
        "has_skill": model._notes.has_skill,
        "test": result,
        "baseline": baseline,
        "forecast": ahead,
        "new_subjects": _new_subjects(model),
        "metrics": others,
        "baseline_metrics": others_baselines,
        **terms(model._model),
        "model": files.model and str(files.model),
        "rows_in_model": files.model and rows_in_file(model),
        **{key: files.model and held for key, held in text_in_file(model).items()},
    }


def _tested_times(model: Estimator, test: Dataset) -> dict[str, Any]:
    forecast, encoder = model._model.forecast, model._encoder
    assert forecast is not None
    times = encoder.aligned(test.table).values[:, forecast.time]
    first, last = (forecast.clock.text(end(times)) for end in (np.nanmin, np.nanmax))
    return {"column": encoder.name(forecast.time), "from": first, "to": last}


def _new_subjects(model: Estimator) -> dict[str, Any] | None:
    if (subjects := model._model.subjects) is None:
        return None
    metric = "zero_one" if isinstance(model, RBFClassifier) else "rmse"
    name = model._encoder.name(subjects.column)
    return {"column": name, "metric": metric, "error": subjects.recalibration.error}


def _say(model: Estimator, message: str) -> None:
    if model.verbose:
        print(message, file=sys.stderr)


def _read_as(model: Estimator) -> dict[str, str]:
    encoder = model._encoder
    used = dict(zip(encoder.used, map(str, encoder.used_readings), strict=True))
    for column, coding in enumerate(encoder.codings):
        if isinstance(coding, Number) and (coding.axis or coding.is_cyclic or coding.role):
            used[column] = coding.axis or coding.role.split(" ")[-1] or "cyclic"
    return {name: used.get(column, "left out") for column, name in enumerate(encoder.names or ())}


def _report(
    model: Estimator, test: Dataset, units: Array, refits: bool, path: Path, costs: Any
) -> None:
    from rbfit import report  # matplotlib is slow to import
    from rbfit.report.findings import Findings

    _say(model, "Writing the report")
    findings = Findings.gather(model, test.table, test.y, units, test.weights, costs=costs)
    findings.number_as_in_file(test.places)
    if refits:
        findings.remarks.append(
            "This page describes the model from before the refit on all rows, which was saved."
        )
    report.write(findings, path)


def _print(model: Estimator, summary: dict[str, Any], files: Files) -> None:
    size = f"{counted(summary['columns'], 'column')} and {counted(summary['rows'], 'row')}"
    lines = [f"{summary['task']} of {model._notes.file.target_text} from {size}"]
    if not summary["has_skill"]:
        lines = [*wrap(no_skill(summary["task"] == "classification"), 100), *lines]
    for kind in dict.fromkeys(summary["read_as"].values()):
        names = ", ".join(name for name, read in summary["read_as"].items() if read == kind)
        lines += wrap(f"{kind}: {names}", 100, initial_indent="  ", subsequent_indent="    ")
    lines += [f"held-out error     {summary['test']}", f"constant baseline  {summary['baseline']}"]
    if ahead := summary["forecast"]:
        lines.insert(-2, "tested on          {column} from {from} to {to}".format(**ahead))
        lines.insert(-1, f"naive forecast     {ahead['naive']}")
    if new := summary["new_subjects"]:
        lines.append(
            f"on new subjects    {metrics.spoken(new['metric'])} {new['error']:.5g}, on folds that "
            f"hold out whole values of {new['column']}"
        )
    for name, result in summary["metrics"].items():
        if name != summary["test"].metric:
            rival = summary["baseline_metrics"][name].error
            lines.append(f"also held out      {result}, against a constant's {rival:.5g}")
    if files.report:
        lines.append(f"Wrote {files.report}.")
    if files.model:
        refitted = "" if files.test else ", refitted on all rows after this was measured"
        lines += [f"Saved {files.model}{refitted}.", held_rows_text(model)]
    else:
        lines.append("No model was saved. To keep one, fit with -o MODEL.")
    print("\n".join(map(printable, lines)))


def demo() -> None:
    from sklearn.datasets import load_breast_cancer

    source = load_breast_cancer()
    print("Wisconsin breast cancer biopsies (Wolberg, Street and Mangasarian), from scikit-learn")
    table = Table(source.data, tuple(map(str, source.feature_names)))
    y = source.target_names[source.target]
    rows = InMemory(Dataset(table, y, np.ones(len(y)), np.arange(len(y))), "classification")
    _print(*_fit(rows, TrainingFile("diagnosis"), {"verbose": True}, Files()), Files())
    print("Try your own table: rbfit fit data.csv --target COLUMN -o model.rbfit")
