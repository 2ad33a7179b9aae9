"""A 64-bit hash of each row that depends on its cells alone. Model files hold such hashes."""

from hashlib import blake2b

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.statistics import in_columns, row_blocks
from rbfit.tables.table import Table, level_text
from rbfit.team import shared


def _mix(bits: Array) -> None:
    """The finalizer of SplitMix64, in place."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)


def _bits(values: Array) -> Array:
    """The same for both zeros, and for all gaps."""
    return np.fmin(values + 0.0, np.inf).view(np.uint64)


def _level_bits(table: Table, column: int) -> Array:
    digests = b"".join(
        blake2b(level.encode(errors="replace"), digest_size=8).digest()
        for level in table.levels[column]
    )
    bits = np.r_[np.frombuffer(digests, "<u8"), np.array([np.inf]).view(np.uint64)]
    return bits[table.codes(column)]


def row_hashes(*tables: Table, seed: int = 0) -> Array:
    """One hash per row, over the columns of all the tables."""
    hashes = np.full(len(tables[0]), seed % 2**64, np.uint64)
    texts = [{column: _level_bits(table, column) for column in table.levels} for table in tables]

    def update(rows: slice) -> None:
        own = hashes[rows]
        for table, levels in zip(tables, texts, strict=True):
            for column, values in enumerate(in_columns(table.values[rows])):
                own += np.uint64(0x9E3779B97F4A7C15)
                own ^= levels[column][rows] if column in levels else _bits(values)
                _mix(own)

    shared(update, row_blocks(hashes))
    return hashes


def label_hashes(labels: Array) -> Array:
    """One hash per label, the same in every batch and for 3, 3.0 and "3"."""
    distinct, codes = np.unique(labels, return_inverse=True)
    levels = tuple(level if isinstance(level, str) else level_text(level) for level in distinct)
    return row_hashes(Table(codes[:, None].astype(float), levels={0: levels}))
