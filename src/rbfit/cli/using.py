"""`rbfit predict` and `rbfit evaluate`."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.assess import evaluation
from rbfit.cli import columns, output
from rbfit.cli.flags import FileFlags
from rbfit.errors import InputError, warn
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.loading import load
from rbfit.estimators.regressor import RBFRegressor
from rbfit.files.source import Piece
from rbfit.tables.drift import watching
from rbfit.tables.spool import Item
from rbfit.tables.table import Table


def predict(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    path: Path | None,
    level: float | None,
    with_std: bool,
    keep: list[str] | None,
) -> None:
    output.require_writable(path, model_path, data)
    model = load(model_path).set_params(n_jobs=None)
    if with_std and isinstance(model, RBFClassifier):
        raise InputError("--std is for regression. For classes, --interval gives sets of labels.")
    source, reader = columns.for_model(model, data, flags, labelled=False)
    kept = columns.named(source, keep)
    source.numbers.update(reader.plain_numbers(next(source.pieces())) - set(kept))

    def read(piece: Piece) -> tuple[Piece, Table]:
        if piece.whole.any():
            return piece, seen(reader.table(piece.usable()))
        return piece, reader.table(Piece.of_rows(piece.cells.clear(1)))

    def predicted(piece: Piece, table: Table) -> pl.DataFrame:
        """A broken row keeps its place, with no prediction."""
        results = _results(model, table, level, with_std)
        if clashing := set(kept) & set(results.columns):
            raise InputError(f"--keep cannot keep {min(clashing)!r}: the output has that column.")
        rows = pl.Series(np.cumsum(piece.whole) - 1).set(pl.Series(~piece.whole), None)
        return pl.DataFrame(
            [*(piece.cells[name] for name in kept), *(c.gather(rows) for c in results)]
        )

    with watching(model._watch) as seen:
        output.write(starmap(predicted, _ahead(map(read, source.pieces()))), path)


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes the next while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _results(
    model: RBFRegressor | RBFClassifier, table: Table, level: float | None, with_std: bool
) -> pl.DataFrame:
    if with_std and isinstance(model, RBFRegressor):
        values, deviations = model.predict(table, return_std=True)
        found = _columns("prediction", values) | _columns("std", deviations)
    else:
        found = _columns("prediction", model.predict(table))
    if level is not None and isinstance(model, RBFClassifier):
        sets = ["|".join(map(str, model.classes_[row])) for row in model.predict_set(table, level)]
        found |= _columns("set", np.array(sets))
    elif level is not None:
        ends = model.predict_interval(table, level)
        found |= _columns("low", ends[..., 0]) | _columns("high", ends[..., 1])
    return pl.DataFrame(found)


def _columns(name: str, values: Array) -> dict[str, Array]:
    values = (values.astype(str) if values.dtype == object else values).reshape(len(values), -1)
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{number}": target for number, target in enumerate(values.T, start=1)}


def evaluate(
    model_path: Path, data: Path, flags: FileFlags, target: str | None, as_json: bool
) -> None:
    model = load(model_path).set_params(n_jobs=None)
    source, reader = columns.for_model(model, data, flags, labelled=True, target=target)
    parts, trained_on = [], 0.0
    with watching(model._watch) as seen:
        for rows in map(reader, source.pieces()):
            if len(rows.y):
                parts.append((rows.y, model.predict(seen(rows.table)), rows.weights, rows.groups))
                trained_on += len(rows.y) * model._seen_share(rows.table, rows.y)
    if not parts:
        raise InputError(f"No row of {data} has a target.")
    y, predicted, weights, groups = (
        None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts, strict=True)
    )
    metric = "zero_one" if reader.task == "classification" else "rmse"
    result = evaluation.score(y, predicted, metric, 0.9, groups, weights)
    if trained_on:
        warn(evaluation.seen_warning(trained_on / result.rows))
    print(json.dumps(result.as_json()) if as_json else result)
