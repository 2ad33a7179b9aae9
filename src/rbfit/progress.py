"""Saying what a fit is doing: one bar on a terminal or in a notebook, and plain lines in a log."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Lock
from time import monotonic
from typing import Any

from rbfit.team import Result

Say = Callable[[str], None]
SideBySide = Callable[[Callable[[int], Result], Sequence[int]], list[Result]]

TRUST = 0.2  # the estimated pace counts as this share of the fit, beside the measured one
MIN_LEFT = 0.15  # the least time shown as left, as a share of the estimate for the open stages


def duration(seconds: float) -> str:
    return f"{max(seconds, 1):,.0f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


class Progress:
    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.start = self._last_end = monotonic()
        self._stages: dict[str, float] = {}  # that have not ended, with their estimated seconds
        self._estimated = self._taken = 1.0  # seconds, for the stages that have ended
        self._heading: str | None = None  # beside the bar, while there is one
        self._done, self._standing = 0.0, ""

    def __call__(self, message: str) -> None:
        """A message that starts with a space is a detail of the one before."""
        if self._heading is not None:
            self._heading = self._heading if message.startswith(" ") else message
        elif self.verbose:
            print(f"{monotonic() - self.start:6.1f} s  {message}", file=sys.stderr, flush=True)

    def reached(self, rung: str, loss: float) -> None:
        """Report a validation loss, relative to a constant's, and keep it beside the bar."""
        self._standing = f"loss {loss:.3g}  "
        self(f"{rung}, the validation loss is {loss:.3g} of a constant's")

    @contextmanager
    def through(self, stages: dict[str, float]) -> Iterator[None]:
        """Show progress during these stages, each given with the seconds that it should take."""
        self._stages, self._last_end = stages, monotonic()
        self._estimated = self._taken = TRUST * sum(stages.values()) + 1e-9
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        if not (self.verbose and (is_notebook or sys.stderr.isatty())):
            yield
            return
        from rich.console import Console
        from rich.live import Live

        self._heading, outcome = "", "Stopped after"
        screen = Console(stderr=True, force_terminal=True, force_jupyter=False)
        untouched: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        with Live(console=screen, get_renderable=self._frame, **untouched):
            try:
                yield
                outcome = "Fitted in"
            finally:
                self._stages, self._heading = {}, f"{outcome} {duration(monotonic() - self.start)}"
        self._heading = None

    def _frame(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        left, spent = self.seconds_left(), monotonic() - self.start
        self._done = max(self._done, spent / (spent + left + 1e-9))  # a bar does not go back
        lead = f"{duration(left)} left  {self._standing}" * bool(left)
        text = Text(lead + (self._heading or ""))
        line = Table.grid(Column(width=20), Column(ratio=1, no_wrap=True), padding=1, expand=True)
        line.add_row(ProgressBar(1, self._done + 1e-6), text)
        return line

    def each(
        self, work: Callable[[int, Say], Result], stages: Sequence[str], run_all: SideBySide[Result]
    ) -> list[Result]:
        """work(number, say) for each stage. They may run at once, so a stage's messages are held
        until those before it have ended."""
        held: list[list[str]] = [[] for _ in stages]
        unfinished, lock = list(range(len(stages))), Lock()

        def say(number: int, *messages: str) -> None:
            with lock:
                held[number] += messages
                if not messages:
                    unfinished.remove(number)
                    self.ended(stages[number])
                for waiting in held[: min(unfinished, default=len(held)) + 1]:
                    while waiting:
                        self(waiting.pop(0))

        def run(number: int) -> Result:
            result = work(number, partial(say, number))
            say(number)
            return result

        return run_all(run, range(len(stages)))

    def ended(self, stage: str) -> None:
        if stage in (stages := self._stages):
            self._estimated += stages[stage]
            self._taken += monotonic() - self._last_end
            self._last_end = monotonic()
            self.only(stages.keys() - {stage})

    def only(self, stages: Collection[str]) -> None:
        """Drop all stages but these from the estimate of the time left."""
        self._stages = {name: time for name, time in self._stages.items() if name in stages}

    def seconds_left(self) -> float:
        """The estimate for the remaining stages, corrected by the pace so far."""
        rest = sum(self._stages.values()) * self._taken / self._estimated
        return max(rest - (monotonic() - self._last_end), MIN_LEFT * rest)
