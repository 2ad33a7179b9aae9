"""Finding the row or two rows that name a table's columns."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest

from rbfit.errors import InputError
from rbfit.files.rows import Row, are_years, commonest, filled, recurs, repeats, words_over_figures
from rbfit.files.source import require_usable_names
from rbfit.tables.text import name_key


def naming_row(rows: Sequence[list[str]], wanted: Sequence[str]) -> int | None:
    """The index of the row with the most wanted names, or None. Column positions do not count."""
    width = max(map(len, rows), default=0)
    names = {name_key(name) for name in wanted if not (name.isdecimal() and int(name) <= width + 1)}
    scores = []
    for row in rows:
        scores.append((len(names & set(map(name_key, row))), sum(map(bool, row))))
        if scores[-1] == (len(names), width):  # no later row can do better
            break
    best = max(scores, default=(0, 0))
    return scores.index(best) if best[0] else None


def find_header(rows: list[Row], commented: list[Row], wanted: Sequence[str]) -> tuple[Row, bool]:
    """The row where the table starts, and whether it names the columns. That may be a comment."""
    candidates = [*rows, *reversed(commented)]
    if (index := naming_row([cells for _, cells in candidates], wanted)) is not None:
        return candidates[index], True
    width = commonest(len(cells) for _, cells in rows)
    full = [row for row in rows if len(row[1]) == width]
    start = next((row for row in full if sum(map(bool, row[1])) > 1), full[0])
    below = [cells for number, cells in full if number > start[0]]
    words, figures = words_over_figures(start[1], below)
    counts = width > 2 and start[1] == list(map(str, range(width)))  # as pandas writes them
    by_name = not all(name.isdecimal() for name in wanted)
    if words > figures or counts or (by_name and not figures):
        return start, True
    above = dict(commented).get(start[0] - 1, [])
    if len(set(above)) == width > 1 and not words_over_figures(above, below)[1]:
        return (start[0] - 1, above), True
    return start, False


def completes(header: list[str], rows: list[list[str]]) -> bool:
    """Whether `rows[0]` is a second header row that fills in blank or repeated names."""
    if len(rows) < 2 or not (repeats(header) or "" in map(str.strip, header[1:])):
        return False
    words, figures = words_over_figures(rows[0], rows[1:])
    pairs = list(zip(map(str.strip, header), rows[0], strict=False))
    adds = any(
        lower.strip() and (not upper or header.count(upper) > 1) for upper, lower in pairs[1:]
    )
    are_names = (words > 1 and not figures) or are_years(rows[0], rows[1])
    return adds and are_names and not recurs(rows[0], rows[1:])


def joined(upper: list[str], lower: list[str]) -> list[str]:
    """The names of a two-row header. An upper name also covers the empty cells to its right."""
    pairs = [(a.strip(), b.strip()) for a, b in zip_longest(upper, lower, fillvalue="")]
    spread = accumulate(pairs, lambda left, p: (p[0] or left[0] * all([left[1], p[1]]), p[1]))
    return [" ".join(dict.fromkeys(filter(None, pair))) for pair in spread]


def column_names(header: list[str], below: list[list[str]], name: str) -> list[str]:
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
