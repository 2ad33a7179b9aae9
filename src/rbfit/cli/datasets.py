"""A file and the flags about its columns, to what an estimator takes."""

from dataclasses import astuple, dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.classifier import RBFClassifier
from rbfit.tables import cells, vectors
from rbfit.tables.codings import Number
from rbfit.tables.encoder import Encoder
from rbfit.tables.files import read_frame
from rbfit.tables.frames import as_table
from rbfit.tables.table import Table
from rbfit.tables.vectors import MOST_CLASSES

MOST_VALUES_THAT_MAY_BE_CLASSES = 10


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are more than inputs."""

    target: str
    weight: str | None = None
    group: str | None = None
    order_by: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    y: Array
    task: str
    roles: Roles
    weights: Array
    row_numbers: Array  # in the file, from 1
    groups: Array | None = None
    times: Array | None = None

    def take(self, rows: Array) -> "Dataset":
        arrays = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, table=self.table.take(rows), **arrays)  # type: ignore[arg-type]


def training_data(path: Path, roles: Roles, drop: list[str], task: str | None) -> Dataset:
    frame = read_frame(path)
    roles = Roles(*(name and column(frame, name).name for name in astuple(roles)))
    drop = [name for flag in drop for name in ([flag] if flag in frame else flag.split(","))]
    aside = {roles.target, roles.weight, roles.group, *(column(frame, name).name for name in drop)}
    inputs = [cells.infer(series) for series in frame if series.name not in aside]
    if not inputs:
        raise InputError(f"{path} has no column left to predict {roles.target!r} from.")
    y = frame[roles.target]
    y = cells.numbers(y) if task == "regression" else cells.infer(y)
    task = task or _likely_task(y)
    if task == "classification" and y.n_unique() > MOST_CLASSES:
        raise InputError(
            f"The target {y.name!r} has {y.n_unique():,} different values, such as "
            f"{y.drop_nulls()[0]!r}. A classifier takes at most {MOST_CLASSES:,}."
        )
    return labelled(as_table(pl.DataFrame(inputs)), frame, y, roles, task)


def _likely_task(y: pl.Series) -> str:
    values = y.drop_nulls().unique()
    if not y.dtype.is_numeric() or len(values) == 2:
        return "classification"
    if 2 < len(values) <= MOST_VALUES_THAT_MAY_BE_CLASSES and (values % 1 == 0).all():
        warn(
            f"The target {y.name!r} has only {len(values)} values, and is fitted as a number. "
            "If they are classes, add --task classification."
        )
    return "regression"


def labelled(table: Table, frame: pl.DataFrame, y: pl.Series, roles: Roles, task: str) -> Dataset:
    """The rows that have a target."""
    weights = np.ones(len(frame))
    if (weight := roles.weight) is not None:
        given = cells.numbers(column(frame, weight)).to_numpy()
        weights = vectors.row_weights(given, len(frame), f"The weight column {weight!r}")
    if y.dtype.is_float():
        y = y.fill_nan(None)
        if len(infinite := y.is_infinite().arg_true()):
            raise InputError(
                f"The target {y.name!r} holds an infinite value in row {infinite[0] + 1}."
            )
        if task == "classification" and (y % 1 == 0).all() and (y.abs() < 2**53).all():
            y = y.cast(pl.Int64)
    known = y.is_not_null().to_numpy()
    if not known.any():
        raise InputError(f"The target {y.name!r} is empty.")
    if not known.all():
        warn(
            f"{np.sum(~known):,} row(s) have no {y.name!r} and are not used. The first is row "
            f"{np.argmin(known) + 1}."
        )
    groups = times = None
    if roles.group is not None:
        groups = cells.categories(frame[roles.group]).rank("dense").fill_null(0).to_numpy()[known]
    if roles.order_by is not None:
        times = cells.numbers(frame[roles.order_by]).to_physical().to_numpy()[known]
    rows = np.flatnonzero(known)
    dataset = Dataset(
        table.take(rows),
        y.drop_nulls().to_numpy(),
        task,
        roles,
        weights[rows],
        rows + 1,
        groups,
        times,
    )
    return dataset.take(dataset.weights > 0)


def data_for_model(model: RBFEstimator, data: Path, target: str | None) -> Dataset:
    target = target or model._notes.get("target")
    if target is None:
        raise InputError("This model does not know its target's name. Give it with --target.")
    frame = read_frame(data)
    y, named = column(frame, target), map(model._notes.get, ["weight", "group"])
    roles = Roles(y.name, *(name if name in frame.columns else None for name in named))
    inputs = frame if model._encoder.names else frame.drop(y.name)
    classifies = isinstance(model, RBFClassifier)
    if not classifies or model.classes_.dtype.kind in "iuf":
        y = cells.numbers(y)
    elif model.classes_.dtype.kind == "b" and y.dtype == pl.String:
        y = y.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    else:
        y = cells.categories(y)
    return labelled(
        model_inputs(inputs, model._encoder),
        frame,
        y,
        roles,
        "classification" if classifies else "regression",
    )


def require_writable(output: Path) -> None:
    """Before the work, not after it."""
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"Nothing can be saved as {output}: name a file in a folder that exists.")


def model_inputs(frame: pl.DataFrame, encoder: Encoder) -> Table:
    """Each column is read as the model read it, whatever these rows alone would suggest."""
    if encoder.names is not None:
        found = [column(frame, encoder.names[j]).alias(encoder.names[j]) for j in encoder.used]
        codings = [encoder.codings[j] for j in encoder.used]
    elif frame.width == len(encoder.codings):
        found, codings = frame.get_columns(), list(encoder.codings)
    else:
        raise InputError(
            f"The model was fitted on {len(encoder.codings)} columns without names, and the file "
            f"has {frame.width}."
        )
    read = [
        cells.numbers(series) if isinstance(coding, Number) else cells.categories(series)
        for series, coding in zip(found, codings, strict=True)
    ]
    return as_table(pl.DataFrame(read))


def column(frame: pl.DataFrame, name: str) -> pl.Series:
    folded = [known for known in frame.columns if known.casefold() == name.strip().casefold()]
    if name in frame or len(folded) == 1:
        return frame.get_column(name if name in frame else folded[0])
    if close := get_close_matches(name, frame.columns, n=1):
        hint = f"Did you mean {close[0]!r}?"
    else:
        hint = f"The first row names {', '.join(map(repr, frame.columns[:20]))}"
        hint += " and more." if frame.width > 20 else "."
    raise InputError(f"There is no column {name!r}. {hint}")
