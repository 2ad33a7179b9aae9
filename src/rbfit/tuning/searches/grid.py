"""Every combination."""

from collections.abc import Sequence
from itertools import product

from rbfit.tuning.searches.space import Axis, Objective


def search(objective: Objective, axes: Sequence[Axis]) -> None:
    objective.errors(list(product(*(a.candidates or map(a.value, a.ticks) for a in axes))))
