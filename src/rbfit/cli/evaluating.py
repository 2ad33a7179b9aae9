"""`rbfit evaluate`, `rbfit compare` and `rbfit report`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from rbfit.assess import metrics, segments
from rbfit.assess.evaluation import seen_warning
from rbfit.assess.scores import LEVEL, Evaluation, Evaluator
from rbfit.cli.flags import ClassFlags, FileFlags
from rbfit.cli.labelled import LabelledFile, loaded
from rbfit.cli.output import will_write
from rbfit.errors import InputError, warn
from rbfit.estimators.classifier import RBFClassifier
from rbfit.tables.drift import watching
from rbfit.tables.text import printable


def evaluate(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    rule: ClassFlags,
    target: str | None,
    by: str | None,
    metric: str,
    method: str,
    as_json: bool,
) -> None:
    flags.require_a_workbook(data)
    model = loaded(model_path, rule)
    metric = metrics.of_task(metric, isinstance(model, RBFClassifier))
    file, parts, trained_on = LabelledFile(model, data, flags, target, by), [], 0.0
    with watching(model._watch) as watch:
        for rows in file.pieces():
            covered = segments.covered(model, rows.table, rows.y, LEVEL) if by else None
            parts.append(
                (rows.y, rows.weights, rows.groups, covered, model._scores(watch(rows.table)))
            )
            trained_on += len(rows.y) * model._seen_share(rows.table, rows.y)
    y, weights, groups, covered, scores = map(_joined, zip(*parts, strict=True))
    replay, positive = _Replay(model, scores), metrics.positive_label(model)
    evaluator = Evaluator(y, weights, groups, method=method)

    def measured(name: str) -> Evaluation:
        predicted = metrics.outputs(replay, None, name, positive)
        if name == metric and (column := file.segments()):
            return segments.Breakdown(evaluator, predicted, name, covered).by(column)
        return evaluator.score(predicted, name)

    result = measured(metric)
    others = {name: measured(name) for name in metrics.printed(model, y) if name != metric}
    if trained_on:
        warn(seen_warning(trained_on / result.rows))
    if as_json:
        print(json.dumps(result.as_json() | {"metrics": others}, default=Evaluation.as_json))
        return
    print(Evaluation.__str__(result), *others.values(), sep="\n")
    if isinstance(result, segments.Segmented):
        print(f"\n{result.table()}")


def _joined(arrays: tuple[Any, ...]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)


class _Replay:
    """Stands in for a model, and predicts from stored scores once the rows have left memory."""

    def __init__(self, model: Any, scores: Any) -> None:
        self.link, self.scores, self.threshold = model._model.link, scores, model._threshold
        self.classes_ = self.link.labels

    def predict(self, _: None) -> Any:
        return self.link.values(self.scores, *filter(None, [self.threshold]))

    def predict_proba(self, _: None) -> Any:
        return self.link.probabilities(self.scores)


def compare(
    paths: list[Path],
    data: Path,
    flags: FileFlags,
    rule: ClassFlags,
    target: str | None,
    metric: str,
    as_json: bool,
) -> None:
    flags.require_a_workbook(data)
    if str(data) == "-":
        raise InputError("Each model reads the rows in its own way, so compare needs a file.")
    models = [loaded(path, rule) for path in paths]
    if len(kinds := {isinstance(model, RBFClassifier) for model in models}) > 1:
        raise InputError("Only one of these models is a classifier.")
    metric, positive = metrics.of_task(metric, *kinds), metrics.positive_label(*models)
    first, second = read = [LabelledFile(model, data, flags, target).rows() for model in models]
    if not (np.array_equal(first.places, second.places) and np.array_equal(first.y, second.y)):
        raise InputError(f"The models have different targets in {data}, or weigh other rows by 0.")
    outputs = [
        metrics.outputs(m, rows.table, metric, positive)
        for m, rows in zip(models, read, strict=True)
    ]
    evaluator = Evaluator(
        first.y, first.weights, second.groups if first.groups is None else first.groups
    )
    results = [evaluator.score(output, metric) for output in outputs]
    gap = evaluator.difference(outputs, metric)
    for path, model, rows in zip(paths, models, read, strict=True):
        if share := model._seen_share(rows.table, rows.y):
            warn(f"{path}: {seen_warning(share)}")
    if as_json:
        summary = {"first": results[0], "second": results[1], "difference": gap}
        print(json.dumps(summary | {"significant": gap.significant}, default=Evaluation.as_json))
        return
    lines = (printable(f"{path}: {result}") for path, result in zip(paths, results, strict=True))
    print(*lines, gap, sep="\n")


def report(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    rule: ClassFlags,
    output: Path,
    target: str | None,
    train: Path | None,
    by: str | None,
    costs: tuple[float, float] | None,
) -> None:
    from rbfit.report import Findings, write  # matplotlib is slow to import

    will_write([output], model_path, data, train)
    flags.require_a_workbook(data, train)
    file = LabelledFile(model := loaded(model_path, rule), data, flags, target, by)
    test = file.rows()
    if train:
        rows = LabelledFile(model, train, flags, target).training_rows()
        model._remember_rows(model._labelled(*rows.labelled))
    evaluator = Evaluator(test.y, test.weights, test.groups)
    findings = Findings(model, test.table, evaluator, costs, file.segments())
    write(findings.numbered(test.places), output)
    print(printable(f"Wrote {output}."))
