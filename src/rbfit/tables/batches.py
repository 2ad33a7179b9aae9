"""Batches of training rows, and a uniform sample of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables import vectors
from rbfit.tables.frames import joined, raw_table, without_named
from rbfit.tables.hashing import label_hashes, row_hashes
from rbfit.tables.series import text_column
from rbfit.tables.statistics import constant_columns, with_witnesses
from rbfit.tables.table import Table

MAX_UNMERGED = 200_000  # rows, which bounds the cost of splitting duplicates again
LARGE_PRIME = 2**53 - 111  # remainders by it are exact as floats


@dataclass(frozen=True, eq=False)
class Batch:
    table: Table
    y: Array  # (n,) labels, or targets shaped as the user gave them
    weights: Array
    groups: Array | None
    unit: str | None = None  # of targets that were dates or durations

    @classmethod
    def checked(
        cls, classifies: bool, keeps_all: bool, place: str, X: Any, *passed: Any
    ) -> "Batch | None":
        """A validated batch of X and its y, weights and groups, with a raw table. None if it is
        empty. Rows of zero weight are dropped unless `keeps_all`."""
        if not (n := len(X)):
            return None
        try:
            X, y, weights, groups = without_named(X, *passed)
            if not ((weights := vectors.weights_or_zeros(weights, n)).any() or keeps_all):
                return None
            table, unit = raw_table(X), None if classifies else vectors.unit_of(y)
            y = vectors.labels(np.ravel(y), n, "y") if classifies else vectors.numeric_targets(y, n)
            batch = cls(table, y, weights, vectors.groups(groups, n), unit)
        except InputError as error:
            raise InputError(f"In {place}: {error}") from None
        return batch if keeps_all or weights.all() else batch.take(weights > 0)

    @classmethod
    def join(cls, parts: "Sequence[Batch]") -> "Batch":
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(
            joined([part.table for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate(groups) if groups else None,
            parts[0].unit,
        )

    def take(self, rows: Array) -> "Batch":
        groups = None if self.groups is None else self.groups[rows]
        return Batch(self.table.take(rows), self.y[rows], self.weights[rows], groups, self.unit)

    def hashes(self, seed: int) -> Array:
        if self.y.dtype.kind in "biuf":
            y = self.y.reshape(len(self.y), -1)
            is_long = y.dtype.kind in "iu" and y.dtype.itemsize == 8  # floats would merge labels
            target = Table((np.fmod(y, LARGE_PRIME) if is_long else y).astype(float))
        else:
            codes, levels, *_ = text_column(self.y.tolist())
            target = Table(codes[:, None], levels={0: levels or ()})
        hashes = row_hashes(self.table, target, seed=seed)
        return hashes if self.groups is None else hashes ^ label_hashes(self.groups)


@dataclass(frozen=True, eq=False)
class Survey:
    """Totals over all batches, and a sample that is independent of row order and batching.

    It holds the rows with the smallest hashes, plus any needed to show that a column varies."""

    sample: Batch  # with copies merged
    hashes: Array  # sorted
    copies: Array
    most: int  # the sample's size limit, in rows
    n_rows: int
    total_weight: float
    target_range: Array  # (2, t) minimum and maximum; t is 0 for classification
    class_weights: Counter[Any]

    @classmethod
    def of(
        cls, classifies: bool, max_rows: Callable[[Table], int], seed: int, batch: Batch, _: Any
    ) -> "Survey":
        totals, ranges = Counter[Any](), np.zeros((2, 0))
        if classifies:
            labels, codes = np.unique(batch.y, return_inverse=True)
            vectors.require_few_classes(len(labels))
            totals.update(dict(zip(labels, np.bincount(codes, batch.weights), strict=True)))
        else:
            ranges = _column_ranges(batch.y.reshape(len(batch.y), -1))
        n, weight = len(batch.y), float(batch.weights.sum())
        hashes, limit = batch.hashes(seed), max_rows(batch.table)
        return cls(batch, hashes, np.ones(n), limit, n, weight, ranges, totals)._thinned()

    def _thinned(self) -> "Survey":
        hashes, first, owner = np.unique(self.hashes, return_index=True, return_inverse=True)
        kept = owner[with_witnesses(self.sample.table.values, first, self.most)]
        weights, copies = (np.bincount(owner, v)[kept] for v in (self.sample.weights, self.copies))
        sample = replace(self.sample.take(first[kept]), weights=weights)
        return replace(self, sample=sample, hashes=hashes[kept], copies=copies)

    def unmerged(self) -> "Survey":
        """Split merged duplicates again if the sample covers every row, since they may be
        replicates. Past the size limit, each copy stands for several rows."""
        if self.copies.sum() < self.n_rows or len(self.copies) == self.n_rows:
            return self
        counts = np.ceil(self.copies * min(1, self.most / self.n_rows, MAX_UNMERGED / self.n_rows))
        source = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
        sample = replace(self.sample, weights=self.sample.weights / counts).take(source)
        copies = (self.copies / counts)[source]
        return replace(self, sample=sample, hashes=self.hashes[source], copies=copies)

    def __add__(self, other: "Survey") -> "Survey":
        new = np.arange(len(other.hashes))
        values = self.sample.table.values[: self.most]
        if len(values) == self.most and not constant_columns(values).any():
            new = np.flatnonzero(other.hashes <= self.hashes[self.most - 1])
        return Survey(
            Batch.join([self.sample, other.sample.take(new)]),
            np.r_[self.hashes, other.hashes[new]],
            np.r_[self.copies, other.copies[new]],
            min(self.most, other.most),
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            _column_ranges(np.r_[self.target_range, other.target_range]),
            self.class_weights + other.class_weights,
        )._thinned()


def _column_ranges(values: Array) -> Array:
    return np.array([values.min(axis=0), values.max(axis=0)])
