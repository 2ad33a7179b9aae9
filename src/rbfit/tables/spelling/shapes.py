"""Telling unreadable numbers and dates from codes, by the shapes of a column's cells.

A shape is a cell with 0 for each number in it: "57.7 ± 6.4" and "25 ± 3" have the same one."""

import polars as pl

from rbfit.tables.spelling.dates import MONTH_NUMBERS
from rbfit.tables.spelling.numbers import FIGURE, MEASURED_SHARE, MIN_DISTINCT_MEASUREMENTS

SURVEYED_CELLS = 2000  # enough to tell the common shapes
MANY_VALUES = (12, 40)  # up to 12 distinct values may be levels, and over 40 never are
MAX_SHAPES, MOST = 8, 0.9  # this many shapes must cover this share of the cells
# CODE fits C536, #1001, 25D, +49 30, 58560-1952, 10.0.25.202. WHOLE_CODE adds PC 17599, 12 Elm St.
CODE = r"^\W*(\p{L}+[-_]?0)|^#|^0[a-c\p{Lu}]$|0[-._:x\p{Lu}]0|^\+0 "
WHOLE_CODE = rf"{CODE}|^\W*\p{{Lu}}|^0 \p{{Lu}}\p{{Ll}}+ "
YEAR = r"(?:19|20)\d\d"
MONTH_NAME = (
    rf"^(?:\d\d?\W{{0,2}}(?:de )?)?(\p{{L}}{{3,}})(?:\W{{1,2}}(?:de )?{YEAR}\b|\.?-\d\d$)"
    rf"|^{YEAR}\W{{1,2}}(\p{{L}}{{3,}})\W*\d{{0,2}}\W?$"
)


def _surveyed(cells: pl.Series) -> pl.Series:
    return cells.gather_every(1 + len(cells) // SURVEYED_CELLS)


def _are_varied(cells: pl.Series) -> bool:
    fewest, most = MANY_VALUES
    return cells.n_unique() > min(max(MEASURED_SHARE * len(cells), fewest), most)


def _are_few(shapes: pl.Series) -> bool:
    return shapes.unique_counts().top_k(MAX_SHAPES).sum() >= MOST * len(shapes)


def look_like_numbers(cells: pl.Series) -> bool:
    """Whether most cells are a number with one of a few prefixes or suffixes. A whole number must
    start its cell. Whole numbers, and cells with several numbers, must vary as measurements do."""
    shapes = (cells := _surveyed(cells)).str.replace_all(FIGURE, "0")
    figures = cells.str.extract(FIGURE, 0).drop_nulls()
    are_whole = 3 * figures.str.contains(r"[.,]").sum() <= len(figures)
    count = shapes.str.contains(r"^[^\w\[]{0,3}0" if are_whole else r"^\D{0,16}0").sum()
    if 2 * count <= len(cells) or cells.n_unique() < MIN_DISTINCT_MEASUREMENTS:
        return False
    odd = shapes.filter(shapes.str.contains("0") & (shapes != "0"))
    if 2 * odd.str.contains(WHOLE_CODE if are_whole else CODE).sum() > len(odd):
        return False
    if (are_whole or odd.str.contains("0.*0").any()) and not _are_varied(cells):
        return False
    return 2 * (shapes == "0").sum() > len(cells) or _are_few(shapes)


def look_like_dates(cells: pl.Series) -> bool:
    """Whether the cells are a year and small numbers among the same words, as in KW 01/2019."""
    shapes = (cells := _surveyed(cells)).str.replace_all(r"\d+", "0")
    rest = cells.str.replace_all(rf"(^|\D){YEAR}(\D|$)", " ")
    fits = (rest != cells) & rest.str.contains(r"^\D*(\d\d?\D+)*\d\d?\D*$")
    fits &= ~cells.str.contains(r"\.[a-z]{3,4}$|\d[A-Z]\d")  # a file's name, or a code
    return fits.sum() >= MOST * len(cells) and _are_few(shapes) and _are_varied(cells)


def unknown_month(cells: pl.Series) -> str | None:
    """An example cell if the column holds dates with month names not in English, or else None."""
    groups = (cells := _surveyed(cells)).str.to_lowercase().str.extract_groups(MONTH_NAME).struct
    words = groups[0].fill_null(groups[1])
    names = set(words.drop_nulls())
    is_like = len(names) == 12 or sum(name[:3] in MONTH_NUMBERS for name in names) > 1
    unknown = cells.filter(~words.is_in(list(MONTH_NUMBERS)).fill_null(True))
    fits = len(unknown) and is_like and len(names) <= 12 and 2 * words.count() > len(cells)
    return unknown[0] if fits else None
