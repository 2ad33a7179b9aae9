"""Every combination."""

from itertools import product

from rbfit.searches.space import Space


def search(space: Space) -> None:
    space.objective.errors(list(product(*(axis.grid for axis in space.axes))))
