"""Weka's ARFF: declared columns, and then rows with commas, or sparse rows in braces."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from rbfit.errors import InputError
from rbfit.files import blocks
from rbfit.files.body import Body
from rbfit.files.header import require_distinct
from rbfit.files.layout import HEAD_ROWS, Layout
from rbfit.files.rows import Row
from rbfit.files.source import Source
from rbfit.files.text import Text

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)")
TOKEN = re.compile(rf"{QUOTED}|%.*|,|[^\s,%]+")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def starts(text: Text) -> bool:
    """Whether the first line that is not a comment is @relation. No line is consumed."""
    lines = []
    for line in text:
        lines.append(line)
        if (line.strip() and not line.lstrip().startswith("%")) or len(lines) > 100_000:
            break
    text.give_back(lines)
    return bool(lines and re.match(r"(?i)\s*@relation\s", lines[-1]))


def read(text: Text) -> Source:
    names, zeros, nominal = [], [], set()
    for line in map(str.strip, text):
        if line.lower().startswith("@data"):
            break
        if attribute := ATTRIBUTE.match(line):
            names.append(" ".join(_unquoted(attribute[1]).split()))
            kind = attribute[2]
            if kind.lower().startswith("relational"):
                raise InputError(f"Column {names[-1]!r} is relational, not one value a row.")
            # A value that a sparse row omits is 0, or the first level.
            zeros.append(_cells(kind[1:].partition("}")[0])[0] if kind[0] == "{" else "0")
            if kind[0] == "{":
                nominal.add(names[-1])
    if not names:
        raise InputError(f"{text.name} starts as an ARFF file, but declares no attribute.")
    require_distinct(names, text.name)
    text.give_back(head := list(islice(text, HEAD_ROWS)))
    length = sum(map(len, head)) / max(len(head), 1)
    body = Body(Layout(names, [], text.number + 1), text.name, "line")
    rows = partial(_rows_up_to, text, zeros)
    pieces = body.finished(blocks.pieces(text, body, ",", length, rows, special=b"'{%\\\t"))
    source = Source.once(names, True, pieces, ",")
    return replace(source, declared=frozenset(nominal))


def _rows_up_to(text: Text, zeros: list[str], last: int) -> Iterator[Row]:
    for line in map(str.strip, islice(text, last - text.number)):
        if line.startswith("{"):
            yield text.number, _sparse(line[1:].rpartition("}")[0], zeros)
        elif line and not line.startswith("%"):
            yield text.number, _cells(line if "," in line else line.replace("\t", ","))


def _unquoted(token: str) -> str:
    if not re.fullmatch(QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda match: ESCAPES.get(match[1], match[1]), token[1:-1])


def _words(line: str) -> list[list[str]]:
    """The unquoted words of each comma-separated cell."""
    cells: list[list[str]] = [[]]
    for token in TOKEN.findall(line):
        if token == ",":
            cells.append([])
        elif not token.startswith("%"):
            cells[-1].append(_unquoted(token))
    return cells


def _cells(line: str) -> list[str]:
    return list(map(" ".join, _words(line)))


def _sparse(line: str, zeros: list[str]) -> list[str]:
    """The cells of a sparse row. An undeclared column adds a cell, so that the row is rejected."""
    cells = list(zeros)
    for position, *words in filter(None, _words(line)):
        if not (position.isdecimal() and len(position) < 9 and int(position) < len(zeros)):
            return [*zeros, position]
        cells[int(position)] = " ".join(words)
    return cells
