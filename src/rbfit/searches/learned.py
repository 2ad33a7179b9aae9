"""No search: σ and λ as learned with the widths, and λ raised until the solve succeeds."""

from math import isfinite

from rbfit.searches.space import SearchSpace
from rbfit.solvers.recheck import walk


def search(space: SearchSpace) -> None:
    sigma, alpha = space.axes
    for power in range(12):
        if isfinite(space.objective.errors([(sigma.unit, alpha.unit * 10**power)])[0]):
            return


def search_alpha(space: SearchSpace) -> None:
    """Search λ alone, for a loss other than the one under which σ and λ were learned."""
    sigma, alpha = space.axes
    walk(lambda value: space.objective.errors([(sigma.unit, value)])[0], alpha.unit, alpha.step)
    search(space)
