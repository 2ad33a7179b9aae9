"""Searches for σ and λ. A search only evaluates points, and its objective records the best."""

from rbfit.searches import anneal, bayes, coordinate, genetic, grid, pruned, random
from rbfit.searches.space import Search

SEARCHES: dict[str, Search] = {
    "grid": grid.search,
    "random": random.search,
    "pruned": pruned.search,
    "coordinate": coordinate.search,
    "anneal": anneal.search,
    "genetic": genetic.search,
    "bayes": bayes.search,
}

__all__ = ["SEARCHES", "Search"]
