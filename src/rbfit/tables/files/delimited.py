"""Delimited text to rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import charset_normalizer

from rbfit.errors import InputError
from rbfit.tables.files import layout
from rbfit.tables.files.source import Source

SEPARATORS = "\t;|, "  # the first wins a tie; a space stands for runs of blanks
MOST_CELL_CHARACTERS = 1_000_000
MOST_LINE_CHARACTERS = 20_000_000
SNIFFED_BYTES = 2**24
SNIFFED_CHARACTERS = 2**21
CONSISTENT = 0.8  # of the rows have the header's width
LAST_LINE = "\ue000"  # lost only if a quote was left open


def read(file: IO[bytes], name: str, wanted: Sequence[str]) -> Source:
    start = file.read(SNIFFED_BYTES)
    start = start[: start.rfind(b"\n")] if len(start) == SNIFFED_BYTES else start
    decoded = charset_normalizer.from_bytes(
        start, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if decoded is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252, nor a known format."
        )
    file.seek(0)
    csv.field_size_limit(MOST_CELL_CHARACTERS)
    lines, head = _lines(io.TextIOWrapper(file, decoded.encoding), name), []
    for line in islice(lines, layout.HEAD_ROWS):
        head.append(line)
        if sum(map(len, head)) > SNIFFED_CHARACTERS and len(head) > 3:
            break
    if not head:
        raise InputError(f"{name} is empty.")
    head[0] = head[0].removeprefix("\ufeff")
    if declared := re.fullmatch(r'(?i)"?sep=([^"\n])"?\s*', head[0]):
        separator, head[0] = declared[1], "\n"
    else:
        separator = max(SEPARATORS, key=lambda candidate: _fitness(head, candidate, wanted))
    rows = _rows(chain(head, lines), separator, name)
    return layout.tidied(rows, name, wanted, "line", separator)


def _lines(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    try:
        while line := text.readline(MOST_LINE_CHARACTERS):
            if len(line) == MOST_LINE_CHARACTERS:
                raise InputError(f"A line of {name} passes the limit of {len(line):,} characters.")
            yield line
    except UnicodeError as error:
        raise InputError(f"{name} changes its encoding ({error}). Save it as UTF-8.") from None


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fitness(head: list[str], separator: str, wanted: Sequence[str]) -> tuple[bool, float, bool]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(row for row in _reader(head, separator) if layout.filled(row))
    if not rows:
        return False, 0.0, False
    header = layout.naming_row(rows, wanted)
    if header is None:
        width, count = Counter(map(len, rows)).most_common(1)[0]
        return False, min(CONSISTENT, count / len(rows)) * (width > 1), False
    width, below = layout.filled(rows[header]), rows[header + 1 :] or [rows[header]]
    count = sum(layout.filled(row) <= width + (width > 1) and len(row) >= width for row in below)
    return True, min(CONSISTENT, count / len(below)), width > 1


def _rows(lines: Iterable[str], separator: str, name: str) -> Iterator[layout.Row]:
    reader, line = _reader(chain(lines, [LAST_LINE]), separator), 1
    try:
        for cells in reader:
            if cells == [LAST_LINE]:
                return
            if cells and cells[-1].endswith(LAST_LINE):
                raise InputError(f"A quote opens in line {line} of {name} and never closes.")
            yield line, cells
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise InputError(f"Line {line} of {name} cannot be read: {error}.") from None
