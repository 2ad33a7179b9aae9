"""The error and warning classes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The data, a parameter or a file cannot be used. The message names the cause."""


class IllConditioned(InputError):
    """Rounding would swamp the solution at this σ and λ. A search skips such a point."""


class Undefined(InputError):
    """The metric has no value on these rows, as AUC has none on one class."""


class Outgrown(InputError):
    """A model's hyper-parameters do not suit the rows of a refit, which then tunes again."""


class RBFitWarning(UserWarning):
    """The work went on, but there is something that the user should know."""


class UnreadableCellWarning(RBFitWarning):
    """A cell that should hold a number or a date holds neither, and is read as a gap.

    Make this warning an error to refuse such rows. Warnings of drift then stay warnings.

    Examples
    --------
    >>> import warnings
    >>> model = rbfit.RBFRegressor(kernel="linear").fit({"size": range(20)}, np.arange(20) * 2)
    >>> with warnings.catch_warnings(action="error", category=rbfit.UnreadableCellWarning):
    ...     try:
    ...         model.predict({"size": "abc"})
    ...     except rbfit.UnreadableCellWarning as reason:
    ...         print(reason)
    Column 'size' holds 'abc' in row 1. 1 cell(s) that are no number are read as gaps.
    """


# If set, it receives each warning instead, as on a worker that must pass it to the user.
messenger: ContextVar[Callable[[Warning], None] | None] = ContextVar("messenger", default=None)
on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """Suppress this thread's warnings, for work that would repeat earlier ones."""
    token = messenger.set(lambda warning: None)
    try:
        yield
    finally:
        messenger.reset(token)


def advice(with_flags: str, in_python: str) -> str:
    """The advice that suits the user: with flags on the command line, and otherwise for Python."""
    return with_flags if on_command_line.get() else in_python


def not_kept(what: str, other_way: str = "") -> InputError:
    """The error for something that an old model file lacks, and only a new fit can supply."""
    return InputError(f"This model is of a release that kept no {what}. Fit it again{other_way}.")


def warn(message: str, category: type[RBFitWarning] = RBFitWarning) -> None:
    if send := messenger.get():
        send(category(message))
    else:
        warnings.warn(message, category, stacklevel=2)
