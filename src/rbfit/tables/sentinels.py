"""Numbers that stand for a gap, such as −999."""

import re

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.table import level_text

MARK = re.compile(r"[-9]9+(\.9+)?|-[1-9]00+|-3276[78]")
FEWEST_VALUES = 10


def sentinel(values: Array) -> str | None:
    """A column's least or greatest value, if it has the look of a mark and lies far from all the
    others: by more than their range, or as the only negative one."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < FEWEST_VALUES:
        return None
    for end, others in [(0, distinct[1:]), (-1, distinct[:-1])]:
        mark = level_text(value := float(distinct[end]))
        nearest, low, high = float(others[end]), float(others[0]), float(others[-1])
        is_far = abs(value - nearest) > high - low or value < 0 <= low
        if is_far and counts[end] > 1 and MARK.fullmatch(mark):
            return mark
    return None
