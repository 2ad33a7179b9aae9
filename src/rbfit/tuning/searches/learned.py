"""No search: σ and λ as the gradients left them, with λ raised until the solve succeeds."""

from collections.abc import Sequence
from math import isfinite

from rbfit.tuning.searches.space import Axis, Objective


def search(objective: Objective, axes: Sequence[Axis]) -> None:
    sigma, alpha = axes
    for power in range(12):
        if isfinite(objective.errors([(sigma.unit, alpha.unit * 10**power)])[0]):
            return
