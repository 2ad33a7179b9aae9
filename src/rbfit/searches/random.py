"""Log-uniform draws."""

from rbfit.searches.space import Space

DRAWS = 40


def search(space: Space) -> None:
    space.log_errors(space.draw(DRAWS))
