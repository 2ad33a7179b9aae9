"""Matching names, and escaping text for terminals and spreadsheets."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
FORMULA = re.compile(r"(?![+-]?[\d., ]*([eE][+-]?\d+)?%?$)\s*[=+\-@]")


def folded(text: str) -> str:
    """A key that ignores case, extra whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def matched(
    wanted: Sequence[str], present: Sequence[str], taken: Collection[str] = ()
) -> dict[str, str]:
    """Map each wanted name to its spelling in `present`, if it has one. An inexact match counts
    only if it is unique, and is not itself in `wanted` or `taken`."""
    exact, alike = set(present), defaultdict(list)
    if exact.issuperset(wanted):
        return {name: name for name in wanted}
    for name in exact - {*wanted, *taken}:
        alike[name_key(name)].append(name)
    rivals = [name_key(name) for name in wanted if name not in exact]
    return {
        name: name if name in exact else alike[key][0]
        for name in wanted
        for key in [name_key(name)]
        if name in exact or len(alike[key]) == rivals.count(key) == 1
    }


def name_key(name: str) -> str:
    """A key for matching a column's name: folded, and without the # of a commented header."""
    return folded(name).removeprefix("#").lstrip() or folded(name)


def listed(items: Sequence[object], max_items: int = 5) -> str:
    return ", ".join(map(str, items[:max_items])) + ", …" * (len(items) > max_items)


def counted(count: float, noun: str) -> str:
    """A count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def readable(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, or more where that avoids an exponent."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def columns_of(rows: Sequence[Sequence[str]]) -> str:
    """The rows as text in aligned columns, for a terminal."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_cell(text: str) -> str:
    return ("'" if FORMULA.match(text) else "") + printable(text)
