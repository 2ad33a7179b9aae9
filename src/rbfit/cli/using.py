"""`rbfit predict` and `rbfit evaluate`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.assess import evaluation
from rbfit.cli.datasets import data_for_model, model_inputs
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.loading import load
from rbfit.tables.atomic import replacing
from rbfit.tables.files import read_frame
from rbfit.tables.text import spreadsheet_cell


def predict(model_path: Path, data: Path, output: Path | None, level: float | None) -> None:
    model = load(model_path).set_params(n_jobs=None)
    table = model_inputs(read_frame(data), model._encoder)
    columns = _columns("prediction", model.predict(table))
    if level is not None and isinstance(model, RBFClassifier):
        sets = ["|".join(map(str, model.classes_[row])) for row in model.predict_set(table, level)]
        columns |= _columns("set", np.array(sets))
    elif level is not None:
        ends = model.predict_interval(table, level)
        columns |= _columns("low", ends[..., 0]) | _columns("high", ends[..., 1])
    text = pl.DataFrame(columns).write_csv()
    if output is None:
        sys.stdout.write(text)
    else:
        with replacing(output) as file:
            file.write(text.encode())


def _columns(name: str, values: Array) -> dict[str, Array]:
    if values.dtype.kind in "OU":
        labels, codes = np.unique(values, return_inverse=True)
        values = np.array([spreadsheet_cell(str(label)) for label in labels])[codes]
    values = values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{number}": target for number, target in enumerate(values.T, start=1)}


def evaluate(model_path: Path, data: Path, target: str | None, as_json: bool) -> None:
    model = load(model_path).set_params(n_jobs=None)
    test = data_for_model(model, data, target)
    result = evaluation.evaluate(
        model, test.table, test.y, groups=test.groups, sample_weight=test.weights
    )
    print(json.dumps(asdict(result)) if as_json else result)
