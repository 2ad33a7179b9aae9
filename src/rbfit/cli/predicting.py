"""`rbfit predict`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from rbfit.cli import columns, output
from rbfit.cli.flags import ClassFlags, FileFlags
from rbfit.cli.results import Results, Wanted
from rbfit.errors import InputError
from rbfit.estimators.saved import Saved
from rbfit.files.source import Piece
from rbfit.tables.drift import watching
from rbfit.tables.spool import Item
from rbfit.tables.table import Table


def predict(
    model_path: Path,
    data: Path,
    flags: FileFlags,
    path: Path | None,
    wanted: Wanted,
    rule: ClassFlags,
    keep: list[str] | None,
) -> None:
    output.require_writable(path, model_path, data)
    flags.require_a_workbook(data)
    results_of = Results(saved := Saved.read(model_path), wanted, rule)
    source, reader = columns.for_model(saved.model, saved.notes.file, data, flags, False, keep=keep)
    kept = columns.named(source, keep)

    def read(piece: Piece) -> tuple[Piece, Table]:
        if piece.whole.any():
            return piece, watch(reader.table(piece.usable()))
        return piece, reader.table(Piece.of_rows(piece.cells.clear(1)))

    def predicted(piece: Piece, table: Table) -> pl.DataFrame:
        """A malformed row keeps its place in the output, with no prediction."""
        results = results_of(table)
        if clashing := set(kept) & set(results.columns):
            raise InputError(f"--keep cannot keep {min(clashing)!r}: the output has that column.")
        rows = pl.Series(np.cumsum(piece.whole) - 1).set(pl.Series(~piece.whole), None)
        return pl.DataFrame(
            [*(piece.cells[name] for name in kept), *(c.gather(rows) for c in results)]
        )

    with watching(saved.model.watch()) as watch:
        output.write(starmap(predicted, _prefetched(map(read, source.pieces()))), path)


def _prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """The same items. Another thread computes the next while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
