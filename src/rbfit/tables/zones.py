"""Time zones. A date is held on the local clock of training, since cycles follow that clock.

A zone is a name such as "Europe/Berlin", or the offsets from UTC that were seen, in minutes and
with the commonest first, such as "+60 +120". Without one it is "".
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.table import MICROSECONDS_PER_DAY

UTC = "UTC"
MINUTES_PER_DAY = 1440
SUMMER_TIME = 60


def of_offsets(offsets: Array) -> str:
    """NaN stands for a time without one."""
    found, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
    if len(found) and not found.any():
        return UTC
    return " ".join(f"{minutes:+.0f}" for minutes in found[np.argsort(-counts, kind="stable")])


def named(name: str, offsets: Array) -> str:
    """The zone of that name, unless the name is only some library's."""
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        return of_offsets(offsets)


def on_clock(days: Array, offsets: Array, zone: str) -> Array:
    """Local times with these offsets, on the zone's clock. One without is on it already."""
    if not zone or np.isnan(offsets).all():
        return days
    utc = days - offsets / MINUTES_PER_DAY
    if zone[0] in "+-":
        seen = np.array(zone.split(), float)
        # An hour's difference is the same place in another season, unless it is UTC.
        is_local = np.isin(offsets, seen) | (
            (abs(offsets - seen[0]) <= SUMMER_TIME) & (offsets != 0)
        )
        own = np.where(is_local, offsets, seen[0])
    else:
        own = _offsets(utc, UTC, zone)
    return np.where(np.isnan(offsets), days, days + (own - offsets) / MINUTES_PER_DAY)


def moved(days: Array, source: str, zone: str) -> Array:
    """From one zone's clock to another's."""
    if not source or source == zone:
        return days
    if source[0] in "+-":
        return on_clock(days, np.full(len(days), float(source.split()[0])), zone)
    return on_clock(days, -_offsets(days, source, UTC), zone)


def _offsets(days: Array, source: str, zone: str) -> Array:
    """In minutes, by how much the zone's clock is ahead at these times on the source's."""
    if source == zone:
        return np.zeros(len(days))
    import polars as pl

    ticks = pl.Series(np.round(days * MICROSECONDS_PER_DAY), nan_to_null=True).cast(pl.Int64)
    times = ticks.cast(pl.Datetime("us")).dt.replace_time_zone(
        source, ambiguous="earliest", non_existent="null"
    )
    there = times.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return ((there.dt.epoch("us") - ticks) / 60e6).to_numpy()
