"""Telling replicates from copies, among observations with equal inputs.

Replicates, as in a designed experiment or a few categories, will recur in new data. Copies, as in a
file pasted twice, will not. A *unit* is what validation holds out as one: a lone observation, one
replicate, or all the copies of a record.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.table import Table

FAR_BEYOND_CHANCE = 20  # times the expected repeats, from which they are copies
MAX_SLIPS = 0.05  # the share of copied inputs whose targets may differ by mistake
OFTEN = 5  # observations of the typical input
MIN_RECORDS_TO_SHOW_PASTING = 12  # fewer counts may share a factor by chance
MIN_CONTINUOUS_VALUES = 8  # fewer may be the uneven levels of a design


def units(inputs: Table, owner: Array, y: Array, weight: Array, group: Array | None) -> Array:
    """Each observation's unit, numbered from 0 in an order that does not depend on the user's.

    `owner` gives its row among the distinct `inputs`. With groups, a unit is one group's
    observations at one input. Without them, only equal inputs with equal targets can be copies."""
    if len(owner) == len(inputs):
        return owner
    if group is not None:
        return _numbered(owner, np.unique(group, return_inverse=True)[1])
    record = _numbered(owner, y)
    counts = np.bincount(record)
    size = _unit_sizes(inputs, owner, y, record)
    order = np.lexsort([weight, record])
    record = record[order]
    place = np.arange(len(order)) - (np.cumsum(counts) - counts)[record]
    unit = np.empty_like(owner)
    unit[order] = np.cumsum(place % size[order] == 0) - 1
    return unit


def _unit_sizes(inputs: Table, owner: Array, y: Array, record: Array) -> Array:
    """(N,) how many equal observations make one unit."""
    seen, counts = np.bincount(owner), np.bincount(record)
    has_one_target = counts[record] == seen[owner]
    pasted = int(np.gcd.reduce(counts)) if len(counts) >= MIN_RECORDS_TO_SHOW_PASTING else 1
    if len(np.unique(owner[~has_one_target])) > MAX_SLIPS * np.count_nonzero(seen > 1):
        return np.full(len(owner), pasted)  # replicates, so equal targets prove nothing
    continuous = _continuous_columns(inputs)
    if not continuous and np.median(seen) >= OFTEN:  # a price list, or a truth table
        return np.full(len(owner), 1 if pasted == seen.max() else pasted)  # it may be balanced
    by_chance = _expected_repeats(inputs, seen, continuous)[owner]
    if any(map(is_continuous, y.T)):  # a target unique to one input is no chance repeat
        value = _numbered(y)
        by_chance = by_chance * (np.bincount(value)[value] > seen[owner])
    is_copied = has_one_target & (seen[owner] - pasted > FAR_BEYOND_CHANCE * by_chance)
    return np.where(is_copied, seen[owner], pasted)


def _numbered(*columns: Array) -> Array:
    return Table(np.column_stack(columns).astype(float)).distinct()[1]


def is_continuous(values: Array) -> bool:
    """Whether values look continuous: many distinct, with a median spacing well above the least."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]) / 2)  # halved, so that no gap overflows
    return len(gaps) + 1 >= MIN_CONTINUOUS_VALUES and bool(np.median(gaps) > 2.5 * gaps.min())


def would_recur(inputs: Table, owner: Array, n_rows: int) -> bool:
    """Whether inputs would often collide by chance among `n_rows` like these observations."""
    repeats = _expected_repeats(inputs, np.bincount(owner), _continuous_columns(inputs))[owner]
    return bool(np.median(repeats) * n_rows / len(owner) * FAR_BEYOND_CHANCE > 1)


def _continuous_columns(inputs: Table) -> set[int]:
    numbers = (column for column in range(inputs.n_columns) if column not in inputs.levels)
    return {column for column in numbers if is_continuous(inputs.values[:, column])}


def _expected_repeats(inputs: Table, seen: Array, continuous: set[int]) -> Array:
    """The expected number of other observations at each input, if columns were independent.

    In a continuous column, a value counts as recurring only if another input has it too."""
    others = max(seen.sum() - 1, 1)
    expected = np.full(len(inputs), float(others))
    for column, values in enumerate(inputs.values.T):
        value = np.unique(values, return_inverse=True)[1]
        excluded = seen if column in continuous else 1
        expected *= (np.bincount(value, seen)[value] - excluded) / others
    return expected
