"""Numbers as people spell them."""

import polars as pl

from rbfit.tables.readings import GAP_WORDS, TRUTHS

FEWEST_DISTINCT_MEASUREMENTS = 10

# By the decimal mark.
SPELLINGS = {
    "point": r"^[+-]?([1-9]\d{0,2}([, ']\d{2,3})*[, ']\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$",
}
OTHER_MARK = {"point": "comma", "comma": "point"}
THOUSANDS = {"point": "[, ']", "comma": "[. ']"}
CURRENCY = r"^([+-]?)\p{Sc} ?| ?\p{Sc}$"
# As accountants write a loss: (36.00), $(36.00) or 36.00-.
NEGATIVE = r"^(\p{Sc} ?)?\( ?([^()+-]+?) ?\)( ?\p{Sc}|%)?$|^([\d.,' ]*\d)-$"
UNIT = r"\d ?([\p{L}°][\p{L}/°]*[23]?)$"
WORDS = TRUTHS | {sign + w: float(sign + w) for sign in ("", "-") for w in ("inf", "infinity")}


def without_gaps(cells: pl.Series, missing: tuple[str, ...] = ()) -> pl.Series:
    stripped = cells.str.strip_chars()
    gaps = stripped.str.to_lowercase().is_in(list(GAP_WORDS)) | stripped.is_in(list(missing))
    return stripped.set(gaps.fill_null(True), None)


def plain(cells: pl.Series, decimal: str) -> pl.Series:
    """The quick part of `parsed`: null unless a cell is digits and this decimal mark."""
    if decimal == "comma":
        cells = cells.str.replace_many({".": "x", ",": "."})
    return cells.cast(pl.Float64, strict=False)


def are_plain(cells: pl.Series, decimal: str) -> bool:
    return plain(cells, decimal).count() == (cells != "").sum()


def parsed(cells: pl.Series, decimal: str, unit: str = "") -> pl.Series:
    """Null where a cell spells no number. 5% is 0.05, and true and false are 1 and 0."""
    quick = plain(cells, decimal)
    if quick.null_count() == cells.null_count():
        return quick
    text = _bare(cells).str.strip_suffix(unit).str.strip_chars()
    percent = text.str.ends_with("%")
    text = text.str.strip_suffix("%").str.strip_chars()
    digits = text.str.replace_all(THOUSANDS[decimal], "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False) / (1 + 99 * percent.cast(pl.Float64))
    special = text.str.to_lowercase().replace_strict(WORDS, default=None, return_dtype=pl.Float64)
    values = values.zip_with(text.str.contains(SPELLINGS[decimal]).fill_null(False), special)
    return quick.fill_null(values)


def _bare(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.replace_many({"−": "-", "’": "'"})
    return text.str.replace(NEGATIVE, "-${2}${3}${4}").str.replace(CURRENCY, "${1}")


def common_unit(cells: pl.Series) -> str:
    """What stands behind nearly every figure of a column of measurements, as in 12 kg."""
    units = _bare(cells.drop_nulls()).str.extract(UNIT)
    if units.count() < 0.9 * len(units) or cells.n_unique() < FEWEST_DISTINCT_MEASUREMENTS:
        return ""
    return str(units.drop_nulls()[0]) if units.drop_nulls().n_unique() == 1 else ""
