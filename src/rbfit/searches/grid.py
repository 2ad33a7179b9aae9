"""Every combination."""

from itertools import product

from rbfit.searches.space import SearchSpace


def search(space: SearchSpace) -> None:
    space.objective.errors(list(product(*(axis.grid for axis in space.axes))))
