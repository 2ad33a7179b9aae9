"""A genetic algorithm: tournaments, blended crossover, mutation, and survival of the fittest."""

import numpy as np

from rbfit.searches.space import SearchSpace, reflected

POPULATION = 10
CHILDREN = 6
GENERATIONS = 5  # for as many points in all as the random search has
OVERSHOOT = 0.5  # how far beyond its parents a child may lie
MUTATION = 0.06  # the standard deviation, as a share of an axis


def search(space: SearchSpace) -> None:
    rng, genes = space.rng, space.draw(POPULATION)
    errors = space.log_errors(genes)
    for _ in range(GENERATIONS):
        fittest = np.argsort(errors, kind="stable")[:POPULATION]
        genes, errors = genes[fittest], errors[fittest]
        mothers, fathers = genes[rng.integers(POPULATION, size=(2, CHILDREN, 2)).min(axis=2)]
        mix = rng.uniform(-OVERSHOOT, 1 + OVERSHOOT, mothers.shape)
        children = reflected(rng.normal(mothers + mix * (fathers - mothers), MUTATION))
        genes, errors = np.r_[genes, children], np.r_[errors, space.log_errors(children)]
