"""Dates as people spell them, to days since 1970."""

import polars as pl

from rbfit.errors import InputError
from rbfit.tables.table import MICROSECONDS_PER_DAY

ORDERS = ("ymd", "dmy", "mdy")
SHORT_YEAR_FIRST = "yymd"  # never inferred, only given by the user
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(MONTHS.split(), start=1)
    for length in (3, 4, 9)
}
PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
MARK = r"(?:[-/_]|[.,] ?| )"
TIME = (
    r"(?:(?:[t_:]|,? (?:at )?)(\d\d?)[:.-](\d\d)(?:[:.-](\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?"
)
DATE = rf"^{PART}{MARK}{PART}{MARK}{PART}\.?{TIME}$"
# Each turns a spelling into one that DATE knows.
REWRITINGS = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"^([a-z]{3}) +(\d\d?) (\d\d:[\d:.]+(?: utc| gmt| [+-]\d{4})?) (\d{4})$": "$1 $2 $4 $3",
    r"^(\d{4})(\d\d)(\d\d)($|[t _-]\d)": "${1}-${2}-${3}${4}",
    r"^(\d{4})(\d\d)(\d\d)(\d{4}|\d{6})$": "${1}-${2}-${3}t${4}",
    r"^([\d-]{10})[t _-](\d\d)(\d\d)(\d\d)": "${1}t${2}:${3}:${4}",
    r"^([\d-]{10})[t _-](\d\d)(\d\d)": "${1}t${2}:${3}",
    r"^([\d-]{10})t(\d\d)$": "${1}t${2}:00",
    r"^(\d\d?)([a-z]{3})(\d{4}|\d\d)\b": "$1 $2 $3",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": "${1}-${2}-${3}",
    r"^(\d{4}[-/]\d\d)$": "${1}-1",
    r"^([a-z]{3,9}|\d\d)[ /-](\d{4})$": "${2}-${1}-1",
}
ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}  # by their length
YEAR_1000 = -354_285  # in days
FIRST_YEAR_OF_TWO_DIGITS = 1969
SERIALS = (25_569, 73_051)  # a spreadsheet's numbers for 1970-01-01 and 2100-01-01


def _days(times: pl.Series) -> pl.Series:
    return times.dt.epoch("us") / MICROSECONDS_PER_DAY


def plain(cells: pl.Series, style: str) -> pl.Series:
    """The fast path of `parsed`: days for cells in the user's format or, without one, in the ISO
    format of the first cell. Other cells are null."""
    if "%" in style:
        try:
            return _days(cells.str.to_datetime(style, time_unit="us", strict=False))
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{style!r} is no usable format of a date: {reason}") from None
    first = cells.drop_nulls().first()
    if not isinstance(first, str) or len(first) not in ISO_FORMATS:
        return pl.Series(values=[None], dtype=pl.Float64).new_from_index(0, len(cells))
    spelling = ISO_FORMATS[len(first)].replace(" ", "T" if "T" in first else " ")
    days = _days(cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False))
    return days.set(
        ((days < YEAR_1000) | (cells.str.len_bytes() != len(first))).fill_null(False), None
    )


def by_order(cells: pl.Series) -> pl.DataFrame:
    """A column of days for each order, null where a cell is no date in it. A time with an offset
    becomes UTC."""
    text = pl.col("cell").str.normalize("NFKC").str.to_lowercase()
    for spelling, known in REWRITINGS.items():
        text = text.str.replace(spelling, known)
    names = ["a", "b", "c", "hour", "minute", "second", "fraction", "half", "sign", "zone", "more"]
    parts = text.str.extract_groups(DATE).struct.rename_fields(names).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    of_twelve = number("hour") % 12 + 12 * (pl.col("half") == "pm").cast(pl.Int64)
    hour = of_twelve.fill_null(number("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    east = (60 * number("zone") + number("more")) * sign
    fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64, strict=False)
    seconds = 3600 * hour + 60 * (number("minute") - east) + number("second")
    time = pl.when(hour <= 24).then(10**6 * seconds + fraction.fill_null(0))

    def days(year: str, month: str, day: str, short: bool = True) -> pl.Expr:
        digits, first = pl.col(year).str.len_chars(), FIRST_YEAR_OF_TWO_DIGITS
        y = pl.col(year).cast(pl.Int64, strict=False)
        y = pl.when(digits == 4).then(y).when((digits == 2) & short).then(first + (y - first) % 100)
        iso = pl.concat_str(y, pl.col(month).replace(MONTH_NUMBERS), pl.col(day), separator="-")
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
        )
    )


def parsed(cells: pl.Series, style: str) -> tuple[pl.Series, pl.Series]:
    """Days since 1970 by this order or format, or else by the only order that fits a cell; and a
    mask of the cells for which that swapped day and month."""
    dmy, mdy, nothing = pl.col("dmy"), pl.col("mdy"), pl.lit(None, pl.Float64)
    own = pl.col(style) if style in (*ORDERS, SHORT_YEAR_FIRST) else nothing
    dotted = pl.lit(is_dotted(cells))
    only = pl.when(dmy.is_null() | mdy.is_null() | (dmy == mdy) | dotted).then(
        pl.coalesce(dmy, mdy)
    )
    in_figures = pl.lit(~cells.str.contains(r"[a-zA-Z]{3}"))
    days, swapped = by_order(cells).select(
        days=pl.coalesce(own, "ymd", only),
        swapped=own.is_null() & only.is_not_null() & in_figures & (style in ORDERS[1:]),
    )
    if style in ORDERS:  # a spreadsheet saves an unformatted date as a serial number
        serial = cells.cast(pl.Float64, strict=False)
        days = days.fill_null(
            serial.set(~serial.is_between(*SERIALS).fill_null(False), None) - SERIALS[0]
        )
    return days, swapped


def is_dotted(cells: pl.Series) -> pl.Series:
    """True for dates written with points, such as 31.12.2024, where the day always comes first."""
    return cells.str.contains(r"^\d\d?\. ?\d\d?\.")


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
