"""Which rows of a sheet or a text are the table: its header, and its rows of data."""

import pickle
import re
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.errors import InputError, warn
from rbfit.tables.files.numbers import GAP_WORDS
from rbfit.tables.files.source import Held, Piece, Source, require_usable_names
from rbfit.tables.lazy import rows_per_piece
from rbfit.tables.table import require_few_columns
from rbfit.tables.text import folded

Row = tuple[int, list[str]]  # its number in the file, and its cells

HEAD_ROWS = 200
FIGURE = re.compile(r"\W{0,3}\d[\d\s.,:/']*(e[+-]?\d+)?\W{0,2}", re.IGNORECASE)
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def filled(cells: list[str]) -> int:
    """The width without the empty cells at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def naming_row(rows: Sequence[list[str]], wanted: Sequence[str]) -> int | None:
    """The row that holds most of the wanted names. A small number may be a position instead."""
    width = max(map(len, rows), default=0)
    names = {folded(name) for name in wanted if not (name.isdecimal() and int(name) <= width + 1)}
    scores = [(len(names & set(map(folded, row))), sum(map(bool, row))) for row in rows]
    best = max(scores, default=(0, 0))
    return scores.index(best) if best[0] else None


def _words_over_figures(row: list[str], below: Sequence[list[str]]) -> tuple[int, int]:
    """In the columns that hold figures below it, how many words a row has, and how many figures."""
    words = figures = 0
    for cell, *others in zip(row, *below[:20], strict=False):
        known = [other for other in map(str.strip, others) if other.lower() not in GAP_WORDS]
        numeric = sum(bool(FIGURE.fullmatch(other)) for other in known) >= 0.8 * len(known) > 0
        if numeric and cell.strip().lower() not in GAP_WORDS:
            is_figure = bool(FIGURE.fullmatch(cell.strip()))
            words, figures = words + (not is_figure), figures + is_figure
    return words, figures


def _header(rows: list[list[str]], wanted: Sequence[str]) -> tuple[int, bool]:
    """Where the table starts, and whether that row names its columns."""
    if (found := naming_row(rows, wanted)) is not None:
        return found, True
    width = Counter(map(len, rows)).most_common(1)[0][0]
    full = [k for k, row in enumerate(rows) if len(row) == width]
    start = next((k for k in full if sum(map(bool, rows[k])) > 1), full[0])
    words, figures = _words_over_figures(rows[start], [rows[k] for k in full if k > start])
    counts = width > 2 and rows[start] == list(map(str, range(width)))  # as pandas writes them
    by_name = not all(name.isdecimal() for name in wanted)
    return start, words > figures or counts or (by_name and not figures)


def _names(header: list[str], below: list[list[str]], name: str) -> list[str]:
    usual = Counter(map(filled, below)).most_common(1)[0][0] if below else 0
    if usual == len(header) + 1:  # R writes no name over its row names
        header = ["", *header]
    header = header[: max(filled(header), usual)]
    # pandas writes its index under no name, and reads it back under this one.
    names = [
        unicodedata.normalize("NFC", " ".join(cell.split())) or f"Unnamed: {j}"
        for j, cell in enumerate(header)
    ]
    if repeated := [cell for cell, count in Counter(names).items() if count > 1]:
        raise InputError(f"The header of {name} must name each column once: {repeated[0]!r}.")
    require_usable_names(names)
    return names


def tidied(
    rows: Iterable[Row], name: str, wanted: Sequence[str], unit: str, separator: str
) -> Source:
    rows = iter(rows)
    head: list[Row] = []
    for row in rows:
        require_few_columns(filled(row[1]))
        head.append(row)
        if len(head) >= HEAD_ROWS and filled(row[1]):
            break
    if not (present := [row for row in head if filled(row[1])]):
        raise InputError(f"{name} is empty.")
    start, named = _header([cells for _, cells in present], wanted)
    (first, header), below = present[start], [cells for _, cells in present[start + 1 :]]
    width = max(map(filled, [header, *(cells for cells in below if len(cells) == len(header))]))
    names = _names(header, below, name) if named else list(map(str, range(1, width + 1)))
    skipped = defaultdict[str, list[int]](list)
    skipped["above the table"] = [number for number, _ in present[:start]]
    first += named
    if named and len(below) > 2:
        words, figures = _words_over_figures(
            below[0], [r for r in below[1:] if len(r) >= len(names)]
        )
        if words and not figures:
            skipped["of units"].append(present[start + 1][0])
            first = present[start + 1][0] + 1

    data = _data(
        chain((row for row in head if row[0] >= first), rows), header, named, names, skipped
    )
    source = _kept(_pieces(data, names, unit, skipped), names, named, separator)
    if len(broken := skipped["with too few or too many cells"]) > max(1, source.n_rows / 2):
        raise InputError(
            f"Most rows of {name} lack the {len(names)} cells of its header, as {unit} {broken[0]}."
        )
    for reason, numbers in skipped.items():
        if numbers:
            listed = ", ".join(map(str, numbers[:5])) + ", …" * (len(numbers) > 5)
            warn(f"{len(numbers):,} row(s) {reason} are not used: {unit} {listed}.")
    return source


def _data(
    rows: Iterable[Row],
    header: list[str],
    named: bool,
    names: list[str],
    skipped: dict[str, list[int]],
) -> Iterator[Row]:
    """Without empty rows, repeated headers and the titles over those."""
    repeat = [folded(cell) for cell in header[: filled(header)]] if named else []
    waiting: list[Row] = []
    for number, cells in rows:
        width = filled(cells)
        if not width:
            if len(names) == 1:  # with one column, an empty line among others is a gap
                waiting.append((number, [""]))
            elif len(cells) > 1:
                skipped["of empty cells"].append(number)
        elif width == len(repeat) and all(map(str.__eq__, map(folded, cells), repeat)):
            skipped["that repeat the header or a title"] += [*(n for n, _ in waiting), number]
            waiting.clear()
        else:
            yield from waiting
            waiting.clear()
            if width == 1 and len(names) > 2:
                waiting.append((number, cells))
            else:
                yield number, cells
    yield from (row for row in waiting if filled(row[1]))


def _pieces(
    rows: Iterator[Row], names: list[str], unit: str, skipped: dict[str, list[int]]
) -> Iterator[Piece]:
    width, step = len(names), max(200, rows_per_piece(len(names)) // 2)
    batch = list(islice(rows, step))
    while batch:
        later = list(islice(rows, 1))
        places = np.array([number for number, _ in batch])
        whole = np.array(
            [len(cells) == width or filled(cells) <= width < len(cells) for _, cells in batch]
        )
        padded = [
            cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in batch
        ]
        columns = zip(names, zip(*padded, strict=True), strict=True)
        cells = pl.DataFrame([pl.Series(n, c, pl.String).str.strip_chars() for n, c in columns])
        piece = Piece(cells, places, unit, whole)
        if not later and _ends_with_totals(cells):
            skipped["of totals"].append(places[-1])
            piece = piece.take(np.arange(len(places) - 1))
        skipped["with too few or too many cells"] += piece.places[~piece.whole].tolist()
        yield piece
        batch = later + list(islice(rows, step - 1))


def _ends_with_totals(cells: pl.DataFrame) -> bool:
    """By a label that no other row has, or by numbers that are the sums of their columns."""
    sums = []
    for column in cells:
        if TOTAL.fullmatch(column[-1]) and (column == column[-1]).sum() == 1:
            return True
        if FIGURE.fullmatch(column[-1]) and len(column) > 5:
            values = column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
            if values[-1] and np.isfinite(values).all():
                summed = np.count_nonzero(values) > 5 and np.abs(values).max() < 1e300
                if not (summed and np.isclose(values[:-1].sum(), values[-1], 1e-4, 0)):
                    return False
                sums.append(column.name)
    return bool(sums)


def _kept(pieces: Iterator[Piece], names: list[str], named: bool, separator: str) -> Source:
    """All but the first piece wait in a temporary folder."""
    first = list(islice(pieces, 1))
    n_rows, count, folder = sum(len(piece.cells) for piece in first), 0, None
    for count, piece in enumerate(pieces, start=1):
        folder = folder or tempfile.TemporaryDirectory(prefix="rbfit-")
        Path(folder.name, str(count)).write_bytes(pickle.dumps(piece))
        n_rows += len(piece.cells)

    def loaders() -> Iterator[Held]:
        yield from map(Held, first)
        for number in range(1, count + 1):
            assert folder is not None
            yield Held(pickle.loads(Path(folder.name, str(number)).read_bytes()))

    return Source(names, named, n_rows, loaders, separator)
