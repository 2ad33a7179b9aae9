"""The columns that are cyclic, and the pairs of them that give a place on the Earth."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.codings import LATITUDE, LONGITUDE, TURN
from rbfit.tables.table import Table

NAMES = {
    LONGITUDE: re.compile(r"(?<![a-z])(longitude|long?|lng)(?![a-z])"),
    LATITUDE: re.compile(r"(?<![a-z])(latitude|lat)(?![a-z])"),
}
LIMITS = {LONGITUDE: TURN, LATITUDE: 90.0}
# Within these limits, in degrees, a flat map is as good as the sphere, and each axis gets a width.
MAX_REGIONAL_SPAN, MAX_REGIONAL_LATITUDE = 150.0, 85.0

Fields = dict[int, dict[str, Any]]  # the fields to set in each column's `Number`


def _is_in_range(table: Table, column: int, axis: str) -> bool:
    values = table.observed(column)
    return bool(len(values) and np.abs(values).max() <= LIMITS[axis])


def named_places(table: Table, taken: set[int]) -> Iterator[tuple[int, int]]:
    """(longitude, latitude) column pairs, known by matching names and by values in range."""
    by_axis: dict[str, dict[str, int]] = {LONGITUDE: {}, LATITUDE: {}}
    for column, name in enumerate(table.names or ()):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        for axis, pattern in NAMES.items():
            is_free = pattern.search(words) and column not in {*taken, *table.levels, *table.dates}
            if is_free and _is_in_range(table, column, axis):
                by_axis[axis].setdefault(pattern.sub("", words), column)
    for stem, column in by_axis[LONGITUDE].items():
        if stem in by_axis[LATITUDE]:
            yield column, by_axis[LATITUDE][stem]


def _arc(values: Array, period: float) -> tuple[float, float]:
    """The middle and the length of the shortest arc that holds all the values. The middle is
    shifted by whole periods to lie nearest to their median."""
    if not len(turned := np.unique(values % period)):
        return 0.0, 0.0
    gaps = np.diff(turned, append=turned[0] + period)
    middle = turned[gaps.argmax()] + gaps.max() / 2 - period / 2
    turns = round((np.median(values) - middle) / period)
    return float(middle + period * turns), period - gaps.max()


def cycle(table: Table, column: int, period: float) -> Fields:
    centre = _arc(table.observed(column), period)[0]
    return {column: {"periods": (period,), "turn": period, "centre": centre}}


def place(table: Table, longitude: int, latitude: int) -> Fields:
    for axis, column in [(LONGITUDE, longitude), (LATITUDE, latitude)]:
        if not _is_in_range(table, column, axis):
            raise InputError(
                f"coordinates are a longitude and then a latitude, in degrees. The {axis} "
                f"{table.name(column)!r} must have values, all within ±{LIMITS[axis]:g}."
            )
    centre, span = _arc(table.observed(longitude), TURN)
    is_polar = np.abs(table.observed(latitude)).max() > MAX_REGIONAL_LATITUDE
    periods = (TURN,) if span > MAX_REGIONAL_SPAN or is_polar else ()
    east = {"axis": LONGITUDE, "partner": latitude, "turn": TURN, "centre": centre}
    north = {"axis": LATITUDE, "partner": longitude}
    return {longitude: east | {"periods": periods}, latitude: north | {"periods": periods}}
