"""How each column's values are distributed, as the shares of the rows in a few sets."""

from dataclasses import dataclass, replace
from sys import float_info

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.codings import Number
from rbfit.tables.encoder import Encoder
from rbfit.tables.table import Table

N_SETS = 19  # for each column, plus one for its gaps
MIN_ROWS_OF_A_LEVEL = 5  # a rarer level has no share worth testing
MAX_TESTED_ROWS = 10_000  # beyond which any shift that matters is significant
ROUNDING = 1e-6  # the relative change at which a constant column is no longer the same


@dataclass(frozen=True, eq=False)
class Profile:
    """A histogram of each used column. A number's sets are the rows up to each edge. A category's
    are its commonest levels, and in the last place all the others. The gaps come after the sets."""

    edges: Array  # (columns, sets) NaN for a category, a date or free text
    levels: tuple[tuple[str, ...], ...]  # empty unless the column is a category
    shares: Array  # (columns, sets + 1)
    # (columns,) True if one half of the rows chose the commonest levels and the other half gave
    # their shares. With many levels, using the same rows for both would bias the shares upward.
    is_split: Array

    def __post_init__(self) -> None:
        size = len(self.levels)
        shaped = self.edges.shape == (size, N_SETS) and self.shares.shape == (size, N_SETS + 1)
        has_too_many = any(len(levels) >= N_SETS for levels in self.levels)
        if not shaped or self.is_split.shape != (size,) or has_too_many:
            raise ValueError("a profile needs edges, levels and shares for each column")

    @classmethod
    def learn(cls, encoder: Encoder, table: Table, time: int | None) -> "Profile":
        """Profile the used columns. Dates and the `time` always drift, so only their gaps count."""
        edges, levels = np.full((len(encoder.used), N_SETS), np.nan), []
        is_split = np.zeros(len(edges), bool)
        choosing, counting = np.array_split(np.random.default_rng(0).permutation(len(table)), 2)
        for k, (j, reading) in enumerate(zip(encoder.used, encoder.used_readings, strict=True)):
            values, listed = table.values[:, j], tuple[str, ...]()
            if j in table.levels and not reading.is_projected:
                listed = _commonest(values, table.levels[j], 1)
                if len(listed) >= N_SETS or not reading.known.issuperset(listed):
                    common = _commonest(values[choosing], table.levels[j], MIN_ROWS_OF_A_LEVEL)
                    listed, is_split[k] = tuple(filter(reading.known.__contains__, common)), True
            elif isinstance(encoder.codings[j], Number) and reading.kind != "date" and j != time:
                edges[k] = _edges(values[~np.isnan(values)])
            levels.append(listed[: N_SETS - 1])
        empty = cls(edges, tuple(levels), np.zeros((len(edges), N_SETS + 1)), is_split)
        parts = table, table.take(counting)
        whole, half = (empty.counts(part, encoder.used) / max(len(part), 1) for part in parts)
        return replace(empty, shares=np.where(is_split[:, None], half, whole))

    def counts(self, table: Table, columns: list[int]) -> Array:
        """(columns, sets + 1) rows in each set. `columns` are the used columns' table positions."""
        counts = np.zeros(self.shares.shape)
        for out, j, edges, levels in zip(counts, columns, self.edges, self.levels, strict=True):
            values = np.sort(table.values[:, j])
            out[-1] = len(values) - (n_known := np.searchsorted(values, np.inf))
            if levels:
                codes = {level: code for code, level in enumerate(table.levels.get(j, ()))}
                wanted = np.array([codes.get(level, -1) for level in levels])
                out[: len(levels)] = np.diff(np.searchsorted(values, [wanted, wanted + 1]), axis=0)
                out[-2] = n_known - out[:-2].sum()
            elif not np.isnan(edges[0]):
                out[:-1] = np.searchsorted(values, edges, side="right")
        return counts

    @property
    def is_category(self) -> Array:
        return np.array([bool(levels) for levels in self.levels])

    def shifts(self, shares: Array) -> Array:
        """(columns,) the distance of each column's distribution from that of training: Kolmogorov's
        distance for a number, and the total variation for a category."""
        changes = np.abs(shares - self.shares)
        return np.where(self.is_category, changes.sum(axis=1) / 2, changes.max(axis=1))

    def rank_shifts(self, shares: Array) -> Array:
        """(columns,) the change in a number's mean rank, or half a category's total variation. It
        is near 0 for a grid over a column's range, and for a column held at a typical value."""
        moves = np.abs((shares - self.shares)[:, :-1].mean(axis=1))
        return np.where(self.is_category, self.shifts(shares) / 2, moves)

    def p_values(self, shares: Array, n_new: int, n_old: int) -> Array:
        """(columns,) p-values of Fisher's exact test of each set, with Bonferroni's correction."""
        from scipy.stats import hypergeom  # slow to import

        n_new = min(n_new, MAX_TESTED_ROWS)
        sizes = np.minimum(n_old // (1 + self.is_split[:, None]), MAX_TESTED_ROWS)
        new, old = np.rint(shares * n_new), np.rint(self.shares * sizes)
        urn = n_new + sizes, new + old, n_new
        tails = np.minimum(hypergeom.cdf(new, *urn), hypergeom.sf(new - 1, *urn))
        n_sets = np.array([len(np.unique(row)) for row in self.shares])
        return np.minimum(1, 2 * n_sets * tails.min(axis=1))

    def change(self, column: int, shares: Array) -> str:
        """The set whose share has changed the most, in words."""
        k = int(np.abs(shares[column] - self.shares[column]).argmax())
        if k == N_SETS:
            what = "are gaps"
        elif levels := self.levels[column]:
            what = f"are {levels[k][:40]!r}" if k < len(levels) else "are rarer or new levels"
        elif not self.shares[column, k]:
            what = "are below the training range"
        else:
            what = f"are up to {self.edges[column, k]:.6g}"
        return f"{shares[column, k]:.0%} {what}, against {self.shares[column, k]:.0%} in training"


def _edges(values: Array) -> Array:
    """Bin edges near even quantiles, but midway between values, so that rounding moves no row
    across one. A value that holds several quantiles gets an edge on either side."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct):
        return np.full(N_SETS, np.nan)
    if len(distinct) == 1:  # with no neighbour to go midway to, it gets room for rounding only
        slack = ROUNDING * abs(value := float(distinct[0]))
        return np.r_[value - max(slack, float_info.min), np.full(N_SETS - 1, value + slack)]
    halves = distinct / 2  # so that no sum overflows
    steps = np.diff(halves)
    between = np.r_[distinct[0] - steps[0], halves[:-1] + halves[1:], distinct[-1] + steps[-1]]
    k = np.searchsorted(np.cumsum(counts), len(values) * np.arange(1, N_SETS + 1) / (N_SETS + 1))
    is_first_of_several = (np.diff(k, prepend=-1) > 0) & (np.diff(k, append=-1) == 0)
    return between[k + 1 - is_first_of_several]


def _commonest(codes: Array, levels: tuple[str, ...], min_rows: int) -> tuple[str, ...]:
    """The levels that have at least `min_rows` rows, the commonest first."""
    sizes = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    return tuple(levels[k] for k in np.argsort(-sizes, kind="stable")[: np.sum(sizes >= min_rows)])
