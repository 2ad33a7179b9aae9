"""No search: σ and λ as the gradients left them, with λ raised until the solve succeeds."""

from math import isfinite

from rbfit.searches.space import Space


def search(space: Space) -> None:
    sigma, alpha = space.axes
    for power in range(12):
        if isfinite(space.objective.errors([(sigma.unit, alpha.unit * 10**power)])[0]):
            return
