"""LIBSVM's sparse rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import IO

import polars as pl

from rbfit.errors import InputError
from rbfit.files.source import Piece, Source
from rbfit.tables.table import require_few_columns

START = re.compile(
    rb"(\s*(#.*|[-+.\deE]+([ \t]+qid:\d+)?)\r?\n)*"
    rb"[-+.\deE]+([ \t]+qid:\d+)?([ \t]+\d+:[-+.\deE]+)+[ \t]*(#.*)?(\r?\n|$)"
)
MOST_CELLS = 500_000_000


def read(file: IO[bytes], name: str, wanted: Sequence[str]) -> Source:
    """The label is column 1, so feature j is column j + 1. A feature 0 is column 0, and the
    queries are the column qid."""
    from sklearn.datasets import load_svmlight_file

    try:
        X, y, queries = load_svmlight_file(file, zero_based=True, query_id=True)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{name} starts as a LIBSVM file, but cannot be read: {error}") from None
    known = [int(column) for column in wanted if column.isdecimal() and len(wanted) > 1]
    require_few_columns(width := max([X.shape[1], *known]))
    if width * len(y) > MOST_CELLS:
        raise InputError(
            f"{name} has {width * len(y):,} cells, zeros included. The limit is {MOST_CELLS:,}."
        )
    X.resize(len(y), width)
    dense = X.toarray(order="F")
    columns = {"1": y} | {str(j + 1): dense[:, j] for j in range(1, width)}
    if dense[:, 0].any() or "0" in wanted:
        columns["0"] = dense[:, 0]
    if len(queries) == len(y):
        columns["qid"] = queries
    source = Source.of(Piece.of_rows(pl.DataFrame(columns)), named=False)
    return replace(source, is_sparse=True, incidental=frozenset(["qid"]))
