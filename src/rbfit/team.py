"""Threads that share nested work, so that no core waits while another has a queue.

A thread that has items to work on takes them itself, and any that is free joins in. So no more
threads run than the outermost call allows, however deep the calls nest.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from threading import Condition
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

# The job and the number of the item that is running.
_current: ContextVar[tuple["Job", int] | None] = ContextVar("item", default=None)


def is_within_a_job() -> bool:
    return _current.get() is not None


def check_wanted() -> None:
    """Raises if nobody will take this work's result, after an error or an interrupt."""
    item = _current.get()
    while item is not None:
        job, number = item
        if job.is_over or number > job.first_failed:
            raise CancelledError
        item = job.within


def shared(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """work(item) for each item. Within a job, its free threads join in."""
    if len(items) <= 1 or not is_within_a_job():
        return list(map(work, items))
    return list(Job(work, items, len(items)).results())


class Job:
    """work(item) for each item, at most `width` at once."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], width: int) -> None:
        self.work, self.items, self.width = work, items, width
        self.within, self.context = _current.get(), copy_context()
        self.parent: Job | None = self.within[0] if self.within else None
        self.changed: Condition = self.parent.changed if self.parent else Condition()
        self.children: list[Job] = []
        self.done: dict[int, Any] = {}
        self.errors: dict[int, BaseException] = {}
        self.started = self.running = 0
        self.is_over, self.first_failed = False, len(items)

    def help(self) -> None:
        """For another thread to call."""
        self._work_until(lambda: self.is_over)

    def results(self) -> Iterator[Any]:
        """In order, up to the first error."""
        try:
            with self.changed:
                if self.parent:
                    self.parent.children.append(self)
                    self.changed.notify_all()
            for number in range(len(self.items)):
                self._work_until(partial(self._has_ended, number))
                if number in self.errors:
                    raise self.errors[number]
                yield self.done.pop(number)
        finally:
            self._end()

    @contextmanager
    def hosting(self) -> Iterator[None]:
        """Runs the caller's own code within this job, which needs no items."""
        token = _current.set((self, 0))
        try:
            yield
        finally:
            _current.reset(token)
            self._end()

    def _end(self) -> None:
        with self.changed:
            self.is_over = True
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.running)
            if self.parent and self in self.parent.children:
                self.parent.children.remove(self)

    def _has_ended(self, number: int) -> bool:
        return number in self.done or number in self.errors

    def _with_items(self) -> "Job | None":
        """This job or one within it. Another's items might need a lock that its caller holds."""
        if self.is_over:
            return None
        if self.started < self.first_failed and self.running < self.width:
            return self
        return next(filter(None, map(Job._with_items, self.children)), None)

    def _work_until(self, is_finished: Callable[[], bool]) -> None:
        while True:
            with self.changed:
                while not (finished := is_finished()) and not (job := self._with_items()):
                    self.changed.wait()
                if finished or not job:
                    return
                number, job.started, job.running = job.started, job.started + 1, job.running + 1
            try:
                job.context.copy().run(job._run, number)
            finally:
                with self.changed:
                    job.running -= 1
                    self.changed.notify_all()

    def _run(self, number: int) -> None:
        _current.set((self, number))
        try:
            self.done[number] = self.work(self.items[number])
        except BaseException as error:
            with self.changed:
                self.errors[number], self.first_failed = error, min(number, self.first_failed)
            if isinstance(error, KeyboardInterrupt):  # which must not wait for earlier items
                raise
