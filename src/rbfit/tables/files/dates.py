"""Dates as people spell them, to days since 1970."""

import numpy as np
import polars as pl

from rbfit.arrays import Array

ORDERS = ("ymd", "dmy", "mdy")
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(MONTHS.split(), start=1)
    for length in (3, 4, 9)
}
PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
MARK = r"(?:[-/]|[.,] ?| )"
TIME = (
    r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|([+-]\d\d):?(\d\d)?)?)?"
)
DATE = rf"^{PART}{MARK}{PART}{MARK}{PART}{TIME}$"
FIRST_YEAR_OF_TWO_DIGITS = 1969


def parsed(cells: pl.Series, order: str) -> Array:
    """NaN where a cell is no date in this order. A time with an offset becomes UTC."""
    text = cells.str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    text = text.str.replace(r"^(\d{4}[-/]\d\d)$", "${1}-1")
    *parts, hour, minute, second, half, east, east_minutes = text.str.extract_groups(
        DATE
    ).struct.unnest()
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    digits = _numbers(year.str.len_chars())
    y, m, d = _numbers(year), _numbers(month.replace(MONTH_NUMBERS)), _numbers(day)
    y = np.where(digits == 2, FIRST_YEAR_OF_TWO_DIGITS + (y - FIRST_YEAR_OF_TWO_DIGITS) % 100, y)
    valid = np.isfinite(y) & ((digits == 4) | (digits == 2)) & (m >= 1) & (m <= 12) & (d >= 1)
    months = np.where(valid, 12 * (y - 1970) + m - 1, 0).astype(np.int64)
    first, following = (
        (months + later).astype("datetime64[M]").astype("datetime64[D]").astype(float)
        for later in (0, 1)
    )
    h, minutes, seconds, zone, zone_minutes = (
        np.nan_to_num(_numbers(part)) for part in (hour, minute, second, east, east_minutes)
    )
    h = np.where(
        half.is_null().to_numpy(), h, h % 12 + 12 * (half == "pm").fill_null(False).to_numpy()
    )
    minutes = minutes - 60 * zone - np.copysign(zone_minutes, zone)
    days = first + d - 1 + (3600 * h + 60 * minutes + seconds) / 86_400
    return np.where(valid & (first + d <= following) & (h <= 24), days, np.nan)


def _numbers(cells: pl.Series) -> Array:
    return cells.cast(pl.Float64, strict=False).to_numpy()


def orders_that_fit(cells: pl.Series) -> tuple[list[str], int]:
    """The orders that read the most cells and differ in what they read, and that many."""
    if not cells.drop_nulls().head(50).str.contains(r"\d").any():
        return [], 0
    candidates = ORDERS if cells.str.contains(r"^\d{4}").any() else ORDERS[1:]
    days = {order: parsed(cells, order) for order in candidates}
    counts = {order: int(np.isfinite(values).sum()) for order, values in days.items()}
    best = [order for order in candidates if counts[order] == max(counts.values())]
    alike = all(np.array_equal(days[best[0]], days[order], equal_nan=True) for order in best)
    # With points, the day comes first wherever they are used.
    dotted = cells.str.contains(r"^\d\d?\.\d\d?\.").any()
    return best[:1] if alike or dotted else best, counts[best[0]]
