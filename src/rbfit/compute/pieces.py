"""Rows in pieces, and passes over them."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, Protocol, TypeVar

from rbfit.compute.resources import Resources
from rbfit.tables.spool import Spool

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
        """On disk, so that a pass need not parse and encode again."""
        return LocalPieces(Spool(map(change, self._each(resources))).__iter__)
