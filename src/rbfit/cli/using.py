"""`rbfit predict` and `rbfit evaluate`."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.assess import evaluation, metrics
from rbfit.cli import columns, output
from rbfit.cli.flags import FileFlags
from rbfit.cli.results import Results, Wanted
from rbfit.errors import InputError, warn
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.loading import load
from rbfit.estimators.regressor import RBFRegressor
from rbfit.files.source import Piece
from rbfit.planning import options
from rbfit.tables.drift import watching
from rbfit.tables.spool import Item
from rbfit.tables.table import Table


def _loaded(path: Path, threshold: float | None) -> RBFRegressor | RBFClassifier:
    model = load(path).set_params(n_jobs=None)
    if threshold is None:
        return model
    if isinstance(model, RBFRegressor):
        raise InputError("--threshold is for two classes, and this model is a regression.")
    return model.set_params(threshold=options.threshold(threshold, len(model.classes_)))


def predict(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    path: Path | None,
    wanted: Wanted,
    threshold: float | None,
    keep: list[str] | None,
) -> None:
    output.require_writable(path, model_path, data)
    results_of = Results(model := _loaded(model_path, threshold), wanted)
    source, reader = columns.for_model(model, data, flags, labelled=False)
    kept = columns.named(source, keep)
    source.numbers.update(reader.plain_numbers(next(source.pieces())) - set(kept))

    def read(piece: Piece) -> tuple[Piece, Table]:
        if piece.whole.any():
            return piece, seen(reader.table(piece.usable()))
        return piece, reader.table(Piece.of_rows(piece.cells.clear(1)))

    def predicted(piece: Piece, table: Table) -> pl.DataFrame:
        """A broken row keeps its place, with no prediction."""
        results = results_of(table)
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


def evaluate(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    target: str | None,
    metric: str,
    threshold: float | None,
    as_json: bool,
) -> None:
    model = _loaded(model_path, threshold)
    metric = metrics.of_task(metric, isinstance(model, RBFClassifier))
    source, reader = columns.for_model(model, data, flags, labelled=True, target=target)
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
    result = evaluation.score(y, metrics.joined(outputs), metric, 0.9, groups, weights)
    if trained_on:
        warn(evaluation.seen_warning(trained_on / result.rows))
    print(json.dumps(result.as_json()) if as_json else result)
