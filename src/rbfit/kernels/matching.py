"""A Hamming kernel, for rows of categories."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Matching:
    """k(x, c) = exp(−rate · the number of coordinates in which x and c differ at all)."""

    rate: float

    name: ClassVar[str] = "matching"
    distance: ClassVar[str] = "hamming"
    positive_definite: ClassVar[bool] = True
