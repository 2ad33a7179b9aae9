"""Log-uniform draws."""

from rbfit.searches.space import SearchSpace

DRAWS = 40  # under half of the default grid's points


def search(space: SearchSpace) -> None:
    space.log_errors(space.draw(DRAWS))
