"""`rbfit drift` and `rbfit refit`."""

import json
from dataclasses import replace
from pathlib import Path

import rbfit
from rbfit.assess import metrics
from rbfit.assess.drift import Batch
from rbfit.assess.scores import score
from rbfit.cli import columns
from rbfit.cli.datasets import Dataset
from rbfit.cli.describing import held_rows_text
from rbfit.cli.flags import FileFlags
from rbfit.cli.labelled import LabelledFile, loaded
from rbfit.cli.output import require_writable
from rbfit.estimators.base import RBFEstimator
from rbfit.tables.text import counted, printable


def drift(model_path: Path, data: Path, flags: FileFlags, as_json: bool) -> None:
    flags.require_a_workbook(data)
    batch, encoder = Batch(model := loaded(model_path)), model._encoder
    source, reader = columns.for_model(model._model, model._notes.file, data, flags, labelled=False)
    for piece in source.pieces():
        if piece.whole.any():
            batch.add(reader.table(piece.usable()), model._resources())
    result = batch.drift(list(map(encoder.name, range(len(encoder.codings)))))
    print(json.dumps(result.as_json()) if as_json else result)


def refit(
    model_path: Path, files: list[Path], flags: FileFlags, output: Path, target: str | None
) -> None:
    require_writable(output, model_path, *files)
    flags.require_a_workbook(*files)
    old = loaded(model_path)
    opened = [LabelledFile(old, path, flags, target) for path in files]
    parts = [Dataset.join(list(file.pieces())) for file in opened]
    if any(part.groups is None for part in parts):
        parts = [replace(part, groups=None) for part in parts]
    rows = Dataset.join(parts)
    lines = _on_new_rows(old, rows)
    weights = rows.weights if all(file.reader.roles.weight for file in opened) else None
    new = rbfit.refit(old, rows.table, rows.y, weights, rows.groups)
    new.save(output)
    lines += [f"Saved {output}, refitted on {counted(len(rows.y), 'row')}.", held_rows_text(new)]
    print("\n".join(map(printable, lines)))


def _on_new_rows(model: RBFEstimator, rows: Dataset) -> list[str]:
    hashes = model._hashes(rows.table, model._coded(rows.y, len(rows.y)))
    if not len((new := rows.take(model._notes.seen.is_new(hashes))).y):
        return ["None of the rows is known to be new to the model."]
    metric = metrics.resolved("auto", model)
    result = score(new.y, model.predict(new.table), metric, 0.9, new.groups, new.weights)
    lines = [f"The old model on new rows: {result}"]
    if (stated := model._notes.held_out) and stated.metric == metric:
        lines.append(f"Its held-out error was {stated.error:.5g}.")
    return lines
