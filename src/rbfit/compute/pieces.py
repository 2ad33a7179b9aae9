"""Rows in pieces, and passes over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

from rbfit.compute.resources import Resources
from rbfit.tables.spool import Spool

Result = TypeVar("Result")
Loader = Callable[[], Any]  # gives a piece, or None for one with no rows
Divider = Callable[[Any], Iterable[tuple[int, Any]]]  # a piece's parts, each with its pile's number


class Piles(Protocol):
    """The result of a shuffle. A pile is a list of parts of pieces, in the pieces' order."""

    def map(
        self, work: Callable[[Any, Resources], Result], numbers: Sequence[int], resources: Resources
    ) -> Iterable[Result]:
        """The result for each of these piles."""


class Pieces(Protocol):
    """Rows in pieces. A function given to these methods may be sent to other processes."""

    def fold(
        self,
        work: Callable[[Any, Resources], Result],
        combine: Callable[[Result, Result], Result],
        resources: Resources,
    ) -> Result:
        """One pass. Some piece must have rows."""

    def mapped(self, change: Callable[[Any], Any], resources: Resources) -> "Pieces":
        """The changed pieces, kept for many passes."""

    def shuffled(self, divide: Divider, count: int, resources: Resources) -> Piles:
        """The pieces' parts in `count` piles, after one pass."""


class LocalPieces:
    """Pieces on this machine. Mapped ones are kept on disk, so no pass parses them again."""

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
        return LocalPieces(Spool(map(change, self._each(resources))).__iter__)

    def shuffled(self, divide: Divider, count: int, resources: Resources) -> "_SpooledPiles":
        piles = _SpooledPiles(Spool(), [[] for _ in range(count)])
        for piece in self._each(resources):
            for number, part in divide(piece):
                piles.places[number].append(len(piles.parts))
                piles.parts.append(part)
        return piles


@dataclass(frozen=True)
class _SpooledPiles:
    parts: Spool[Any]
    places: list[list[int]]  # of each pile's parts

    def map(
        self, work: Callable[[Any, Resources], Result], numbers: Sequence[int], resources: Resources
    ) -> Iterator[Result]:
        for number in numbers:
            yield work([self.parts[place] for place in self.places[number]], resources)
