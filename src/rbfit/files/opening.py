"""Telling a file's format by its content."""

import gzip
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError

from rbfit.errors import InputError
from rbfit.files import arff, delimited, excel, libsvm, parquet
from rbfit.files.source import Piece, Source
from rbfit.files.text import USUAL_ENCODING, Text, encoding_of

WORKBOOK, GZIP = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"\x1f\x8b"


@dataclass(frozen=True)
class Hints:
    wanted: Sequence[str]  # names that tell which row is the header
    sheet: str | None = None
    encoding: str | None = None
    usual_encoding: str = USUAL_ENCODING  # if none is given, and the text is not in Unicode
    by_column: bool = True  # whether a sparse file's features are needed one by one


def open_table(path: Path, hints: Hints) -> Source:
    """Open a file of any supported format, or standard input for "-". Text is read lazily."""
    name = "Standard input" if str(path) == "-" else str(path)
    with _naming_damage(name), ExitStack() as stack:
        source = _open(path, name, hints, stack)
        files = stack.pop_all()

    def loaders() -> Iterator[Callable[[], Piece]]:
        with _naming_damage(name):
            yield from source.loaders()

    weakref.finalize(loaders, files.close)
    if source.count == 0:
        raise InputError(f"{name} has a header but no rows.")
    return replace(source, loaders=loaders)


def may_be_a_workbook(path: Path) -> bool:
    if not path.is_file():
        return not path.is_dir()
    with path.open("rb") as file:
        return file.read(4).startswith((*WORKBOOK, GZIP))


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*parquet.FAILURES, CalamineError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read: {reason}") from error


def _open(path: Path, name: str, hints: Hints, stack: ExitStack) -> Source:
    if path.is_dir():
        return parquet.read(path)
    file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    if piped := not path.is_file():  # it can be read only once
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    if zipped := _start(file).startswith(GZIP):
        file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
    start = _start(file)
    if start.startswith(WORKBOOK):
        return excel.read(file, name, hints.wanted, hints.sheet)
    if start.startswith(b"PAR1"):
        return parquet.read(path, file.read() if piped or zipped else None)
    if libsvm.START.match(start):
        return libsvm.read(file, name, hints.wanted, hints.by_column)
    text = Text(file, name, hints.encoding or encoding_of(file, name, hints.usual_encoding))
    return arff.read(text) if arff.starts(text) else delimited.read(text, hints.wanted)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(2**20)
    file.seek(0)
    return start[: start.rfind(b"\n") + 1] if len(start) == 2**20 and b"\n" in start[16:] else start
