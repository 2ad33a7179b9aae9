"""Training rows, with the repeats merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Rows:
    """n distinct inputs in a canonical order, and the N observations made at them.

    Whatever is learned from these depends neither on the order of the user's rows and columns, nor
    on whether a row came twice or with twice the weight.
    """

    table: Table  # n rows
    owner: Array  # (N,) each observation's row of `table`
    y: Array  # (N, t)
    weight: Array  # (N,) positive
    position: Array  # (N,) each observation's row in the user's data

    @classmethod
    def merge(cls, table: Table, y: Array, weight: Array) -> "Rows":
        position = np.flatnonzero(weight > 0)
        distinct, owner = table.take(position).distinct()
        columns = _order_by_shape(distinct.values)
        if (np.diff(columns) < 0).any():
            places = distinct.select(columns.tolist()).distinct()[1]
            distinct, owner = distinct.take(np.argsort(places)), places[owner]
        return cls(distinct, owner, y[position], weight[position], position)

    @classmethod
    def join(cls, parts: "Sequence[Rows]") -> "Rows":
        """End to end. An input that is in several parts stays several rows."""
        firsts = np.cumsum([0, *map(len, parts)])
        return cls(
            replace(parts[0].table, values=np.concatenate([part.table.values for part in parts])),
            np.concatenate(
                [part.owner + first for part, first in zip(parts, firsts, strict=False)]
            ),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.position for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def total_weight(self) -> Array:
        """(n,)"""
        return np.bincount(self.owner, self.weight)

    def mean(self, values: Array) -> Array:
        """(N, t) values to their (n, t) weighted means."""
        share = self.weight / self.total_weight[self.owner]
        return csr_array((share, (self.owner, np.arange(len(share))))) @ values

    def without_copies(self) -> Table:
        """Each input once for every different target that it had."""
        if len(self.y) == len(self):
            return self.table
        owners = Table(np.c_[self.owner, self.y].astype(float)).distinct()[0].values[:, 0]
        return self.table.take(owners.astype(np.intp))

    def rows_of(self, part: "Rows") -> Array:
        """Where each distinct row of a part of these observations stands here."""
        found = np.empty(len(part), np.intp)
        found[part.owner] = self.owner[np.searchsorted(self.position, part.position)]
        return found

    def observations(self, chosen: Array) -> "Rows":
        kept, owner = np.unique(self.owner[chosen], return_inverse=True)
        return Rows(
            self.table.take(kept), owner, self.y[chosen], self.weight[chosen], self.position[chosen]
        )

    def take(self, distinct_rows: Array) -> "Rows":
        return self.observations(np.isin(self.owner, distinct_rows))

    def sample(self, size: int, seed: int) -> "Rows":
        """A smaller sample lies within a larger one of the same seed."""
        if len(self) <= size:
            return self
        return self.take(np.random.default_rng(seed).permutation(len(self))[:size])


def _order_by_shape(values: Array) -> Array:
    """Columns by where their mean lies in their range, which neither place nor unit changes."""

    def shape(column: Array) -> float:
        known = column[~np.isnan(column)] / 2  # so that no range overflows
        if not len(known) or not np.ptp(known):
            return 0.0
        return round(float(np.mean((known - known.min()) / np.ptp(known))), 9)

    return np.argsort([shape(column) for column in values.T], kind="stable")
