"""What the text in a file's column means: numbers, gaps or categories."""

import polars as pl

from rbfit.errors import InputError, warn

GAP_WORDS = ["", "?", "na", "n/a", "nan", "null", "#n/a", "#div/0!"]
DECIMAL_COMMA = r"^[+-]?\d+(,\d+)?([eE][+-]?\d+)?$"
THOUSANDS_COMMA = r"^[+-]?([1-9]\d{0,2}(,\d{3})+|\d{1,3})(\.\d+)?$"
NUMBER_WITH_MARKS = r"^[^\w\s]{0,2}\s?\d[\d\s.,']*\D{0,8}$"  # as in $5, 3 750 or 12 kg
MOST_STRAY_WORDS = 0.05  # of the cells in a column of numbers
FEWEST_DISTINCT_MEASUREMENTS = 10


def categories(column: pl.Series) -> pl.Series:
    return _without_gap_words(column).cast(pl.Categorical) if column.dtype == pl.String else column


def numbers(column: pl.Series) -> pl.Series:
    """A few stray words become gaps, with a warning. More are an error."""
    if column.dtype != pl.String:
        return column
    cells = _without_gap_words(column)
    parsed = _parse(cells)
    stray = (parsed.is_null() & cells.is_not_null()).arg_true()
    if len(stray):
        where = f"Column {column.name!r} holds {cells[stray[0]]!r} in row {stray[0] + 1}"
        if len(stray) > max(1, MOST_STRAY_WORDS * cells.count()):
            raise InputError(f"{where}, where a number is needed.")
        warn(f"{where}. {len(stray)} cell(s) that are not numbers are read as gaps.")
    return parsed


def infer(column: pl.Series) -> pl.Series:
    """Numbers where the text spells them, and otherwise categories."""
    if column.dtype != pl.String:
        return column
    cells = _without_gap_words(column)
    parsed = _parse(cells)
    n_words = cells.count() - parsed.count()
    # A word among a few numbers, such as "5+" after 1 to 4, is a level.
    measured = parsed.n_unique() >= FEWEST_DISTINCT_MEASUREMENTS
    if n_words == 0 or (measured and n_words <= max(1, MOST_STRAY_WORDS * cells.count())):
        return numbers(column)
    figures = cells.filter(cells.str.contains(NUMBER_WITH_MARKS))
    if len(figures) > cells.count() / 2 and figures.n_unique() >= FEWEST_DISTINCT_MEASUREMENTS:
        warn(
            f"Column {column.name!r} is read as categories, because of cells such as "
            f"{cells.filter(parsed.is_null()).drop_nulls()[0]!r}. Numbers need to be plain."
        )
    return cells.cast(pl.Categorical)


def _without_gap_words(column: pl.Series) -> pl.Series:
    is_gap = column.str.to_lowercase().is_in(GAP_WORDS)
    return pl.select(pl.when(~is_gap).then(column).alias(column.name)).to_series()


def _parse(cells: pl.Series) -> pl.Series:
    plain = cells.cast(pl.Float64, strict=False)
    with_comma = cells.filter(cells.str.contains(r"^[+-]?\d[\d.]*,[\d,.eE+-]+$"))
    if with_comma.is_empty():
        return plain
    decimal = with_comma.str.contains(DECIMAL_COMMA).all()
    thousands = with_comma.str.contains(THOUSANDS_COMMA).all()
    if decimal and cells.str.contains(r"\d\.\d").any():
        decimal = False
    if decimal and thousands:
        raise InputError(
            f"In column {cells.name!r}, the comma of {with_comma[0]!r} may mark decimals or "
            "thousands. Save the file with decimal points and no thousands marks."
        )
    if decimal or thousands:
        cells = cells.str.replace_all(",", "." if decimal else "", literal=True)
    return cells.cast(pl.Float64, strict=False)
