"""A wide sparse matrix as one column of a Table, with each row packed into a cell of text.

Merging, hashing, sampling and splitting then work on it as on any table, and no zero is stored.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from rbfit.errors import InputError, warn
from rbfit.tables.readings import Reading
from rbfit.tables.series import from_texts
from rbfit.tables.table import MAX_COLUMNS, Table

ENTRY = np.dtype([("column", "<i4"), ("value", "<f8")])
MARK = "s"  # so that no cell reads as a number or a gap
MAX_DENSE_COLUMNS = 256  # a matrix this narrow is fitted column by column, as a dense one is
MAX_DENSE_CELLS = 5e7  # 400 MB as floats
DENSE_SHARE = 0.1  # the density from which a sparse format saves little


def stays_sparse(X: Any, is_exact: bool = False) -> bool:
    """Whether to keep X sparse. With `is_exact`, it is made dense whenever memory allows."""
    n_rows, n_columns = X.shape
    if n_columns > MAX_COLUMNS:
        return True
    fits = n_rows * n_columns <= MAX_DENSE_CELLS
    is_small = fits and (is_exact or n_columns <= MAX_DENSE_COLUMNS)
    return not is_small and X.nnz < DENSE_SHARE * n_rows * n_columns


def reading_of(n_columns: int) -> Reading:
    return Reading("category", "sparse", width=n_columns)


def packed(X: Any) -> list[str]:
    if X.dtype.kind not in "biuf":
        raise InputError(f"A sparse X must hold real numbers, not {X.dtype}.")
    X = csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    if not (finite := np.isfinite(X.data)).all():
        row = np.searchsorted(X.indptr, finite.argmin(), "right")
        raise InputError(f"A wide sparse X takes no NaN or infinite value, and row {row} has one.")
    entries = np.empty(X.nnz, ENTRY)
    entries["column"], entries["value"] = X.indices, X.data
    return [MARK + entries[start:stop].tobytes().hex() for start, stop in pairwise(X.indptr)]


def unpacked(cells: Sequence[str], n_columns: int) -> csr_array:
    """Packed rows as a matrix. Entries past `n_columns`, which new files may have, are dropped."""
    entries = np.frombuffer(b"".join(bytes.fromhex(cell[1:]) for cell in cells), ENTRY)
    rows = np.repeat(np.arange(len(cells)), [len(cell) // (2 * ENTRY.itemsize) for cell in cells])
    known = entries["column"] < n_columns
    places = rows[known].astype(np.int32), entries["column"][known]
    return csr_array((entries["value"][known], places), shape=(len(cells), n_columns))


def table_of(X: Any, n_columns: int) -> Table:
    """A sparse or dense X as a Table with one column of packed rows."""
    X = X if issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.shape[1] != n_columns or not X.shape[0]:
        raise InputError(
            f"X has the shape {X.shape}, but the model needs rows of {n_columns} features."
        )
    codes, cells, *_ = from_texts(packed(X))
    return Table(codes[:, None], levels={0: cells or ()}, readings=(reading_of(n_columns),))


def for_training(X: Any, is_named: bool, is_exact: bool) -> Any:
    """A packed Table if X stays sparse, else X. `is_named` means the user chose the kernel."""
    if not (issparse(X) and X.ndim == 2 and stays_sparse(X, is_exact)):
        return X
    if is_named:
        warn_of_projection(X.shape[1])
    return table_of(X, X.shape[1])


def warn_of_projection(n_columns: int) -> None:
    warn(
        f"The {n_columns:,} sparse columns are projected to a few dense ones, so the kernel and "
        "its sigma act on those."
    )
