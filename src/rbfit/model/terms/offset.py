"""The part of the scores that the user gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.terms.term import Term
from rbfit.shapley.game import Game
from rbfit.tables.encoder import Encoder
from rbfit.tables.offsets import EXPOSURE, LEAST_EXPOSURE, OffsetColumn

if TYPE_CHECKING:
    from rbfit.onnx.graph import Graph, Operand


@dataclass(frozen=True, eq=False)
class Offset(Term, tag="offset"):
    """factor·Σ offsets. The link undoes the factor."""

    columns: tuple[OffsetColumn, ...]  # of the encoded rows
    factor: Array  # (t,)

    @classmethod
    def of(cls, encoder: Encoder, factor: Array) -> "Offset | None":
        places = np.searchsorted(encoder.sources, [own.column for own in encoder.offsets]).tolist()
        roles = (own.role for own in encoder.offsets)
        return cls(tuple(map(OffsetColumn, places, roles)), factor) if places else None

    def _each(self, X: Array) -> Array:
        return np.hstack([own(X) for own in self.columns])

    @property
    def _weights(self) -> Array:
        return np.tile(self.factor, (len(self.columns), 1))

    def __call__(self, X: Array, resources: Resources) -> Array:
        return self._each(X) @ self._weights

    def gradient(self, X: Array, resources: Resources) -> Array:
        found = np.zeros((len(X), len(self.factor), X.shape[1]))
        for own in self.columns:
            by = np.maximum(X[:, [own.column]], LEAST_EXPOSURE) if own.role == EXPOSURE else 1
            found[:, :, own.column] = own.sign * self.factor / by
        return found

    def shapley(self, game: Game) -> Callable[[Array], Array]:
        places = np.array([own.column for own in self.columns])
        return game.of_sum(self._each, places, self._weights)

    def to_onnx(self, graph: "Graph", X: str, matrix: Array, offset: "Operand") -> "Operand":
        from rbfit.onnx.tracing import Traced

        traced: Any = Traced(graph, X)
        total: Any = self._each(traced) @ (self._weights @ matrix)
        return graph("Add", total.name, offset)
