"""Searches for σ and λ. A search only asks for errors; its objective remembers the best."""

from rbfit.tuning.searches import grid
from rbfit.tuning.searches.space import Search

SEARCHES: dict[str, Search] = {"grid": grid.search}

__all__ = ["SEARCHES", "Search"]
