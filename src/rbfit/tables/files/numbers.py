"""Numbers as people spell them."""

import polars as pl

GAP_WORDS = {
    "",
    "?",
    "na",
    "n/a",
    "nan",
    "<na>",
    "null",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
}
FEWEST_DISTINCT_MEASUREMENTS = 10

# By the decimal mark.
SPELLINGS = {
    "point": r"^[+-]?([1-9]\d{0,2}([, ']\d{2,3})*[, ']\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?([eE][+-]?\d+)?$",
}
THOUSANDS = {"point": "[, ']", "comma": "[. ']"}
CURRENCY = r"^([+-]?)\p{Sc} ?| ?\p{Sc}$"
UNIT = r"\d ?([\p{L}°][\p{L}/°]*[23]?)$"


def without_gaps(cells: pl.Series) -> pl.Series:
    stripped = cells.str.strip_chars()
    return stripped.set(stripped.str.to_lowercase().is_in(list(GAP_WORDS)).fill_null(True), None)


def parsed(cells: pl.Series, decimal: str, unit: str = "") -> pl.Series:
    """Null where a cell spells no number. 5% is 0.05, and true and false are 1 and 0."""
    if decimal == "point":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    text = _plain(cells).str.strip_suffix(unit).str.strip_chars()
    percent = text.str.ends_with("%")
    text = text.str.strip_suffix("%").str.strip_chars()
    digits = text.str.replace_all(THOUSANDS[decimal], "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False) / (1 + 99 * percent.cast(pl.Float64))
    words = {"true": 1.0, "false": 0.0, "inf": float("inf"), "infinity": float("inf")}
    words |= {f"-{word}": -value for word, value in words.items() if word.startswith("inf")}
    special = text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Float64)
    return values.zip_with(text.str.contains(SPELLINGS[decimal]).fill_null(False), special)


def _plain(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.replace_many({"−": "-", "’": "'"})
    return text.str.replace(CURRENCY, "${1}")


def common_unit(cells: pl.Series) -> str:
    """What stands behind nearly every figure of a column of measurements, as in 12 kg."""
    units = _plain(cells.drop_nulls()).str.extract(UNIT)
    if units.count() < 0.9 * len(units) or cells.n_unique() < FEWEST_DISTINCT_MEASUREMENTS:
        return ""
    return str(units.drop_nulls()[0]) if units.drop_nulls().n_unique() == 1 else ""
