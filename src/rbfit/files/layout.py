"""Finding the header, the comments and the first data row of a sheet or a text file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rbfit.errors import InputError, warn
from rbfit.files.source import require_usable_names
from rbfit.tables.readings import GAP_WORDS
from rbfit.tables.table import require_few_columns
from rbfit.tables.text import listed, name_key

Row = tuple[int, list[str]]  # its number in the file, and its cells

HEAD_ROWS = 200
MAX_ROWS_OF_UNITS = 4
FIGURE = re.compile(r"\W{0,3}\d[\d\s.,:/']*(e[+-]?\d+)?\W{0,2}", re.IGNORECASE)
COMMENT_MARKS = ("#", "%", "//")
SHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{4,}", re.IGNORECASE)


@dataclass(frozen=True)
class Comments:
    """Tests rows for comments: those that start with a mark, unless they fit as data (#ff0000)."""

    width: int  # of the data
    figures: tuple[int, ...] = ()  # the numeric columns

    @classmethod
    def among(cls, rows: list[list[str]]) -> "Comments":
        plain = [row for row in rows if not is_marked(row)]
        width = commonest(map(len, plain or rows))
        full = [row for row in (plain if len(plain) > 1 else rows) if len(row) == width]
        figures = [
            j for j, cells in enumerate(zip(*full[1:][-20:], strict=True)) if _figures(cells)
        ]
        is_a_code = 2 * sum(map(is_marked, full)) > len(full)  # as in #1, #2 and so on
        return cls(width, tuple(j for j in figures if j or not is_a_code))

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == self.width or filled(cells) <= self.width < len(cells)

    def __contains__(self, cells: list[str]) -> bool:
        if not is_marked(cells):
            return False
        if not self.fits(cells) or 0 in self.figures:
            return True
        known = _known(cells[j] for j in self.figures)
        return bool(known) and not any(map(FIGURE.fullmatch, known))


@dataclass(frozen=True)
class Layout:
    names: list[str]  # positions from 1, if there is no header
    header: list[str]  # as it is written; empty if there is none
    first: int  # the number of the first row that may be data
    comments: Comments | None = None
    skipped: dict[str, list[int]] = field(default_factory=dict)  # rows' numbers, by the reason
    units: Sequence[list[str]] = ()  # the rows between the header and the data
    short: int = 0  # the usual row width, if most rows omit trailing text columns


def filled(cells: list[str]) -> int:
    """The width without the empty cells at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def is_marked(cells: list[str]) -> bool:
    first = cells[0].strip() if cells else ""
    return first.startswith(COMMENT_MARKS) and not SHEET_ERROR.fullmatch(first)


def commonest(widths: Iterable[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


def _known(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell.lower() not in GAP_WORDS]


def _figures(cells: Iterable[str]) -> bool:
    known = _known(cells)
    return sum(bool(FIGURE.fullmatch(cell)) for cell in known) >= 0.8 * len(known) > 0


def naming_row(rows: Sequence[list[str]], wanted: Sequence[str]) -> int | None:
    """The index of the row with the most wanted names, or None. Column positions do not count."""
    width = max(map(len, rows), default=0)
    names = {name_key(name) for name in wanted if not (name.isdecimal() and int(name) <= width + 1)}
    scores = [(len(names & set(map(name_key, row))), sum(map(bool, row))) for row in rows]
    best = max(scores, default=(0, 0))
    return scores.index(best) if best[0] else None


def _words_over_figures(row: list[str], below: Sequence[list[str]]) -> tuple[int, int]:
    """How many words and how many numbers a row has, in the columns that are numeric below it."""
    cells = _known(
        cell for cell, *others in zip(row, *below[:20], strict=False) if _figures(others)
    )
    figures = sum(bool(FIGURE.fullmatch(cell)) for cell in cells)
    return len(cells) - figures, figures


def _recurs(row: list[str], below: Sequence[list[str]]) -> bool:
    """Whether most of a row's words recur below in their columns, as levels do and units do not."""
    again = [
        cell in others
        for cell, *others in zip(row, *below, strict=False)
        if _known([cell]) and not _figures(others)
    ]
    return 2 * sum(again) > len(again)


def _header(rows: list[Row], commented: list[Row], wanted: Sequence[str]) -> tuple[Row, bool]:
    """The row where the table starts, and whether it names the columns. That may be a comment."""
    candidates = [*rows, *reversed(commented)]
    if (found := naming_row([cells for _, cells in candidates], wanted)) is not None:
        return candidates[found], True
    width = commonest(len(cells) for _, cells in rows)
    full = [row for row in rows if len(row[1]) == width]
    start = next((row for row in full if sum(map(bool, row[1])) > 1), full[0])
    below = [cells for number, cells in full if number > start[0]]
    words, figures = _words_over_figures(start[1], below)
    counts = width > 2 and start[1] == list(map(str, range(width)))  # as pandas writes them
    by_name = not all(name.isdecimal() for name in wanted)
    if words > figures or counts or (by_name and not figures):
        return start, True
    above = dict(commented).get(start[0] - 1, [])
    if len(set(above)) == width > 1 and not _words_over_figures(above, below)[1]:
        return (start[0] - 1, above), True
    return start, False


def _names(header: list[str], below: list[list[str]], name: str) -> list[str]:
    usual = commonest(map(filled, below)) if below else 0
    if usual == len(header) + 1:  # R writes no name over its row names
        header = ["", *header]
    header = header[: max(filled(header), usual)]
    # pandas writes its index under no name, and reads it back under this one.
    names = [
        unicodedata.normalize("NFC", " ".join(cell.split())) or f"Unnamed: {j}"
        for j, cell in enumerate(header)
    ]
    require_distinct(names, name)
    return names


def require_distinct(names: list[str], name: str) -> None:
    if repeated := [cell for cell, count in Counter(names).items() if count > 1]:
        raise InputError(f"The header of {name} must name each column once: {repeated[0]!r}.")
    require_usable_names(names)


def _without_comments(rows: list[Row]) -> tuple[Comments, list[Row], list[Row]]:
    """The test for comments, the other rows, and the comments that are as wide as a header."""
    comments, others, commented = Comments.among([cells for _, cells in rows]), [], []
    for number, cells in rows:
        if cells not in comments:
            others.append((number, cells))
        elif cells[0] in COMMENT_MARKS and len(cells) == comments.width + 1:  # as in "# a b c"
            commented.append((number, cells[1:]))
        elif len(cells) == comments.width:
            commented.append((number, cells))
    return comments, others, commented


def find_layout(head: list[Row], name: str, wanted: Sequence[str], is_text: bool) -> Layout:
    if not (rows := [row for row in head if filled(row[1])]):
        raise InputError(f"{name} is empty.")
    require_few_columns(max(filled(cells) for _, cells in rows))
    comments, others, commented = _without_comments(rows)
    if not (is_text and others):
        others, commented = rows, []
    (start, header), named = _header(others, commented, wanted)
    below = [row for row in others if row[0] > start]
    skipped = {"above the table": [number for number, _ in others if number < start]}
    if not named:
        alike = (cells for _, cells in below if len(cells) == len(header))
        names = list(map(str, range(1, max(map(filled, [header, *alike])) + 1)))
        return Layout(names, [], start, comments if is_text else None, skipped)
    names = _names(header, table := [cells for _, cells in below], name)
    if start in dict(commented):
        warn(f"The comment in line {start} is taken as the header: {listed(names, 12)}.")
    units = _units(table)
    skipped["of units"] = [number for number, _ in below[: len(units)]]
    first, short = max([start, *skipped["of units"]]) + 1, _short(table[len(units) :], len(names))
    return Layout(names, header, first, comments if is_text else None, skipped, units, short)


def _units(rows: list[list[str]]) -> list[list[str]]:
    """The leading rows of units, which have only words in the columns that are numeric below."""

    def is_units(row: list[str], below: list[list[str]]) -> bool:
        words, figures = _words_over_figures(row, below)
        return words > (len(below) < 2) and not figures and not _recurs(row, below)

    for count in range(min(MAX_ROWS_OF_UNITS, len(rows) - 1), 0, -1):
        width = commonest(map(len, rows[count:]))
        if all(is_units(row, [r for r in rows[count:] if len(r) >= width]) for row in rows[:count]):
            return rows[:count]
    return []


def _short(rows: list[list[str]], width: int) -> int:
    usual = commonest([*map(len, rows), width])
    ends = [cells[-1] for cells in rows if len(cells) == usual]
    extra = [cell for cells in rows if len(cells) == width for cell in cells[usual:]]
    return usual if extra and _figures(ends) and not any(map(FIGURE.fullmatch, extra)) else 0
