"""Constraints that the data clearly runs against."""

from collections.abc import Iterator

import numpy as np

from rbfit.arrays import Array
from rbfit.members.additive import AdditiveMember
from rbfit.planning.problem import Problem
from rbfit.solvers.monotone import projected

MIN_EVIDENCE = 12.0  # in log posterior: odds of 160,000 to 1
MIN_COST = 0.005  # the least relative rise of the loss that is worth a warning


def conflicts(problem: Problem) -> Iterator[str]:
    """Yield a warning for each monotonic constraint that clearly worsens an additive fit."""
    encoder, signs, loss = problem.encoder, problem.encoded.signs, problem.loss
    if not signs.any() or problem.rows.n_units < AdditiveMember.min_rows:
        return
    member = AdditiveMember(max_pairs=0, updates=4)
    evidence, splines, _, Z = member.unconstrained(problem, loss, problem.plan.resources)
    roots, free = evidence.inverse_roots(), evidence.weights

    def loss_at(weights: Array) -> float:
        return evidence.loss_function.value(Z @ weights)

    for column in np.flatnonzero(signs):
        one_sign = signs * (np.arange(len(signs)) == column)
        pairs = zip(free.T, roots, strict=True)
        monotone = np.column_stack([projected(splines, one_sign, *pair) for pair in pairs])
        rise = loss_at(monotone) - loss_at(free)
        prior_rise = evidence.precisions @ (np.square(monotone) - np.square(free)).sum(axis=1) / 2
        if rise + prior_rise > MIN_EVIDENCE and (cost := rise / loss_at(free)) > MIN_COST:
            name = encoder.name(encoder.sources[column])
            rises = (encoder.signs[column] > 0) != problem.plan.config.first_is_positive
            direction = "increasing" if rises else "decreasing"
            size = f"adds about {cost:.1%} to" if cost < 1 else f"multiplies by {1 + cost:,.1f}"
            yield (
                f"The data runs against the constraint that {name!r} is {direction}. The "
                f"model keeps to it, which {size} the {loss.title} of an additive fit."
            )
