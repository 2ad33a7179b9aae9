"""Checks of what comes with a table: targets, weights and groups."""

from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.frames import is_gap

MOST_CLASSES = 1000


def numeric_targets(y: Any, n_rows: int) -> Array:
    """(n,) or (n, t)"""
    targets = _finite(_rows_of(y, n_rows, "y"), "y")
    if targets.ndim > 2 or targets.size == 0:
        raise InputError(f"y must have one or more columns, but its shape is {targets.shape}.")
    return targets


def labels(values: Any, n_rows: int, name: str) -> Array:
    """(n,) classes or groups"""
    array = _rows_of(values, n_rows, name)
    if array.ndim != 1:
        raise InputError(f"{name} should be a 1d array, but its shape is {array.shape}.")
    if array.dtype.kind == "f":
        _finite(array, name)
    if array.dtype.kind == "O":
        if gaps := [row for row, label in enumerate(array) if is_gap(label)]:
            raise InputError(f"{name} has a gap in row {gaps[0] + 1}.")
        if len({isinstance(label, str) for label in array}) > 1:
            raise InputError(f"{name} mixes text and numbers.")
    return array


def require_few_classes(count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(f"y has {count:,} classes or more. The limit is {MOST_CLASSES:,}.")


def row_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = _finite(_rows_of(sample_weight, n_rows, name), name)
    if weights.ndim != 1:
        raise InputError(f"{name} must be one number a row, not of shape {weights.shape}.")
    if weights.min() < 0:
        raise InputError(f"The weight in row {np.argmax(weights < 0) + 1} is negative.")
    if weights.max() == 0:
        raise InputError("All the weights are zero.")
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


def _finite(array: Array, name: str) -> Array:
    try:
        numbers = np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if not np.isfinite(numbers).all():
        first = tuple(np.argwhere(~np.isfinite(numbers))[0])
        kind = "a gap (NaN)" if np.isnan(numbers[first]) else "an infinite value"
        raise InputError(f"{name} holds {kind} in row {first[0] + 1}.")
    return numbers
