"""Log-uniform draws."""

from rbfit.searches.space import SearchSpace

DRAWS = 40


def search(space: SearchSpace) -> None:
    space.log_errors(space.draw(DRAWS))
