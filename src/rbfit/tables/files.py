"""CSV and Parquet files to polars frames. A CSV's cells stay text here."""

import gzip
import re
import zlib
from collections import Counter
from pathlib import Path

import charset_normalizer
import polars as pl

from rbfit.errors import InputError, warn

SEPARATORS = ",;\t|"


def read_frame(path: Path) -> pl.DataFrame:
    data = path.read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        frame = pl.read_parquet(data) if data.startswith(b"PAR1") else _read_csv(data, path)
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error
    if frame.is_empty():
        raise InputError(f"{path} has a header but no rows.")
    return frame


def _read_csv(data: bytes, path: Path) -> pl.DataFrame:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{path} is neither CSV nor Parquet.")
    text = str(decoded).replace("\r\n", "\n").replace("\r", "\n").lstrip("\n")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    unquoted_header = re.sub(r'"[^"]*"', "", text[: 2**20]).partition("\n")[0]
    separator = max(SEPARATORS, key=unquoted_header.count)
    cells = pl.read_csv(text.encode(), has_header=False, separator=separator, infer_schema=False)
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    if cells.width > 1:  # with one column, an empty line is a row with a gap
        cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    if cells.is_empty():
        raise InputError(f"{path} is empty.")

    # pandas writes its index under no name, and reads it back under this one.
    names = [name or f"Unnamed: {j}" for j, name in enumerate(cells.row(0))]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The first row of {path} must name each column once: {repeated[0]!r}.")
    if re.fullmatch(r"(grand )?(totals?|sum):?", cells[-1, 0] or "", re.IGNORECASE):
        warn(f"The last row of {path} starts with {cells[-1, 0]!r}, and is read as data.")
    return cells.slice(1).rename(dict(zip(cells.columns, names, strict=True)))
