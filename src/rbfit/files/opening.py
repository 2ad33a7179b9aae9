"""Telling a file's format by its content."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError

from rbfit.errors import InputError
from rbfit.files import arff, delimited, excel, libsvm, pandas_types, parquet, records, totals
from rbfit.files.source import Hints, Piece, Source
from rbfit.files.text import Text, encoding_of
from rbfit.tables.text import listed

ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
DAMAGE = (CalamineError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, EOFError)
NO_TABLE = r"(?i)/$|(^|/)(\.|__MACOSX|(readme|licen[cs]e)\b)"  # archive members to ignore
# The formats that polars reads whole, by the pattern of their first bytes.
FRAMES: dict[bytes, Callable[[bytes], pl.DataFrame]] = {
    rb"ARROW1": pl.read_ipc,
    rb"(?s)\xff{4}...\0": pl.read_ipc_stream,
    rb"Obj\x01": lambda content: pl.read_avro(io.BytesIO(content)),
}
# These are refused, each with the function of pandas that reads it.
FOREIGN = {
    rb"FEA1": ("a Feather file of version 1", "read_feather(FILE)"),
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\0": ("a Stata file", "read_stata(FILE)"),
    rb"\$FL[23]@\(#\)": ("an SPSS file", "read_spss(FILE)"),
    rb"HEADER RECORD\*{7}LIB|\0{12}\xc2\xea\x81\x60": ("a SAS file", "read_sas(FILE)"),
    rb"(?i)\s*<(!doctype html|html|table|head|body|meta)\b": ("HTML", "read_html(FILE)[0]"),
    rb"(?i)\s*<\?xml\b": ("XML", "read_xml(FILE)"),
}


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
        return bool(re.match(b"|".join([ZIP, OLD_WORKBOOK, *COMPRESSIONS]), file.read(8)))


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*parquet.FAILURES, *DAMAGE) as error:
        if getattr(error, "filename", None):  # an OSError's message already names the file
            raise
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read: {reason}") from error


def _open(path: Path, name: str, hints: Hints, stack: ExitStack) -> Source:
    if path.is_dir():
        return _sifted(parquet.read(path))
    file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    if piped := not path.is_file():  # it can be read only once
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
    start, stored = _start(file), file
    for mark, module in COMPRESSIONS.items():
        if re.match(mark, start):
            file = stack.enter_context(module.open(file))
    if start.startswith(ZIP):
        file = _only_table(file, name, stack)
    if (start := _start(file)).startswith((ZIP, OLD_WORKBOOK)):
        return excel.read(file, name, hints)
    if start.startswith(b"PAR1"):
        return _sifted(parquet.read(path, file.read() if piped or file is not stored else None))
    if start.startswith(b"ARROW1") and b'"pandas_version"' in start and find_spec("pyarrow"):
        return _sifted(parquet.read(path, pandas_types.as_parquet(file.read(), name)))
    for pattern, read in FRAMES.items():
        if re.match(pattern, start):
            return _sifted(Source.whole(Piece.of_rows(read(file.read()))))
    if re.match(records.START, start):
        cells = records.read(file.read().removeprefix(BOM_UTF8), name)
        return _sifted(Source.whole(Piece.of_rows(cells)))
    for pattern, (kind, call) in FOREIGN.items():
        if re.match(pattern, start):
            raise InputError(
                f"{name} is {kind}, which rbfit does not read. Save it as CSV from its program, or "
                f"in Python: pandas.{call}.to_csv('rows.csv', index=False)"
            )
    if libsvm.START.match(start):
        return libsvm.read(file, name, hints.wanted, hints.by_column)
    text = Text(file, name, hints.encoding or encoding_of(file, name, hints.usual_encoding))
    return arff.read(text) if arff.starts(text) else delimited.read(text, hints)


def _sifted(source: Source) -> Source:
    """A typed file's source. If it is short, it is read now, and held without its totals."""
    if not 0 < source.n_rows <= totals.SEARCHED_ROWS:
        return source
    try:
        rest = Source.whole(Piece.join(list(totals.without_totals(source.pieces()))))
    except (InputError, pl.exceptions.PolarsError):  # in a column that may never be used
        return source
    return replace(source, count=rest.count, loaders=rest.loaders)


def _only_table(file: IO[bytes], name: str, stack: ExitStack) -> IO[bytes]:
    """The one file in a zip archive, or the archive itself if it is a workbook."""
    members = (archive := stack.enter_context(zipfile.ZipFile(file))).namelist()
    if {"[Content_Types].xml", "xl/workbook.xml", "mimetype"} & set(members):
        return file
    members = [member for member in members if not re.search(NO_TABLE, member)]
    if len(members) != 1:
        raise InputError(
            f"{name} is a zip archive of {len(members)} files, not of one table: "
            f"{listed(members)}. Unpack the one that you want."
        )
    try:
        return stack.enter_context(archive.open(members[0]))
    except RuntimeError as error:  # it has a password, or another method of compression
        raise InputError(f"{name} is a zip archive that cannot be read: {error}") from None


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(2**20)
    file.seek(0)
    if len(start) == 2**20 and b"\n" in start[16:]:
        start = start[: start.rfind(b"\n") + 1]
    return start.removeprefix(BOM_UTF8)
