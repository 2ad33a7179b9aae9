"""`rbfit evaluate`."""

import json
from pathlib import Path

import numpy as np

from rbfit.assess import evaluation, metrics
from rbfit.cli import columns
from rbfit.cli.flags import FileFlags
from rbfit.cli.results import checked_threshold
from rbfit.errors import InputError, warn
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.loading import load
from rbfit.tables.drift import watching


def evaluate(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    target: str | None,
    metric: str,
    method: str,
    threshold: float | None,
    as_json: bool,
) -> None:
    flags.require_a_workbook(data)
    model = load(model_path).set_params(n_jobs=None)
    if threshold is not None:
        model.set_params(threshold=checked_threshold(model._model, threshold))
    metric = metrics.of_task(metric, isinstance(model, RBFClassifier))
    source, reader = columns.for_model(
        model._model, model._notes.file, data, flags, labelled=True, target=target
    )
    parts, outputs, trained_on = [], [], 0.0
    with watching(model._watch) as seen:
        for rows in map(reader, source.pieces()):
            if len(rows.y):
                parts.append((rows.y, rows.weights, rows.groups))
                outputs.append(metrics.outputs(model, seen(rows.table), metric))
                trained_on += len(rows.y) * model._seen_share(rows.table, rows.y)
    if not parts:
        raise InputError(f"No row of {data} has a target.")
    y, weights, groups = (
        None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts, strict=True)
    )
    predicted = metrics.joined(outputs)
    result = evaluation.score(y, predicted, metric, 0.9, groups, weights, method=method)
    if trained_on:
        warn(evaluation.seen_warning(trained_on / result.rows))
    print(json.dumps(result.as_json()) if as_json else result)
