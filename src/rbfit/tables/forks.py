"""Using polars in a forked process, such as a worker of `gunicorn --preload`.

A fork inherits polars' thread pool without its threads, so any query waits for ever, and the pool
cannot be restarted. Such a process has its queries run by a new interpreter.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen
from threading import Lock
from typing import Any, TypeVar

from rbfit.errors import RBFitWarning, messenger, warn

T = TypeVar("T")

_pid_of_pool = os.getpid()  # the process in which polars has its threads, or would start them
_interpreters: dict[int, "_Interpreter"] = {}  # by the process that they serve


def with_polars(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, in a process where polars works. All must be picklable, and the
    result must hold no polars object."""
    global _pid_of_pool
    pid = os.getpid()
    if "polars" not in sys.modules:
        _pid_of_pool = pid
    if pid == _pid_of_pool:
        return function(*arguments)
    result, warnings = _interpreters.setdefault(pid, _Interpreter()).call(function, arguments)
    for warning in warnings:
        warn(str(warning), type(warning))
    if isinstance(result, Exception):
        raise result
    return result


class _Interpreter:
    """A subprocess that starts at the first call and ends with its parent. `multiprocessing` would
    run the user's script again, and refuses to start a child in the workers of its `Pool`."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._process: Any = None

    def call(self, function: Any, arguments: Any) -> tuple[Any, list[RBFitWarning]]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
                    stdin=PIPE,
                    stdout=PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    start_new_session=True,  # Ctrl-C is for the parent
                )
            try:
                pickle.dump((function, arguments), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except BaseException:  # a late answer must not reach the next call
                self._process.kill()
                self._process.wait()
                raise


def _serve() -> None:
    with suppress(EOFError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            warnings: list[Warning] = []
            messenger.set(warnings.append)
            try:
                result = function(*arguments)
            except Exception as error:
                result = error
            pickle.dump((result, warnings), sys.stdout.buffer)
            sys.stdout.buffer.flush()
