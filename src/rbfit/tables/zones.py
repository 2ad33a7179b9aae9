"""Time zones. A date is held on the local clock of training, since cycles follow that clock.

A zone is a name such as "Europe/Berlin", or the offsets from UTC that were seen, in minutes and
with the commonest first, such as "+60 +120". Without one it is "".
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.table import MICROSECONDS_PER_DAY

UTC = "UTC"
MINUTES_PER_DAY = 1440
SUMMER_TIME = 60  # minutes


def of_offsets(offsets: Array) -> str:
    """The zone for these UTC offsets, in minutes. NaN marks a time that has no offset."""
    distinct, counts = np.unique(offsets[~np.isnan(offsets)], return_counts=True)
    if len(distinct) and not distinct.any():
        return UTC
    return " ".join(f"{minutes:+.0f}" for minutes in distinct[np.argsort(-counts, kind="stable")])


def named(name: str, offsets: Array) -> str:
    """`name` if `zoneinfo` knows it, and otherwise the zone for these UTC offsets."""
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        return of_offsets(offsets)


def on_clock(days: Array, offsets: Array, zone: str) -> Array:
    """Local times with these UTC offsets, converted to `zone`. A NaN offset means no change."""
    if not zone or np.isnan(offsets).all():
        return days
    utc = days - offsets / MINUTES_PER_DAY
    if zone[0] in "+-":
        seen = np.array(zone.split(), float)
        # An offset within an hour of the commonest is taken as daylight saving, unless it is UTC.
        is_seasonal = (abs(offsets - seen[0]) <= SUMMER_TIME) & (offsets != 0)
        new_offsets = np.where(np.isin(offsets, seen) | is_seasonal, offsets, seen[0])
    else:
        new_offsets = _offsets(utc, UTC, zone)
    return np.where(np.isnan(offsets), days, days + (new_offsets - offsets) / MINUTES_PER_DAY)


def moved(days: Array, source: str, zone: str) -> Array:
    """Times in the zone `source`, converted to `zone`."""
    if not source or source == zone:
        return days
    if source[0] in "+-":
        return on_clock(days, np.full(len(days), float(source.split()[0])), zone)
    return on_clock(days, -_offsets(days, source, UTC), zone)


def _offsets(days: Array, source: str, zone: str) -> Array:
    """The minutes by which `zone` is ahead of `source`, at these local times of `source`."""
    if source == zone:
        return np.zeros(len(days))
    import polars as pl

    ticks = pl.Series(np.round(days * MICROSECONDS_PER_DAY), nan_to_null=True).cast(pl.Int64)
    times = ticks.cast(pl.Datetime("us")).dt.replace_time_zone(
        source, ambiguous="earliest", non_existent="null"
    )
    converted = times.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return ((converted.dt.epoch("us") - ticks) / 60e6).to_numpy()
