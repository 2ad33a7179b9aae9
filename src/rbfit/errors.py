"""The error and warning classes."""

import warnings


class InputError(ValueError):
    """The data, a parameter or a file cannot be used. The message names the cause."""


class IllConditioned(InputError):
    """Rounding would swamp the solution at this σ and λ. A search skips such a point."""


class RBFitWarning(UserWarning):
    """The work went on, but there is something that the user should know."""


def warn(message: str) -> None:
    warnings.warn(message, RBFitWarning, stacklevel=2)
