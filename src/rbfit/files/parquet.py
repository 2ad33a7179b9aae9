"""A Parquet file, or a folder of them. Folders named as `year=2024` give columns too."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from rbfit.errors import InputError
from rbfit.files.source import Piece, Source, require_usable_names
from rbfit.tables.lazy import rows_per_piece

# Some damage to a file makes polars panic.
FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read(path: Path) -> Source:
    """A file's own columns come before any folder's. Folders above `path` are no part of the
    table, so theirs count only where they are asked for."""
    paths = _files(path) if path.is_dir() else [path]
    own = _scan(paths[0]).collect_schema().names()
    keys = _keys(paths).drop(own, strict=False)
    require_usable_names(names := own + keys.columns)
    inner = _keys([paths[0].relative_to(path)]).columns
    sizes = [int(_scan(file).select(pl.len()).collect().item()) for file in paths]
    step, firsts = rows_per_piece(len(names)), np.cumsum([0, *sizes]).tolist()

    def loaders() -> Iterator[partial[Piece]]:
        for k, file in enumerate(paths):
            for start in range(0, sizes[k], step):
                rows = slice(start, start + step)
                yield partial(_piece, file.resolve(), own, keys.slice(k, 1), rows, firsts[k])

    incidental = frozenset(keys.columns) - set(inner)
    return Source(names, True, sum(sizes), loaders, incidental=incidental)


def _files(folder: Path) -> list[Path]:
    """Without what writers hide, such as the unfinished work in `_temporary`."""

    def is_hidden(path: Path) -> bool:
        *folders, file = path.relative_to(folder).parts
        return file[0] in "._" or any(name[0] in "._" and "=" not in name for name in folders)

    if paths := sorted(p for p in folder.rglob("*.parquet") if p.is_file() and not is_hidden(p)):
        return paths
    raise InputError(f"The folder {folder} holds no .parquet file.")


def _keys(paths: list[Path]) -> pl.DataFrame:
    """A row for each file."""
    rows = [dict(_pairs(path)) for path in paths]
    text = [pl.Series(name, [row.get(name) for row in rows], pl.String) for name in rows[0]]
    return pl.DataFrame(list(map(_typed, text)))


def _pairs(path: Path) -> Iterator[tuple[str, str | None]]:
    for name, equals, value in (folder.partition("=") for folder in path.parent.parts):
        if name and equals:
            yield unquote(name), None if value == NO_KEY else unquote(value)


def _typed(keys: pl.Series) -> pl.Series:
    casts = (keys.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((cast for cast in casts if cast.count() == keys.count()), keys)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _piece(path: Path, names: list[str], keys: pl.DataFrame, rows: slice, first: int) -> Piece:
    try:
        cells = _scan(path)[rows].collect()[names]
    except FAILURES as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0]}") from error
    cells = cells.hstack([key.new_from_index(0, len(cells)) for key in keys])
    return Piece.of_rows(cells, first + rows.start)
