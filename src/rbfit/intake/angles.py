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
# Within these, in degrees, a map is as good as the sphere, and its axes get widths of their own.
MAX_REGIONAL_SPAN, MAX_REGIONAL_LATITUDE = 150.0, 85.0

Fields = dict[int, dict[str, Any]]  # of a `Number`, by column


def _known(table: Table, column: int) -> Array:
    return table.values[~np.isnan(table.values[:, column]), column]


def _is_in_range(table: Table, column: int, axis: str) -> bool:
    values = _known(table, column)
    return bool(len(values) and np.abs(values).max() <= LIMITS[axis])


def named_places(table: Table, taken: set[int]) -> Iterator[tuple[int, int]]:
    """Pairs whose names differ only in saying longitude and latitude, as do their ranges."""
    found: dict[str, dict[str, int]] = {LONGITUDE: {}, LATITUDE: {}}
    for column, name in enumerate(table.names or ()):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        for axis, pattern in NAMES.items():
            is_free = (
                column not in {*taken, *table.levels, *table.dates}
                if pattern.search(words)
                else False
            )
            if is_free and _is_in_range(table, column, axis):
                found[axis].setdefault(pattern.sub("", words), column)
    for rest, column in found[LONGITUDE].items():
        if rest in found[LATITUDE]:
            yield column, found[LATITUDE][rest]


def _arc(values: Array, period: float) -> tuple[float, float]:
    """The middle and the length of the shortest arc that holds them all. Of the ways to write that
    middle, it takes the one nearest to most values."""
    if not len(turned := np.unique(values % period)):
        return 0.0, 0.0
    gaps = np.diff(turned, append=turned[0] + period)
    middle = turned[gaps.argmax()] + gaps.max() / 2 - period / 2
    return float(
        middle + period * round((np.median(values) - middle) / period)
    ), period - gaps.max()


def cycle(table: Table, column: int, period: float) -> Fields:
    centre = _arc(_known(table, column), period)[0]
    return {column: {"periods": (period,), "turn": period, "centre": centre}}


def place(table: Table, longitude: int, latitude: int) -> Fields:
    for axis, column in [(LONGITUDE, longitude), (LATITUDE, latitude)]:
        if not _is_in_range(table, column, axis):
            raise InputError(
                f"coordinates are a longitude and then a latitude, in degrees. The {axis} "
                f"{table.name(column)!r} must have values, all within ±{LIMITS[axis]:g}."
            )
    centre, span = _arc(_known(table, longitude), TURN)
    is_polar = np.abs(_known(table, latitude)).max() > MAX_REGIONAL_LATITUDE
    periods = (TURN,) if span > MAX_REGIONAL_SPAN or is_polar else ()
    east = {"axis": LONGITUDE, "partner": latitude, "turn": TURN, "centre": centre}
    north = {"axis": LATITUDE, "partner": longitude}
    return {longitude: east | {"periods": periods}, latitude: north | {"periods": periods}}
