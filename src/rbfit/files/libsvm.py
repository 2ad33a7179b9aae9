"""LIBSVM's sparse rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import polars as pl

from rbfit.errors import InputError
from rbfit.files.source import Held, Piece, Source
from rbfit.tables import sparse
from rbfit.tables.table import MAX_COLUMNS, require_few_columns

START = re.compile(
    rb"(\s*(#.*|[-+.\deE]+([ \t]+qid:\d+)?)\r?\n)*"
    rb"[-+.\deE]+([ \t]+qid:\d+)?([ \t]+\d+:[-+.\deE]+)+[ \t]*(#.*)?(\r?\n|$)"
)
MAX_CELLS = 500_000_000  # 4 GB as floats
PACKED = ("features from 0", "features from 1")


def read(file: IO[bytes], name: str, wanted: Sequence[str], by_column: bool) -> Source:
    """The label is column 1, so feature j is column j + 1. Feature 0 is column 0, and query ids
    are the column qid. A wide file's features are packed into one sparse column, unless they are
    needed `by_column` and fit in a dense table."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y, queries = load_svmlight_file(file, zero_based=True, query_id=True)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{name} starts as a LIBSVM file, but cannot be read: {error}") from None
    others = {"qid": queries} if len(queries) == len(y) else {}
    if (first := _first_packed(X, wanted, by_column)) is not None:
        rows = X[:, first:]
        source = _source({"1": y, PACKED[first]: sparse.packed(rows)} | others)
        return replace(source, packed={PACKED[first]: rows.shape[1]})
    known = [int(column) for column in wanted if column.isdecimal() and len(wanted) > 1]
    require_few_columns(width := max([X.shape[1], *known]))
    if width * len(y) > MAX_CELLS:
        raise InputError(
            f"{name} has {width * len(y):,} cells, zeros included. The limit is {MAX_CELLS:,}."
        )
    X.resize(len(y), width)
    dense = X.toarray(order="F")
    columns = {"1": y} | {str(j + 1): dense[:, j] for j in range(1, width)}
    if dense[:, 0].any() or "0" in wanted:
        columns["0"] = dense[:, 0]
    return _source(columns | others)


def _first_packed(X: Any, wanted: Sequence[str], by_column: bool) -> int | None:
    """The first feature (0 or 1) of the packed rows, or None to give each feature a column."""
    if trained := [first for first, name in enumerate(PACKED) if name in wanted]:
        return trained[0]
    fits = X.shape[1] <= MAX_COLUMNS and X.shape[0] * X.shape[1] <= MAX_CELLS
    if len(wanted) > 1 or (by_column and fits) or not sparse.stays_sparse(X):
        return None
    return int(not X[:, 0].nnz)


def _source(columns: dict[str, Any]) -> Source:
    held = [Held(piece := Piece.of_rows(pl.DataFrame(columns)))]
    source = Source(list(columns), False, len(piece.cells), lambda: iter(held), is_sparse=True)
    return replace(source, incidental=frozenset(["qid"]))
