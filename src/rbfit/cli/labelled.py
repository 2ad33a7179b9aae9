"""A saved model, and a file of rows with their targets to judge it on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rbfit.cli import columns
from rbfit.cli.datasets import Dataset
from rbfit.cli.flags import ClassFlags, FileFlags
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.loading import load
from rbfit.files.cells import read_cells
from rbfit.files.source import Piece
from rbfit.tables.drift import watching
from rbfit.tables.series import Column

WITHOUT = {
    "weights": "its rows weigh 1",
    "groups": "the model's error and intervals may not hold for new groups",
}


def loaded(path: Path, rule: ClassFlags | None = None) -> RBFEstimator:
    """The saved model, set to use all cores, with --positive and --threshold applied."""
    model = load(path).set_params(n_jobs=None)
    if rule is not None:
        model.set_params(**rule.applied(model.get_params(), getattr(model, "classes_", None)))
    return model


class LabelledFile:
    """A file with targets, read in one pass and parsed as the model's training file was."""

    def __init__(
        self,
        model: RBFEstimator,
        path: Path,
        flags: FileFlags,
        target: str | None,
        by: str | None = None,
    ) -> None:
        self.model, self.path, self.flags = model, path, flags
        trained = model._notes.file
        if (target := target or trained.target) is None:
            raise InputError("This model does not know its target's name. Give it with --target.")
        self.source, self.reader = columns.for_model(
            model._model, trained, path, flags, target, [by] if by else None
        )
        roles = {"weights": trained.weight, "groups": trained.group}
        self.lacking = {role: n for role, n in roles.items() if n and not self.source.find(n)}
        self.by = by and self.source.column(by)
        self._segments: list[Piece] = []

    def pieces(self) -> Iterator[Dataset]:
        is_empty = True
        for piece in self.source.pieces():
            if len((rows := self.reader(piece)).y):
                if self.by:
                    column = replace(piece, cells=piece.cells[self.by].to_frame())
                    kept = np.flatnonzero(np.isin(piece.places, rows.places))
                    self._segments.append(column.take(kept))
                self._warn_of_unknown_labels(rows)
                is_empty = False
                yield rows
        if is_empty:
            raise InputError(f"No row of {self.path} has a target.")

    def _warn_of_unknown_labels(self, rows: Dataset) -> None:
        if isinstance(self.model, RBFClassifier):
            known = self.model.classes_.tolist()
            if unknown := sorted({*rows.y.tolist()} - {*known}):
                warn(f"{self.path} has labels that the model does not know: {unknown[:5]}.")

    def rows(self) -> Dataset:
        """All the rows in memory, with a warning if they have drifted from training."""
        rows = Dataset.join(list(self.pieces()))
        with watching(self.model._watch) as watch:
            watch(rows.table)
        return rows

    def training_rows(self) -> Dataset:
        rows = Dataset.join(list(self.pieces()))
        for role, name in self.lacking.items():
            warn(f"{self.path} lacks the {role}' column {name!r}, so {WITHOUT[role]}.")
        return rows

    def segments(self) -> Column | None:
        """The column `by`, for the rows that have been read."""
        if not self.by:
            return None
        piece, readings = Piece.join(self._segments), dict(self.reader.inputs.values())
        infer = columns.inference(self.source, piece, self.flags)
        return read_cells(readings.get(self.by) or infer.reading(self.by, False), piece, self.by)
