"""Numbers as people spell them."""

import re

import polars as pl

from rbfit.tables.readings import GAP_WORDS, TRUTHS

MIN_DISTINCT_MEASUREMENTS = 10  # fewer distinct values may be codes or grades
MEASURED_SHARE = 0.3  # distinct values per cell, above which numbers are measurements, not codes

# The pattern of a number, for each decimal mark.
SPELLINGS = {
    "point": r"^[+-]?([1-9]\d{0,2}([, ']\d{2,3})*[, ']\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$",
}
OTHER_MARK = {"point": "comma", "comma": "point"}
THOUSANDS = {"point": "[, ']", "comma": "[. ']"}
CURRENCY = r"^([+-]?)\p{Sc} ?| ?\p{Sc}$|[.,]-$"
# As accountants write a loss: (36.00), $(36.00) or 36.00-.
NEGATIVE = r"^(\p{Sc} ?)?\( ?([^()+-]+?) ?\)( ?\p{Sc}|%)?$|^([\d.,' ]*\d)-$"
FIGURE = r"\d+(?:[,.' ]\d{3}\b)*(?:[.,]\d+)?"
# Captures the text before and after a number. The latter may hold digits, as in m2 or 4.5/5.
SURROUNDED = rf"^(\D*?) ?[+-]?{FIGURE} ?((?:[^\d.:-]\D*?(?:[1-9]\d{{0,2}})?\D*)?)$"
# As in EUR 5, Rs 5, US$5 or "from 5 EUR".
MONEY = r"^([A-Z]{3} |\p{L}\p{Ll}? |\p{L}+[.\p{Sc}] ?)[+-]?([1-9]|0\b)|\d [A-Z]{3}$"
PLACEHOLDER = "…"  # stands for the number, in a unit that has both a prefix and a suffix
WORDS = TRUTHS | {sign + w: float(sign + w) for sign in ("", "-") for w in ("inf", "infinity")}
# Statistical offices flag estimated figures, as in "12.5 e", and write ":" for missing ones.
FLAG = r"(\d)(?: ?[*†‡]+| ?[(\[][a-zA-Z]{1,3}[)\]]| [bcdefprsuz]{1,3}| ?[eprEPR])$"
ABSENT = r"^:( ?[a-z]{1,3})?$"
# If one of a pair is the column's unit, the other makes a value negative.
OPPOSITES = {"N": "S", "S": "N", "E": "W", "W": "E", "CR": "DR", "DR": "CR"}
LETTER_FIRST = r"^([NSEW]) ?(\d+[.,°].*)$"
DIRECTION = r"""^\d[\d.,:°'′" ]*(N|S|E|W|CR|DR)$"""
PLACE = re.compile(r"(?i)(?<![a-z])(lat|lon|long|lng)(itude)?(?![a-z])")
ANGLE = r"""^(\d+(?:\.\d+)?)(?:[°: ]+([\d.]+)(?:['′: ]+([\d.]+))?)?[°'′" ]*$"""
CLOCK = (
    r"(?i)^(?:(-?\d+) days?,? ?\+?)?"
    r"(?:(-)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?)?$"
)
# As exports shield a value from a spreadsheet: '-4.5 or ="6.37".
SHIELD = r"""^'([^']*)$|^="?([^"]*)"?$"""
LIMIT = r"^([<>]=?|[≤≥~≈]) ?"
MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}
MAGNITUDE, ONES = rf"(\d) ?({'|'.join(MAGNITUDES)})$", "ones (from K, M, B)"
DAYS, FROM_MINUTES = "days", "days (from m:s)"


def without_gaps(cells: pl.Series, missing: tuple[str, ...] = ()) -> pl.Series:
    stripped = cells.str.strip_chars().str.replace(SHIELD, "${1}${2}")
    gaps = stripped.str.to_lowercase().is_in(list(GAP_WORDS)) | stripped.is_in(list(missing))
    return stripped.set((gaps | stripped.str.contains(ABSENT)).fill_null(True), None)


def plain(cells: pl.Series, decimal: str) -> pl.Series:
    """The fast path of `parsed`: null unless a cell is a bare number with this decimal mark."""
    if decimal == "comma":
        cells = cells.str.replace_many({".": "x", ",": "."})
    return cells.cast(pl.Float64, strict=False)


def are_plain(cells: pl.Series, decimal: str) -> bool:
    return plain(cells, decimal).count() == (cells != "").sum()


def parsed(cells: pl.Series, decimal: str, unit: str = "") -> pl.Series:
    """Text to numbers, or null where that fails. 5% is 0.05, true is 1, and times become days."""
    quick = plain(cells, decimal)
    if quick.null_count() == cells.null_count():
        return quick
    text = _bare(cells)
    if unit in OPPOSITES:
        text = text.str.to_uppercase().str.replace(LETTER_FIRST, "${2}${1}")
        sign = 1 - 2 * text.str.ends_with(OPPOSITES[unit]).cast(pl.Float64)
        text = text.str.replace(f" ?({unit}|{OPPOSITES[unit]})$", "")
        angles = _sixtieths(*text.str.replace(",", ".").str.extract_groups(ANGLE).struct.unnest())
        return sign * parsed(text, decimal).zip_with(~text.str.contains("[°:]"), angles)
    if unit in (DAYS, FROM_MINUTES):
        quick = quick.fill_null(_days(text, unit))
    # A value below a detection limit is taken as half of the limit, as is usual.
    factors = 1 - text.str.contains(r"^< ?[\d.,]").cast(pl.Float64) / 2
    text = text.str.replace(LIMIT, "")
    if unit == ONES:
        factors *= text.str.extract(MAGNITUDE, 2).replace_strict(
            MAGNITUDES, default=1.0, return_dtype=pl.Float64
        )
        text = text.str.replace(MAGNITUDE, "$1")
    sides = unit.split(PLACEHOLDER)
    text = text.str.strip_prefix(sides[0]).str.strip_suffix(sides[-1])
    text = text.str.strip_suffix(_singular(sides[-1]))
    text = (text if unit else text.str.replace(FLAG, "$1")).str.strip_chars()
    percent = text.str.ends_with("%")
    text = text.str.strip_suffix("%").str.strip_chars()
    digits = text.str.replace_all(THOUSANDS[decimal], "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False) / (1 + 99 * percent.cast(pl.Float64))
    special = text.str.to_lowercase().replace_strict(WORDS, default=None, return_dtype=pl.Float64)
    values = values.zip_with(text.str.contains(SPELLINGS[decimal]).fill_null(False), special)
    return quick.fill_null(factors * values)


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > len("lbs") else unit


def _sixtieths(*parts: pl.Series) -> pl.Series:
    whole, minutes, seconds = (part.cast(pl.Float64, strict=False) for part in parts)
    return whole + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600


def _days(text: pl.Series, unit: str) -> pl.Series:
    """A time of day or a duration, in days. "a:b" is hours and minutes, unless it ends in a
    fraction or the unit says otherwise."""
    of_minutes = r"^(-?)([0-5]?\d:\d\d" + (r"(\.\d+)?)$" if unit == FROM_MINUTES else r"\.\d+)$")
    text = text.str.replace(of_minutes, "${1}0:${2}").str.replace(r"0:(\d):", "0:0${1}:")
    days, minus, *clock, half = text.str.to_lowercase().str.extract_groups(CLOCK).struct.unnest()
    hours = _sixtieths(*clock)
    hours = (hours % 12 + 12 * (half == "p").cast(pl.Float64)).fill_null(hours)
    part, whole = hours / (24 - 48 * minus.is_not_null().cast(pl.Float64)), days.cast(pl.Float64)
    return (whole + part).fill_null(whole).fill_null(part)


def _bare(cells: pl.Series) -> pl.Series:
    text = cells.str.replace(r"(\d)([⁰¹²³⁴-⁹])", "$1^$2")  # or a footnote would become a digit
    text = text.str.normalize("NFKC").str.replace_many({"−": "-", "–": "-", "’": "'"})
    return text.str.replace(NEGATIVE, "-${2}${3}${4}").str.replace(CURRENCY, "${1}")


def common_unit(cells: pl.Series) -> str:
    """A column's unit: what stands around nearly all its numbers, as in 12 kg; the positive
    direction (N, E, CR or DR); days, for times; ones, for K and M; or else ""."""
    if are_plain(cells, "point"):
        return ""
    text = _bare(cells.drop_nulls().unique().sort().gather_every(1 + cells.n_unique() // 1000))
    if text.str.contains(CLOCK).sum() > len(text) / 2:
        are_minutes = text.str.contains(r"^(2[5-9]|[3-5]\d):\d\d$").any()
        return FROM_MINUTES if are_minutes and text.str.contains(r":.*:").any() else DAYS
    upper = text.str.to_uppercase().str.replace(LETTER_FIRST, "${2}${1}")
    letters, is_measured = upper.str.extract(DIRECTION), len(text) >= MIN_DISTINCT_MEASUREMENTS
    directions = set(letters.drop_nulls())
    are_sides = directions <= {"CR", "DR"} and letters.count() == text.str.contains(r"\p{L}").sum()
    if directions and are_sides and letters.n_unique() > 1:  # bare numbers are positive
        return "CR" if "DR" in directions else "DR"
    for unit in ("N", "E"):
        is_sure = PLACE.search(cells.name) or (len(directions) == 2 and is_measured)
        if directions and directions <= {unit, OPPOSITES[unit]} and is_sure:
            return unit
    if not is_measured:
        return ""
    sides = text.str.replace(LIMIT, "").str.extract_groups(SURROUNDED).struct.unnest().drop_nulls()
    pairs = set(sides.filter(pl.any_horizontal(pl.all() != "")).rows()) - {("", "%")}
    pairs -= {(before, _singular(after)) for before, after in pairs if _singular(after) != after}
    if len(pairs) == 1 and (sides.rows().count(pair := min(pairs)) >= 0.9 * len(text)):
        # After a word, a number may be a code, as in "SKU 12". An amount must pass two tests.
        has_fractions = 3 * text.str.contains(r"(^|\W|[A-Z]{3})\d+[.,]\d").sum() > len(text)
        is_money = text.str.contains(MONEY).sum() >= 0.9 * len(text)
        seldom_recur = 2 * cells.n_unique() > cells.count()
        if not pair[0] or has_fractions + is_money + seldom_recur >= 2:
            return PLACEHOLDER.join(filter(None, pair))
    # One letter after whole numbers may just as well name a flat or a seat.
    ends = {after for before, after in pairs if not before}
    is_scaled = ends <= {"k", "K"} or text.str.contains(r"([.,]\d+|\d{3}) ?\p{L}").any()
    return ONES if ends and ends <= set(MAGNITUDES) and is_scaled else ""
