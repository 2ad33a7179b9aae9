"""Comparing the user's text, and keeping it from acting on a terminal or a spreadsheet."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
FORMULA = re.compile(r"(?![+-]?[\d., ]*([eE][+-]?\d+)?%?$)\s*[=+\-@]")


def folded(text: str) -> str:
    """The same for spellings that differ in case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def matched(
    wanted: Sequence[str], present: Sequence[str], taken: Collection[str] = ()
) -> dict[str, str]:
    """For each wanted name that is present, its spelling there. Another spelling counts if it is
    the only one, and is neither wanted nor `taken` as it stands."""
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
    """A column's name, folded, and without the mark of a header that is written as a comment."""
    return folded(name).removeprefix("#").lstrip() or folded(name)


def listed(items: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, items[:most])) + ", …" * (len(items) > most)


def counted(count: float, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def spreadsheet_cell(text: str) -> str:
    return ("'" if FORMULA.match(text) else "") + printable(text)
