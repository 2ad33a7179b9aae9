"""Validation of targets, weights and groups."""

from datetime import UTC, date, timedelta
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.series import column_of, is_gap

MAX_CLASSES = 1000  # each is one more target to solve for


def numeric_targets(y: Any, n_rows: int, takes_gaps: bool = False) -> Array:
    """y as finite floats, (n,) or (n, t). Dates and durations become days, as in X. With
    `takes_gaps`, any of several targets may be NaN."""
    array = _rows_of(y, n_rows, "y")
    targets = _finite(array, "y", takes_gaps and array.size > n_rows)
    if targets.ndim > 2 or targets.size == 0:
        raise InputError(f"y must have one or more columns, but its shape is {targets.shape}.")
    return targets


def unit_of(y: Any) -> str | None:
    """The unit in which y is fitted if it holds dates or durations, and otherwise None."""
    cells = np.asarray(y).ravel()
    first = next((cell for cell in cells if not is_gap(cell)), cells[0] if len(cells) else None)
    if isinstance(first, date | np.datetime64):
        return "days since 1970-01-01"
    return "days" if isinstance(first, timedelta | np.timedelta64) else None


def groups(values: Any, n_rows: int) -> Array | None:
    return None if values is None else labels(values, n_rows, "groups")


def labels(values: Any, n_rows: int, name: str) -> Array:
    """(n,) validated class or group labels."""
    array = _rows_of(values, n_rows, name)
    if array.ndim != 1:
        raise InputError(f"{name} should be a 1d array, but its shape is {array.shape}.")
    if array.dtype.kind == "f":
        _finite(array, name)
    if array.dtype.kind == "T":  # NumPy's StringDType
        array = array.astype(object)
    if array.dtype.kind in "OmM":
        if gaps := [row for row, label in enumerate(array) if is_gap(label)]:
            raise InputError(f"{name} has a gap in row {gaps[0] + 1}.")
        if len({isinstance(label, str) for label in array}) > 1:
            raise InputError(f"{name} mixes text and numbers.")
    return array


def labels_like(y: Any, n_rows: int, example: Any) -> Array:
    """(n,) true labels, checked to be text if and only if the model's `example` label is."""
    truth = labels(np.ravel(y), n_rows, "y")
    if isinstance(truth[0], str) != isinstance(example, str):
        raise InputError(
            f"y has labels such as {truth[0]!r}, but the model's are like {example!r}."
        )
    return truth


def plain_labels(classes: Array) -> Array:
    """The class labels in a dtype that metrics, model files and ONNX all accept."""
    if classes.dtype == object and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biufUmM" and not isinstance(classes[0], str):
        raise InputError(
            f"Labels must be text, numbers or booleans, and y holds {classes[0]!r}. Pass "
            "y.astype(str)."
        )
    return classes


def require_few_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"y has {count:,} classes or more. The limit is {MAX_CLASSES:,}.")


def row_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array:
    if not (weights := weights_or_zeros(sample_weight, n_rows, name)).any():
        raise InputError("All the weights are zero.")
    return weights


def weights_or_zeros(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _finite(_rows_of(sample_weight, n_rows, name), name)
    if weights.ndim != 1:
        raise InputError(f"{name} must be one number a row, not of shape {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"The weight in row {np.argmax(weights < 0) + 1} is negative.")
    return weights


def _rows_of(values: Any, n_rows: int, name: str) -> Array:
    if values is None:
        raise InputError(f"This requires {name} to be passed, but the target {name} is None.")
    array = np.asarray(values)
    if np.ma.is_masked(values):
        row = np.argwhere(np.ma.getmaskarray(values))[0][0]
        raise InputError(f"{name} holds a gap (NaN, or a masked value) in row {row + 1}.")
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.shape[:1] != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but {name} has the shape {array.shape}.")
    return array


def _days(array: Array, name: str) -> Array:
    cells = array.ravel()
    if cells.dtype == object:  # a target is counted in UTC, whatever its zone
        in_utc = [
            cell.astimezone(UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell
            for cell in cells
        ]
        cells = np.array(in_utc, object)
    if (column := column_of(cells)).levels is not None:
        raise InputError(f"{name} mixes dates or durations with other values.")
    return column.values.reshape(array.shape)


def _finite(array: Array, name: str, takes_gaps: bool = False) -> Array:
    if unit_of(array):
        array = _days(array, name)
    if takes_gaps and array.dtype == object:  # such as pandas' NA
        array = np.where(np.vectorize(is_gap)(array), np.nan, array)
    try:
        numbers = np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if (wrong := np.isinf(numbers) if takes_gaps else ~np.isfinite(numbers)).any():
        first = tuple(np.argwhere(wrong)[0])
        kind = "a gap (NaN)" if np.isnan(numbers[first]) else "an infinite value"
        raise InputError(f"{name} holds {kind} in row {first[0] + 1}.")
    return numbers
