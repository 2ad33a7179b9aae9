"""The part of the scores that the user gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.terms.term import Term
from rbfit.shapley.game import Game
from rbfit.tables.encoder import Encoder
from rbfit.tables.offsets import EXPOSURE, LEAST_EXPOSURE, OffsetColumn


@dataclass(frozen=True, eq=False)
class Offset(Term, tag="offset"):
    """factor·Σ offsets. The link undoes the factor."""

    columns: tuple[OffsetColumn, ...]  # of the encoded rows
    factor: Array  # (t,)

    @classmethod
    def of(cls, encoder: Encoder, factor: Array) -> "Offset | None":
        places = np.searchsorted(encoder.sources, [o.column for o in encoder.offsets]).tolist()
        roles = (o.role for o in encoder.offsets)
        return cls(tuple(map(OffsetColumn, places, roles)), factor) if places else None

    def _offsets(self, X: Array) -> Array:
        return np.hstack([offset(X) for offset in self.columns])

    @property
    def _weights(self) -> Array:
        return np.tile(self.factor, (len(self.columns), 1))

    def __call__(self, X: Array, resources: Resources) -> Array:
        return self._offsets(X) @ self._weights

    def gradient(self, X: Array, resources: Resources) -> Array:
        slopes = np.zeros((len(X), len(self.factor), X.shape[1]))
        for offset in self.columns:
            by = np.maximum(X[:, [offset.column]], LEAST_EXPOSURE) if offset.role == EXPOSURE else 1
            slopes[:, :, offset.column] = offset.sign * self.factor / by
        return slopes

    def shapley(self, game: Game) -> Callable[[Array], Array]:
        places = np.array([offset.column for offset in self.columns])
        return game.of_sum(self._offsets, places, self._weights)

    def to_onnx(self, X: Any) -> Any:
        return self(X, Resources())
