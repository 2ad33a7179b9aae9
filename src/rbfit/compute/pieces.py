"""Rows in pieces, and passes over them."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, Protocol, TypeVar

from rbfit.compute.resources import Resources

Result = TypeVar("Result")
Loader = Callable[[], Any]  # gives a piece, or None for one with no rows


class Pieces(Protocol):
    def fold(
        self,
        work: Callable[[Any, Resources], Result],
        combine: Callable[[Result, Result], Result],
        resources: Resources,
    ) -> Result:
        """One pass. Both functions may be sent to other processes."""

    def mapped(self, change: Callable[[Any], Any], resources: Resources) -> "Pieces":
        """The changed pieces, kept for many passes."""


class LocalPieces:
    def __init__(self, pieces: Callable[[], Iterable[Any]]) -> None:
        self.pieces = pieces

    def _each(self, resources: Resources) -> Iterator[Any]:
        for piece in self.pieces():
            resources.check_clock()
            if piece is not None:
                yield piece

    def fold(
        self,
        work: Callable[[Any, Resources], Result],
        combine: Callable[[Result, Result], Result],
        resources: Resources,
    ) -> Result:
        return reduce(combine, (work(piece, resources) for piece in self._each(resources)))

    def mapped(self, change: Callable[[Any], Any], resources: Resources) -> "LocalPieces":
        """In a nameless temporary file, so that a pass need not parse and encode again."""
        spool = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the result)
        starts = []
        for piece in self._each(resources):
            starts.append(spool.tell())
            pickle.dump(change(piece), spool, pickle.HIGHEST_PROTOCOL)

        def read() -> Iterator[Any]:
            for start in starts:
                spool.seek(start)
                yield pickle.load(spool)

        kept = LocalPieces(read)
        weakref.finalize(kept, spool.close)
        return kept
