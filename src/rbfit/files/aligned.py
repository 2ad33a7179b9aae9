"""Fixed-width text, where a word's position in the line tells its column."""

import re
from itertools import pairwise

from rbfit.files.rows import FIGURE

Span = tuple[int, int]

WORD = re.compile(r'"[^"]*"|\S+')
MARK = re.compile(r"\s*(#+|%+|//)")
PROSE = re.compile(
    r"(?i:\s(the|of|in|and|is|it|for|with|by|at|on|per|are|was|this)\s)"
    r"|[a-z][,.:;]\s|^\s*[A-Z][a-z]+( [a-z]+){3}"
)


def spans(lines: list[str], width: int) -> list[Span]:
    """Each column's character range, from the complete lines. Empty if those are not aligned."""
    full = [words for line in lines if len(words := [*WORD.finditer(line.expandtabs())]) == width]
    bounds = [(min(w.start() for w in c), max(w.end() for w in c)) for c in zip(*full, strict=True)]
    is_padded = any("  " in words[0].string.rstrip() for words in full)
    return bounds if is_padded and all(a[1] <= b[0] for a, b in pairwise(bounds)) else []


def cells(line: str, columns: list[Span]) -> list[str]:
    """Split a line into cells by position. Text may overflow its column. Empty if the words do
    not fit."""
    row, last = [""] * len(columns), -1
    for word in WORD.finditer(line.expandtabs()):
        under = [j for j, (a, b) in enumerate(columns) if a < word.end() and word.start() < b]
        text, is_taken = word[0].strip('"'), last < 0 or bool(FIGURE.fullmatch(row[last]))
        last, *others = under or [last + is_taken * (not FIGURE.fullmatch(text))]
        if not 0 <= last < len(row) or others or FIGURE.fullmatch(row[last]):
            return []
        row[last] = f"{row[last]} {text}".lstrip()
    return row


def may_be_header(comment: str, below: list[str], width: int) -> bool:
    """Whether a comment line could be the header: its words are not a sentence, and are evenly
    spaced or aligned with the columns below."""
    bare = MARK.sub(lambda mark: " " * len(mark[0]), comment, count=1)
    is_even = len({len(gap) > 1 for gap in re.findall(r"\s+", bare.strip())}) < 2
    words = WORD.findall(line := bare if len(WORD.findall(bare)) == width else comment)
    is_aligned = cells(line, spans(below, width)) == words
    return not PROSE.search(bare) and (is_aligned or (is_even and line is bare))
