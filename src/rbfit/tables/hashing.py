"""A 64-bit hash of each row that depends on its cells alone. Model files hold such hashes."""

from hashlib import blake2b

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.statistics import by_column, row_blocks
from rbfit.tables.table import Table, level_text


def _mixed(bits: Array) -> Array:
    """The finalizer of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _bits(values: Array) -> Array:
    return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)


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
    for table in tables:
        for column, values in enumerate(by_column(table.values)):
            texts = _level_bits(table, column) if column in table.levels else None
            for rows in row_blocks(values):
                bits = _bits(values[rows]) if texts is None else texts[rows]
                hashes[rows] = _mixed((hashes[rows] + np.uint64(0x9E3779B97F4A7C15)) ^ bits)
    return hashes


def label_hashes(labels: Array) -> Array:
    """One hash per label, the same in every batch and for 3, 3.0 and "3"."""
    distinct, codes = np.unique(labels, return_inverse=True)
    levels = tuple(level if isinstance(level, str) else level_text(level) for level in distinct)
    return row_hashes(Table(codes[:, None].astype(float), levels={0: levels}))
