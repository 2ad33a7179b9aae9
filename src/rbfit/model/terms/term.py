"""What every kind of term offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.errors import InputError
from rbfit.shapley.game import Estimate, Game
from rbfit.solvers.system import System
from rbfit.tables.encoder import Encoder

TERMS: dict[str, type] = {}  # by their tags in the model file
TILE_ENTRIES = 2**16  # so that a tile stays in cache


class Term(ABC):
    """A function from (n, D) encoded rows to (n, t) scores, as a frozen dataclass of plain data.

    `class Wave(Term, tag="wave")` is saved and loaded under that tag. Only `__call__` is required.
    """

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag, TERMS[tag] = tag, cls

    @abstractmethod
    def __call__(self, X: Array, resources: Resources) -> Array: ...

    def times(self, factor: Array | float) -> "Term | None":
        """This term times `factor`, which may have an entry for each score. With None, a member
        whose weight changes is fitted again."""
        return None

    def gradient(self, X: Array, resources: Resources) -> Array:
        """(n, t, D) the derivatives of the scores by the encoded columns."""
        raise InputError(f"The model's {self.tag} term has no gradient.")

    def describe(self, encoder: Encoder) -> str:
        return self.tag

    def summary(self) -> dict[str, Any]:
        """The term's main facts, as plain values for JSON."""
        return {"kind": self.tag}

    def shapley(self, game: Game) -> Callable[[Array], Array] | Estimate | None:
        """A function that gives rows' exact contributions, or an estimate by the term's form.
        With None, the term is sampled as a plain function."""
        return None

    def to_onnx(self, X: Any) -> Any:
        """The scores of `Traced` rows, on which NumPy's arithmetic writes ONNX operators."""
        raise InputError(f"The model's {self.tag} term cannot be exported. Compress it first.")

    def linear_fit(self, system: System) -> Array:
        """The fitted values of the term's features on this system, under the squared loss."""
        raise InputError(f"The model's {self.tag} term is not linear in y.")


def evaluate(term: Term, X: Array, resources: Resources) -> Array:
    """A term's scores, in NumPy or in ONNX."""
    return term(X, resources) if isinstance(X, np.ndarray) else term.to_onnx(X)


def in_tiles(work: Callable[[Array], Array], X: Array, width: int, resources: Resources) -> Array:
    """work(X), computed in tiles of rows that fit in cache if it holds `width` numbers a row."""
    tiles = [X[rows] for rows in row_slices(len(X), max(16, TILE_ENTRIES // width))]
    return work(X) if len(tiles) <= 1 else np.concatenate(list(resources.map(work, tiles)))
