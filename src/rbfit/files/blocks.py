"""The body of delimited text. polars parses each block of lines that holds only plain rows."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from rbfit.files.body import Body
from rbfit.files.rows import Row
from rbfit.files.source import Piece
from rbfit.files.text import Text

MAX_CELL_CHARACTERS = 1_000_000  # so that a stray quote cannot swallow a whole file
MAX_BLOCK_CHARACTERS = 2**24  # bounds the memory where lines are long
MAX_EMPTY_COLUMNS = 1000  # past the header, each of which polars would have to parse


def pieces(
    text: Text,
    body: Body,
    separator: str,
    line_length: float,
    rows_up_to: Callable[[int], Iterator[Row]],
    special: bytes = b"",
) -> Iterator[Piece]:
    """Yield the rows in pieces. A block that is irregular or has a `special` character is put
    back, and read row by row with `rows_up_to(last line)`."""
    size = min(MAX_BLOCK_CHARACTERS, max(1, round(body.step * line_length)))
    while (first := text.number + 1) and (block := text.block(size)):
        last, cells = text.number, None
        if not any(character in block for character in special):
            cells = _parsed(block, last + 1 - first, separator, body.layout.names, body.numbers)
        if cells is not None and body.is_plain(cells):
            yield Piece(cells, np.arange(first, last + 1), "line", np.ones(len(cells), bool))
        else:
            text.give_back([line + "\n" for line in block[:-1].decode().split("\n")])
            yield from body.one_by_one(rows_up_to(last))


def _parsed(
    block: bytes, n_lines: int, separator: str, names: list[str], numbers: set[str]
) -> pl.DataFrame | None:
    """Parse a block with polars. None if any line lacks a cell, or has a nonempty extra one."""
    if separator == " ":
        series = pl.Series([block.decode()]).str.replace_all(r"[ \t]{2,}|\t", " ")
        tidy = series.str.replace_all(r"(?m)^ | $", "")[0].encode()
        if b'"' in block and tidy != block:  # the collapsed blanks may have been inside quotes
            return None
        block = tidy
    if not _is_regular(block, separator):
        return None
    # polars rejects long rows but silently pads short ones, so count the separators.
    width, uneven = divmod(_count_separators(block, separator) + n_lines, n_lines)
    if uneven or not len(names) <= width <= len(names) + MAX_EMPTY_COLUMNS:
        return None
    types = [pl.Float64 if name in numbers else pl.String for name in names]
    schema = {str(j): types[j] if j < len(names) else pl.String for j in range(width)}
    header = separator.join(schema).encode() + b"\n"  # or polars would sniff the user's first cell
    try:
        cells = pl.read_csv(header + block, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        if not numbers:
            return None
        numbers.clear()  # later blocks are likely to have words among their numbers too
        return _parsed(block, n_lines, separator, names, numbers)
    if len(cells) != n_lines or any(column.count() for column in cells.get_columns()[len(names) :]):
        return None
    cells = cells.select(pl.nth(range(len(names))))
    cells.columns = names
    return cells.with_columns(pl.col(pl.String).str.strip_chars().fill_null(""))


def _is_regular(block: bytes, separator: str) -> bool:
    """Whether a block's lines are short, and its quotes enclose whole cells within one line."""
    if not separator.isascii():
        return False
    starts = range(0, len(block), MAX_CELL_CHARACTERS // 2)
    if any(block.find(b"\n", start, start + starts.step) < 0 for start in starts):
        return False
    mark = re.escape(separator)
    cells = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)[{mark}\n])*$'
    return b'"' not in block or bool(pl.Series([block.decode()]).str.contains(cells)[0])


def _count_separators(content: bytes, separator: str) -> int:
    """The number of separators outside quotes."""
    characters = np.frombuffer(content, np.uint8)
    separates = characters == ord(separator)
    if b'"' in content:
        separates &= ~np.logical_xor.accumulate(characters == ord('"'))
    return int(np.count_nonzero(separates))
