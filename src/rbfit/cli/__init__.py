"""The command line. Warnings and errors become one line each on standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TextIO

from cyclopts import CycloptsError

from rbfit.cli.commands import app
from rbfit.errors import InputError, RBFitWarning, on_command_line
from rbfit.tables.text import printable

USAGE_ERROR = 2  # the exit status


def main(arguments: Sequence[str] | None = None) -> None:
    copy_context().run(_main, arguments)


def _main(arguments: Sequence[str] | None) -> None:
    on_command_line.set(True)
    # A zone such as +05:30 makes polars panic, though only the instants are read.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape what the terminal cannot encode
        sys.stdout.reconfigure(errors="backslashreplace")
    with (
        warnings.catch_warnings(action="always", category=RBFitWarning),
        redirect_stderr(_QuietOnBrokenPipe(sys.stderr)),
    ):
        say_once = cache(partial(_say, "warning"))  # `rbfit fit` fits twice
        warnings.showwarning = lambda message, *_, **__: say_once(str(message))
        try:
            app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            _discard(sys.stdout)
        except MemoryError:
            _fail(
                "The machine ran out of memory. A model keeps within less if it is fitted with a "
                "budget, as in rbfit fit --memory-budget 1GB."
            )
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (InputError, CycloptsError) as error:
            _fail(str(error))


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _QuietOnBrokenPipe:
    """Wraps standard error, so that a fit goes on after the reader of that pipe has closed it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            _discard(self._stream)
        return len(text)


def _say(kind: str, message: str) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def _fail(message: str) -> None:
    _say("error", message)
    sys.exit(USAGE_ERROR)
