"""Flags in, text out."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from rbfit.cli.commands import app
from rbfit.errors import InputError, RBFitWarning
from rbfit.tables.text import printable

MISTAKE = 2


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(action="always", category=RBFitWarning):
        warnings.showwarning = _Once()
        try:
            app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (InputError, CycloptsError) as error:
            _fail(str(error))


def _fail(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(MISTAKE)


class _Once(set[str]):
    """`fit` fits twice, and need not warn twice."""

    def __call__(self, message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in self:
            self.add(str(message))
            print(f"warning: {printable(str(message))}", file=sys.stderr)
