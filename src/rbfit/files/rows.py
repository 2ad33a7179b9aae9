"""Heuristics that tell a row of text as a comment, a header or data, from the rows around it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rbfit.tables.readings import GAP_WORDS

Row = tuple[int, list[str]]  # its number in the file, and its cells
FIGURE = re.compile(r"\W{0,3}\d[\d\s.,:/']*(e[+-]?\d+)?\W{0,2}", re.IGNORECASE)
YEAR = re.compile(r"(19|20)\d\d")
COMMENT_MARKS = ("#", "%", "//")
SHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{4,}", re.IGNORECASE)


def filled(cells: list[str]) -> int:
    """The width without the empty cells at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def commonest(widths: Iterable[int]) -> int:
    return Counter(widths).most_common(1)[0][0]


def known(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell.lower() not in GAP_WORDS]


def are_figures(cells: Iterable[str]) -> bool:
    present = known(cells)
    return sum(bool(FIGURE.fullmatch(cell)) for cell in present) >= 0.8 * len(present) > 0


def repeats(row: list[str]) -> bool:
    return len(set(names := known(row))) < len(names)


def words_over_figures(row: list[str], below: Sequence[list[str]]) -> tuple[int, int]:
    """How many words and how many numbers a row has, in the columns that are numeric below it."""
    cells = known(
        cell for cell, *others in zip(row, *below[:20], strict=False) if are_figures(others)
    )
    figures = sum(bool(FIGURE.fullmatch(cell)) for cell in cells)
    return len(cells) - figures, figures


def are_years(row: list[str], data: list[str]) -> bool:
    """Whether a row's numbers are several years that head columns, and a row of data has none."""
    figures = list(filter(FIGURE.fullmatch, known(row)))
    return len(figures) > 1 and all(map(YEAR.fullmatch, figures)) > any(map(YEAR.fullmatch, data))


def recurs(row: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a word of a row recurs below in its column, as levels do and units do not."""
    columns = zip(row, *below, strict=False)
    return any(
        cell in others and known([cell]) and not are_figures(others) for cell, *others in columns
    )


def is_marked(cells: list[str]) -> bool:
    first = cells[0].strip() if cells else ""
    return first.startswith(COMMENT_MARKS) and not SHEET_ERROR.fullmatch(first)


@dataclass(frozen=True)
class Comments:
    """`cells in comments` tests for a row that starts with a mark and is not data (as #ff0000)."""

    width: int  # of the data
    figures: tuple[int, ...] = ()  # the numeric columns

    @classmethod
    def among(cls, rows: list[list[str]]) -> "Comments":
        plain = [row for row in rows if not is_marked(row)]
        width = commonest(map(len, plain or rows))
        full = [row for row in (plain if len(plain) > 1 else rows) if len(row) == width]
        figures = [
            j for j, cells in enumerate(zip(*full[1:][-20:], strict=True)) if are_figures(cells)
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
        present = known(cells[j] for j in self.figures)
        return bool(present) and not any(map(FIGURE.fullmatch, present))


def without_comments(rows: list[Row]) -> tuple[Comments, list[Row], list[Row]]:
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
