"""Telling replicates from copies, among observations with equal inputs.

Replicates, as in a designed experiment or a few categories, will recur in new data. Copies, as in a
file pasted twice, will not. A *unit* is what validation holds out as one: a lone observation, one
replicate, or all the copies of a record.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.table import Table

FAR_BEYOND_CHANCE = 20
LEAST_SCATTERED_SHARE = 0.05  # of the repeated inputs; fewer conflicts may be slips of a label
OFTEN = 8  # observations of an input, where they differ in their targets
OFTEN_IF_EQUAL = 5
MOST_INPUTS_OF_A_LIST = 256
FEWEST_RECORDS_TO_SHOW_PASTING = 12
FEWEST_CONTINUOUS_VALUES = 8


def units(inputs: Table, owner: Array, y: Array, ties: list[Array]) -> Array:
    """Each observation's unit, numbered from 0 in an order that does not depend on the user's.

    `owner` gives its row among the distinct `inputs`. `ties` order the observations that are equal
    in both input and target.
    """
    if len(owner) == len(inputs):
        return owner
    records, record = Table(np.c_[owner, y].astype(float)).distinct()
    input_of, targets = records.values[:, 0].astype(np.intp), records.values[:, 1:]
    repeats, seen = np.bincount(record), np.bincount(owner)
    scatters = np.mean(np.bincount(input_of)[seen > 1] > 1) > LEAST_SCATTERED_SHARE
    columns = [] if scatters else _numbers(inputs)
    continuous = {j for j in columns if is_continuous(inputs.values[:, j])}

    pasted, copied_input = 1, np.zeros(len(inputs), bool)
    copied_record = np.zeros(len(records), bool)
    if scatters or continuous or not _is_a_list(seen):
        pasted = _times_pasted(repeats, bool(scatters))
        if not (scatters and _recur(inputs, seen // pasted)):
            copied_input = seen - pasted > FAR_BEYOND_CHANCE * _fellows(inputs, seen, continuous)
        copied_record = _is_own_value(targets) & (repeats < pasted * OFTEN_IF_EQUAL)

    order = np.lexsort([*ties, record])
    record = record[order]
    place = np.arange(len(order)) - (np.cumsum(repeats) - repeats)[record]
    starts = np.where(copied_record[record], place == 0, place % pasted == 0)
    starts = np.where(copied_input[owner[order]], np.diff(owner[order], prepend=-1) > 0, starts)
    unit = np.empty_like(owner)
    unit[order] = np.cumsum(starts) - 1
    return unit


def is_continuous(values: Array) -> bool:
    """Whether the values leave most of the grid that their closest two suggest empty."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]) / 2)  # halved, so that no gap overflows
    return len(gaps) + 1 >= FEWEST_CONTINUOUS_VALUES and bool(np.median(gaps) > 2.5 * gaps.min())


def would_recur(inputs: Table, owner: Array, n_rows: int) -> bool:
    """Whether inputs would often collide by chance among `n_rows` like these observations."""
    continuous = {j for j in _numbers(inputs) if is_continuous(inputs.values[:, j])}
    fellows = _fellows(inputs, np.bincount(owner), continuous)[owner] * n_rows / len(owner)
    return bool(np.median(fellows) * FAR_BEYOND_CHANCE > 1)


def _numbers(inputs: Table) -> list[int]:
    return [column for column in range(inputs.n_columns) if column not in inputs.levels]


def _is_a_list(seen: Array) -> bool:
    """Few inputs, each seen often: with one target each, a price list or a truth table."""
    return len(seen) <= MOST_INPUTS_OF_A_LIST and bool(np.median(seen) >= OFTEN_IF_EQUAL)


def _recur(inputs: Table, seen: Array) -> bool:
    """Columns that depend on each other, such as a shop and its town, collide beyond chance too.
    The inputs are then seen often, or one category names them."""
    named = any(len(np.unique(inputs.values[:, j])) == len(inputs) for j in inputs.levels)
    return named or bool(np.median(np.repeat(seen, seen)) >= OFTEN)


def _times_pasted(repeats: Array, scatters: bool) -> int:
    """The factor that the counts of all records share. Equal counts of one target for each input
    are no sign, since a balanced design has them."""
    shows = len(repeats) >= FEWEST_RECORDS_TO_SHOW_PASTING and (scatters or np.ptp(repeats) > 0)
    return int(np.gcd.reduce(repeats)) if shows else 1


def _fellows(inputs: Table, seen: Array, continuous: set[int]) -> Array:
    """How many other observations each input would have, if its columns were independent.

    In a continuous column, only other inputs show that a value can recur."""
    others = max(seen.sum() - 1, 1)
    expected = np.full(len(inputs), float(others))
    for column, values in enumerate(inputs.values.T):
        value = np.unique(values, return_inverse=True)[1]
        own = seen if column in continuous else 1
        expected *= (np.bincount(value, seen)[value] - own) / others
    return expected


def _is_own_value(targets: Array) -> Array:
    """The records whose target is continuous, and occurs at no other input as a zero might."""
    if not any(map(is_continuous, targets.T)):
        return np.zeros(len(targets), bool)
    value = Table(targets).distinct()[1]
    return np.bincount(value)[value] == 1
