"""Dates as people spell them, to days since 1970."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from rbfit.tables import zones
from rbfit.tables.calendar import USUAL_FIRST_YEAR, first_year_around, month_of
from rbfit.tables.readings import Reading
from rbfit.tables.table import MICROSECONDS_PER_DAY

ORDERS = ("ymd", "dmy", "mdy")
SHORT_YEAR_FIRST = "yymd"  # never inferred, only given by the user
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(MONTHS.split(), start=1)
    for length in (3, 4, 9)
}
PART = r"(\d{1,4}|[a-z]{3,9}|q[1-4])(?:st|nd|rd|th)?"
MARK = r"(?:[-/_]|[.,] ?| )"
TIME = (
    r"(?:(?:t|[\W_]{1,3}(?:(?:at|t) )?)(\d\d?)[:.h-](\d\d)(?:[:.-](\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?"
    r" ?[(\[]?(?:[a-z]{1,4}t|msk|uhr|h|utc|[a-z]+(?:/[a-z_-]+)+)?[)\]]?)?"  # a zone in letters
)
DATE = rf"^{PART}{MARK}{PART}{MARK}{PART}\.?{TIME}$"
GROUPS = "a b c hour minute second fraction half utc sign zone more"
IN_FIGURES = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
# Each rewrites another spelling into one that DATE matches.
REWRITINGS = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    rf"^(?:\D{{1,12}} |fy|\[)({IN_FIGURES}|\d{{4}} ?q|\d\d/[a-z])": "$1",  # a leading label
    r" ?(\*+|[(\[]\p{L}{1,9}[)\]])$| of\b": "",
    rf"^({IN_FIGURES}) ?(?:[/–-]|to) ?(?:{IN_FIGURES})$": "$1",  # a period is its first day
    r"^([a-z]{3}) +(\d\d?) (\d\d:[\d:.]+(?: [a-z]{3,5}| [+-]\d{4})?) (\d{4})$": "$1 $2 $4 $3",
    r"^(\d{4})(\d\d)(\d\d)($|[t _-]\d)": "${1}-${2}-${3}${4}",
    r"^(\d{4})(\d\d)(\d\d)(\d{4}|\d{6})$": "${1}-${2}-${3}t${4}",
    r"^([\d-]{10})[t _-](\d\d)(\d\d)(\d\d)": "${1}t${2}:${3}:${4}",
    r"^([\d-]{10})[t _-](\d\d)(\d\d)": "${1}t${2}:${3}",
    r"^([\d-]{10})t(\d\d)$": "${1}t${2}:00",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)\b": "$1 $2 $3",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": "${1}-${2}-${3}",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$": "${1}-${2}-1",
    r"^(\d{4}[-/.]\d\d)$": "${1}-1",
    r"^([a-z]{3,9}|\d\d?)[.,]?[ ./-](\d{4})$": "${2}-${1}-1",
    r"^([a-z]{3})(\d{4})$": "${2}-${1}-1",
    r"^([a-z]{3,9})(?:-| ')(\d\d)$": "1 $1 $2",
    r"^(\d{4}),? *[ /-]?([a-z]{3,9})$": "${1}-${2}-1",
    r"^(?:week|wk|[ck]?w)\.? ?(\d\d?)\W{1,2}(\d{4})$": "${2}w${1}",
    r"^(\d{4})[ -]?m(\d\d?)$": "${1}-${2}-1",
    r"^(?:q([1-4])|([1-4])q)[ /-]?(\d{4})$": "${3}q${1}${2}",
    r"^(\d{4})[ :/_-]?(q[1-4])$": "${1}-${2}-1",
}
# Months such as 03.2024 or 2024.03, which also look like decimals.
DOTTED_MONTH = r"^((0[1-9]|1[0-2])\.(19|20)\d\d|(19|20)\d\d\.(0[1-9]|1[0-2]))$"
QUARTERS = {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
WEEK = r"^(\d{4})[ -]?w(\d\d?)(?:-?([1-7]))?$"
# Directives left to `strptime`, since polars reads them differently or ignores the century window.
SLOW_DIRECTIVES = re.compile(r"%[zZyfUW]")
ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}  # by their length
YEAR_1000 = -354_285  # in days
FIRST_MIDDLE_YEAR = 1945  # if all years have two digits, their middle is put in 1945 to 2044
MAX_SURVEYED = 20_000  # distinct cells that are read to find the zone and the century
# Ticks per day in each kind of Unix time. Values from 2001 to 2039 are recognized by their size.
UNIX = {"Unix time": 86_400, "Unix time in ms": 86_400_000}
UNIX_DAYS = (11_323, 25_567)
SERIALS = (25_569, 73_051)  # a spreadsheet's numbers for 1970-01-01 and 2100-01-01


def _days(times: pl.Series) -> pl.Series:
    return times.dt.epoch("us") / MICROSECONDS_PER_DAY


def plain(cells: pl.Series, style: str) -> pl.Series:
    """The fast path of `parsed`: days for cells in the user's format or, without one, in the ISO
    format of the first cell. Other cells are null."""
    if style in UNIX:
        return cells.cast(pl.Float64, strict=False) / UNIX[style]
    if "%" in style:
        with suppress(pl.exceptions.PolarsError):
            if not SLOW_DIRECTIVES.search(style):
                days = _days(cells.str.to_datetime(style, time_unit="us", strict=False))
                return days.set((days < YEAR_1000).fill_null(False), None)  # polars' %Y accepts 23
    first = None if "%" in style else cells.drop_nulls().first()
    if not isinstance(first, str) or len(first) not in ISO_FORMATS:
        return pl.Series(values=[None], dtype=pl.Float64).new_from_index(0, len(cells))
    spelling = ISO_FORMATS[len(first)].replace(" ", "T" if "T" in first else " ")
    days = _days(cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False))
    return days.set(
        ((days < YEAR_1000) | (cells.str.len_bytes() != len(first))).fill_null(False), None
    )


def by_order(cells: pl.Series, first_year: int = USUAL_FIRST_YEAR) -> pl.DataFrame:
    """A frame with a column of local days for each date order, null where a cell does not parse,
    and a column of UTC offsets in minutes."""
    text = pl.col("cell").str.normalize("NFKC").str.to_lowercase()
    for spelling, rewritten in REWRITINGS.items():
        text = text.str.replace(spelling, rewritten)
    week = text.str.extract_groups(WEEK).struct
    of_week = pl.concat_str(week[0], week[1], week[2].fill_null("1"), separator=" ")
    text = of_week.str.to_date("%G %V %u", strict=False).cast(pl.String).fill_null(text)
    parts = text.str.extract_groups(DATE).struct.rename_fields(GROUPS.split()).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    of_twelve = number("hour") % 12 + 12 * (pl.col("half") == "pm").cast(pl.Int64)
    hour = of_twelve.fill_null(number("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    has_offset = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
    offset = pl.when(has_offset).then((60.0 * number("zone") + number("more")) * sign)
    fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64, strict=False)
    seconds = 3600 * hour + 60 * number("minute") + number("second")
    time = pl.when(hour <= 24).then(10**6 * seconds + fraction.fill_null(0))

    def days(year: str, month: str, day: str, short: bool = True) -> pl.Expr:
        digits, first = pl.col(year).str.len_chars(), first_year
        y = pl.col(year).cast(pl.Int64, strict=False)
        y = pl.when(digits == 4).then(y).when((digits == 2) & short).then(first + (y - first) % 100)
        iso = pl.concat_str(
            y, pl.col(month).replace(MONTH_NUMBERS | QUARTERS), pl.col(day), separator="-"
        )
        midnight = iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        return (midnight.dt.epoch("us") + time) / MICROSECONDS_PER_DAY

    return (
        cells.to_frame("cell")
        .select(parts)
        .select(
            ymd=days("a", "b", "c", short=False),
            yymd=days("a", "b", "c"),
            dmy=days("c", "b", "a"),
            mdy=days("c", "a", "b"),
            offset=offset,
        )
    )


def _by_format(cells: pl.Series, style: str, first_year: int) -> pl.DataFrame:
    """A frame of local "days" and UTC "offset" minutes, by the `strptime` format `style`."""

    def read(cell: str | None) -> tuple[datetime | None, float | None]:
        try:
            time = datetime.strptime(cell or "", style)
            if "%y" in style:
                time = time.replace(first_year + (time.year - first_year) % 100)
        except (ValueError, re.error):
            return None, None
        offset = time.utcoffset()
        return time.replace(tzinfo=None), None if offset is None else offset.total_seconds() / 60

    schema = {"days": pl.Datetime("us"), "offset": pl.Float64()}
    times = pl.DataFrame(list(map(read, cells)), schema, orient="row")
    return times.with_columns(days=_days(times["days"]))


def parsed(cells: pl.Series, reading: Reading) -> tuple[pl.Series, pl.Series]:
    """Days since 1970 by the reading's order or format, or else by the only order that fits a cell;
    and a mask of the cells for which that swapped day and month."""
    days, swapped, offsets = _local(cells, reading.style, reading.first_year)
    moved = zones.on_clock(days.to_numpy(), offsets.to_numpy(), reading.zone)
    return pl.Series(moved, nan_to_null=True), swapped


def with_zone_and_century(cells: pl.Series, reading: Reading) -> Reading:
    """The reading with the cells' zone, and the 100-year window that keeps their dates together."""
    days = plain(cells := cells.drop_nulls(), reading.style).drop_nulls().to_numpy()
    if len(days) == len(cells):
        return replace(reading, first_year=first_year_around(days))
    cells = cells.unique().sort()
    cells = cells.gather_every(1 + len(cells) // MAX_SURVEYED)
    (early, _, offsets), (late, _, _) = (_local(cells, reading.style, y) for y in (1900, 2000))
    if (early == late).any():  # some years have four digits
        first_year = first_year_around(early.filter(early == late).to_numpy())
    elif len(years := np.unique(month_of(early.drop_nulls().to_numpy()) // 12 + 70)):
        gaps = np.diff(years, append=years[0] + 100)
        middle = int(years[gaps.argmax()] - (100 - gaps.max()) // 2)
        first_year = FIRST_MIDDLE_YEAR + (middle - FIRST_MIDDLE_YEAR) % 100 - 49
    else:
        return reading
    return replace(reading, zone=zones.of_offsets(offsets.to_numpy()), first_year=first_year)


def _local(cells: pl.Series, style: str, first_year: int) -> tuple[pl.Series, pl.Series, pl.Series]:
    """As `parsed`, but in each cell's local time, and with the UTC offsets as a third series."""
    table = by_order(cells, first_year).with_columns(formatted=pl.lit(None, pl.Float64))
    if "%" in style:
        times = _by_format(cells, style, first_year)
        offsets = times["offset"].fill_null(table["offset"])
        table = table.with_columns(formatted=times["days"], offset=offsets)
    dmy, mdy = pl.col("dmy"), pl.col("mdy")
    preferred = pl.col(style if style in (*ORDERS, SHORT_YEAR_FIRST) else "formatted")
    dotted = pl.lit(is_dotted(cells))
    is_unambiguous = dmy.is_null() | mdy.is_null() | (dmy == mdy) | dotted
    fallback = pl.when(is_unambiguous).then(pl.coalesce(dmy, mdy))
    in_figures = pl.lit(~cells.str.contains(r"[a-zA-Z]{3}"))
    days, swapped = table.select(
        days=pl.coalesce(preferred, "ymd", fallback),
        swapped=preferred.is_null() & fallback.is_not_null() & in_figures & (style in ORDERS[1:]),
    )
    if style in ORDERS:  # a spreadsheet saves an unformatted date as a serial number
        serial = cells.cast(pl.Float64, strict=False)
        days = days.fill_null(
            serial.set(~serial.is_between(*SERIALS).fill_null(False), None) - SERIALS[0]
        )
    return days, swapped, table["offset"]


def unix_style(cells: pl.Series) -> str:
    """The key of `UNIX` under which all these numbers are recent times, or "" if none fits."""
    counts = cells.cast(pl.Float64, strict=False)
    fits = (s for s, ticks in UNIX.items() if (counts / ticks).is_between(*UNIX_DAYS).all())
    return next(fits, "") if 0 < counts.count() == cells.count() else ""


def is_dotted(cells: pl.Series) -> pl.Series:
    """True for dates written with points, such as 31.12.2024, where the day always comes first."""
    return cells.str.contains(r"^(\D{1,12} )?\d\d?\. ?\d\d?\.")


def orders_that_fit(cells: pl.Series) -> list[str]:
    """The date orders that parse the most cells and give different dates. Empty if none fits."""
    if not cells.str.contains(r"\d").any():
        return []
    if (plain(cells, "").is_not_null() | (cells == "")).all():
        return ["ymd"]
    days = by_order(cells.unique().str.strip_chars())
    most = max(days[order].count() for order in ORDERS[1:])
    if not most:
        return ["ymd"] * bool(days["ymd"].count())
    best = [order for order in ORDERS[1:] if days[order].count() == most]
    return best[:1] if days["dmy"].equals(days["mdy"]) or is_dotted(cells).any() else best
