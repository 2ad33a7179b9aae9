"""Constraints that the data clearly runs against."""

from collections.abc import Iterator

import numpy as np

from rbfit.arrays import Array
from rbfit.members.additive import AdditiveMember
from rbfit.planning.problem import Problem
from rbfit.solvers.monotone import projected

MIN_EVIDENCE = 12.0  # in log posterior: odds of 160,000 to 1
MIN_COST = 0.005  # of the loss


def conflicts(problem: Problem) -> Iterator[str]:
    """A warning for each. An additive model with and without the constraint measures its cost."""
    encoder, signs, loss = problem.encoder, problem.encoded.signs, problem.loss
    if not signs.any() or problem.rows.n_units < AdditiveMember.min_rows:
        return
    member = AdditiveMember(max_pairs=0, updates=4)
    evidence, splines, _, Z = member.unconstrained(problem, loss, problem.plan.resources)
    roots, free = evidence.inverse_roots(), evidence.weights

    def value(weights: Array) -> float:
        return evidence.own_function.value(Z @ weights)

    for column in np.flatnonzero(signs):
        own = signs * (np.arange(len(signs)) == column)
        pairs = zip(free.T, roots, strict=True)
        held = np.column_stack([projected(splines, own, *each) for each in pairs])
        rise = value(held) - value(free)
        by_prior = evidence.precisions @ (np.square(held) - np.square(free)).sum(axis=1) / 2
        if rise + by_prior > MIN_EVIDENCE and (cost := rise / value(free)) > MIN_COST:
            name = encoder.name(encoder.sources[column])
            rises = (encoder.signs[column] > 0) != problem.plan.config.first_is_positive
            way = "increasing" if rises else "decreasing"
            size = f"adds about {cost:.1%} to" if cost < 1 else f"multiplies by {1 + cost:,.1f}"
            yield (
                f"The data runs against the constraint that {name!r} is {way}. The "
                f"model keeps to it, which {size} the {loss.title} of an additive fit."
            )
