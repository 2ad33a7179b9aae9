"""Saying what a fit is doing: one bar on a terminal or in a notebook, and plain lines in a log."""

import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic

from rbfit.compute.cluster import Cluster
from rbfit.compute.resources import Result
from rbfit.planning.estimate import duration

BAR_WIDTH = 20
SECONDS_BETWEEN_FRAMES = 0.2
TRUST = 0.2  # the stated time counts as this share of the fit, beside the stages that have ended
LEAST_LEFT = 0.15  # of the stated time of the stages that have not ended


class Progress:
    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.start = monotonic()
        self._stages: dict[str, float] = {}  # that have not ended, with their stated seconds
        self._stated = self._taken = 1.0  # by those that have
        self._last_end = self.start
        self._heading: str | None = None  # beside the bar, while there is one

    def __call__(self, message: str) -> None:
        """A message that starts with a space is a detail of the one before."""
        if self._heading is not None:
            self._heading = self._heading if message.startswith(" ") else message
        elif self.verbose:
            print(f"{monotonic() - self.start:6.1f} s  {message}", file=sys.stderr, flush=True)

    @contextmanager
    def through(self, stages: dict[str, float]) -> Iterator[None]:
        """Around work in these stages, each with the seconds that it should take."""
        self._stages, self._last_end = stages, monotonic()
        self._stated = self._taken = TRUST * sum(stages.values()) + 1e-9
        if not (self.verbose and _is_watched()):
            yield
            return
        self._heading, stop = "", Event()
        painter = Thread(target=self._paint, args=(stop,), daemon=True)
        painter.start()
        last = "Stopped after"
        try:
            yield
            last = "Fitted in"
        finally:
            stop.set()
            painter.join()
            self._heading = None
            _draw(f"{last} {duration(monotonic() - self.start)}", end="\n")

    def each(
        self,
        work: Callable[[int, Callable[[str], None]], Result],
        stages: Sequence[str],
        cluster: Cluster | None,
    ) -> list[Result]:
        """work(number, say) for each stage. On a cluster they run side by side, and what each
        says is kept until all have ended."""
        if cluster is None or len(stages) == 1:
            found = []
            for number, stage in enumerate(stages):
                found.append(work(number, self))
                self.ended(stage)
            return found
        self(f"The workers take {len(stages)} members at once")
        said: list[list[str]] = [[] for _ in stages]
        found = cluster.side_by_side(lambda k: work(k, said[k].append), range(len(stages)))
        for stage, messages in zip(stages, said, strict=True):
            for message in messages:
                self(message)
            self.ended(stage)
        return found

    def ended(self, stage: str) -> None:
        if stage in self._stages:
            self._stated += self._stages[stage]
            self._taken += monotonic() - self._last_end
            self._last_end = monotonic()
            self.only(self._stages.keys() - {stage})

    def only(self, stages: Collection[str]) -> None:
        """No others are left."""
        self._stages = {name: time for name, time in self._stages.items() if name in stages}

    def seconds_left(self) -> float:
        """As stated, at the pace so far."""
        rest = sum(self._stages.values()) * self._taken / self._stated
        return max(rest - (monotonic() - self._last_end), LEAST_LEFT * rest)

    def _paint(self, stop: Event) -> None:
        share = 0.0
        while True:
            left, spent = self.seconds_left(), monotonic() - self.start
            share = max(share, spent / (spent + left + 1e-9))  # a bar does not go back
            bar = ("#" * int(BAR_WIDTH * share)).ljust(BAR_WIDTH, ".")
            _draw(f"[{bar}] {duration(left)} left  {self._heading}", end="\r")
            if stop.wait(SECONDS_BETWEEN_FRAMES):
                return


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


def _draw(line: str, end: str) -> None:
    """Padded, to cover the line before. Notebooks know no escape codes for that."""
    width = shutil.get_terminal_size().columns - 1
    print(line[:width].ljust(width), end=end, file=sys.stderr, flush=True)
