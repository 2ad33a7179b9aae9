"""Telling a file's format by its content, and reading the formats that have no lines to tidy."""

import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from rbfit.errors import InputError
from rbfit.tables.files import delimited, excel
from rbfit.tables.files.source import Piece, Source, require_usable_names
from rbfit.tables.lazy import rows_per_piece
from rbfit.tables.table import require_few_columns

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
LIBSVM = re.compile(
    rb"(\s*(#.*|[-+.\deE]+)\r?\n)*[-+.\deE]+([ \t]+\d+:[-+.\deE]+)+[ \t]*(#.*)?(\r?\n|$)"
)
MOST_LIBSVM_CELLS = 500_000_000
# Some damage to a Parquet file makes polars panic.
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def open_table(path: Path, wanted: Sequence[str], sheet: str | None = None) -> Source:
    """The `wanted` names tell which row is the header. The path "-" is standard input."""
    name = "Standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            source = _open(path, name, wanted, sheet, stack)
    except (*POLARS_FAILURES, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from error
    if not source.n_rows:
        raise InputError(f"{name} has a header but no rows.")
    return source


def _open(
    path: Path, name: str, wanted: Sequence[str], sheet: str | None, stack: ExitStack
) -> Source:
    if path.is_dir():
        visible = (p for p in path.rglob("*.parquet") if p.is_file() and p.name[0] not in "._")
        if not (paths := sorted(visible)):
            raise InputError(f"The folder {name} holds no .parquet file.")
        return _parquet(paths)
    file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    if piped := not path.is_file():  # it can be read only once
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    if zipped := _start(file).startswith(b"\x1f\x8b"):
        file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
    start = _start(file)
    if start.startswith(WORKBOOK):
        return excel.read(file.read(), name, wanted, sheet)
    if sheet is not None:
        raise InputError(f"--sheet is for Excel files, and {name} is none.")
    if start.startswith(b"PAR1"):
        if piped or zipped:
            return Source.of(Piece.of_rows(pl.read_parquet(file.read())), named=True)
        return _parquet([path])
    if LIBSVM.match(start):
        return _libsvm(file, name, wanted)
    return delimited.read(file, name, wanted)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(2**20)
    file.seek(0)
    return start[: start.rfind(b"\n") + 1] if len(start) == 2**20 and b"\n" in start[16:] else start


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=True)


def _parquet(paths: list[Path]) -> Source:
    """Folders named as `year=2024` give columns too."""
    names = _scan(paths[0]).collect_schema().names()
    require_usable_names(names)
    sizes = [int(_scan(path).select(pl.len()).collect().item()) for path in paths]
    step = rows_per_piece(len(names))

    def loaders() -> Iterator[partial[Piece]]:
        for path, size, first in zip(paths, sizes, np.cumsum([0, *sizes]), strict=False):
            for start in range(0, size, step):
                yield partial(_parquet_piece, path.resolve(), names, start, step, int(first))

    return Source(names, True, sum(sizes), loaders)


def _parquet_piece(path: Path, names: list[str], start: int, step: int, first: int) -> Piece:
    try:
        return Piece.of_rows(_scan(path).slice(start, step).collect()[names], first + start)
    except POLARS_FAILURES as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error


def _libsvm(file: IO[bytes], name: str, wanted: Sequence[str]) -> Source:
    """The label is column 1, so feature j is column j + 1. A feature 0 is column 0."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y = load_svmlight_file(file, zero_based=True)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{name} starts as a LIBSVM file, but cannot be read: {error}") from None
    known = [int(column) for column in wanted if column.isdecimal() and len(wanted) > 1]
    require_few_columns(width := max([X.shape[1], *known]))
    if width * len(y) > MOST_LIBSVM_CELLS:
        raise InputError(
            f"{name} has {width * len(y):,} cells, zeros included. The limit is "
            f"{MOST_LIBSVM_CELLS:,}."
        )
    X.resize(len(y), width)
    dense = X.toarray(order="F")
    columns = {"1": y} | {str(j + 1): dense[:, j] for j in range(1, width)}
    if dense[:, 0].any() or "0" in wanted:
        columns["0"] = dense[:, 0]
    return replace(Source.of(Piece.of_rows(pl.DataFrame(columns)), named=False), is_sparse=True)
