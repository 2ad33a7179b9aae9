"""Training rows that arrive some at a time, and a fair sample of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables import vectors
from rbfit.tables.frames import as_table, joined, text_column
from rbfit.tables.hashing import row_hashes
from rbfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Batch:
    table: Table
    y: Array  # (n,) labels, or targets shaped as the user gave them
    weights: Array
    groups: Array | None

    @classmethod
    def checked(
        cls, classifies: bool, first_row: int, X: Any, y: Any, weights: Any, groups: Any
    ) -> "Batch | None":
        """The rows of positive weight, if there are any."""
        if not len(X) or (weights is not None and not np.any(weights)):
            return None
        try:
            table = as_table(X)
            n = len(table)
            y = vectors.labels(np.ravel(y), n, "y") if classifies else vectors.numeric_targets(y, n)
            groups = None if groups is None else vectors.labels(groups, n, "groups")
            batch = cls(table, y, vectors.row_weights(weights, n), groups)
        except InputError as error:
            raise InputError(f"In the piece that follows row {first_row:,}: {error}") from None
        return batch if batch.weights.all() else batch.take(batch.weights > 0)

    @classmethod
    def join(cls, parts: "Sequence[Batch]") -> "Batch":
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(
            joined([part.table for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate(groups) if groups else None,
        )

    def take(self, rows: Array) -> "Batch":
        groups = None if self.groups is None else self.groups[rows]
        return Batch(self.table.take(rows), self.y[rows], self.weights[rows], groups)

    def hashes(self, seed: int) -> Array:
        if self.y.dtype.kind in "biuf":
            target = Table(self.y.reshape(len(self.y), -1).astype(float))
        else:
            codes, levels = text_column(self.y.tolist())
            target = Table(codes[:, None], levels={0: levels or ()})
        return row_hashes(self.table, target, seed=seed)


@dataclass(frozen=True, eq=False)
class Survey:
    """The rows with the smallest hashes, so neither their order nor their batches matter."""

    sample: Batch  # with copies merged
    hashes: Array  # sorted
    copies: Array
    most: int
    n_rows: int
    total_weight: float
    least_target: float
    class_weights: Counter[Any]

    @classmethod
    def of(
        cls, classifies: bool, most: Callable[[Table], int], seed: int, batch: Batch, _: Any
    ) -> "Survey":
        totals, least = Counter[Any](), np.inf
        if classifies:
            labels, codes = np.unique(batch.y, return_inverse=True)
            vectors.require_few_classes(len(labels))
            totals.update(
                dict(zip(labels.tolist(), np.bincount(codes, batch.weights), strict=True))
            )
        else:
            least = float(batch.y.min())
        n, weight = len(batch.y), float(batch.weights.sum())
        whole = cls(
            batch, batch.hashes(seed), np.ones(n), most(batch.table), n, weight, least, totals
        )
        return whole._thinned()

    def _thinned(self) -> "Survey":
        hashes, first, owner = np.unique(self.hashes, return_index=True, return_inverse=True)
        weights, copies = (
            np.bincount(owner, v)[: self.most] for v in (self.sample.weights, self.copies)
        )
        sample = replace(self.sample.take(first[: self.most]), weights=weights)
        return replace(self, sample=sample, hashes=hashes[: self.most], copies=copies)

    def __add__(self, other: "Survey") -> "Survey":
        hurdle = self.hashes[-1] if len(self.hashes) == self.most else np.iinfo(np.uint64).max
        new = np.flatnonzero(other.hashes <= hurdle)
        return Survey(
            Batch.join([self.sample, other.sample.take(new)]),
            np.r_[self.hashes, other.hashes[new]],
            np.r_[self.copies, other.copies[new]],
            min(self.most, other.most),
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            min(self.least_target, other.least_target),
            self.class_weights + other.class_weights,
        )._thinned()
