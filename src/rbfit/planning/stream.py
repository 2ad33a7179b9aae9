"""What a fit knows of rows beyond those in memory, and of where its work runs."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.executor import HERE, Executor
from rbfit.compute.pieces import Pieces
from rbfit.tables.batches import Batch, Survey


@dataclass(frozen=True, eq=False)
class Coder:
    """Turns a batch's raw targets and weights into class codes and class-weighted weights."""

    labels: Array | None = None
    class_weights: Array | None = None

    def __call__(self, batch: Batch) -> tuple[Array, Array]:
        if self.labels is None or self.class_weights is None:
            return batch.y.reshape(len(batch.y), -1), batch.weights
        codes = np.searchsorted(self.labels, batch.y)
        return codes[:, None], batch.weights * self.class_weights[codes]


@dataclass(frozen=True, eq=False)
class Stream:
    executor: Executor = HERE
    pieces: Pieces | None = None  # of Batches. Without them, every row is in memory.
    survey: Survey | None = None
    coder: Coder = Coder()

    @property
    def growth(self) -> float:
        """How many rows there are for each one in memory."""
        return self.survey.n_rows / round(self.survey.copies.sum()) if self.survey else 1.0

    def target_range(self, y: Array) -> Array:
        """(2, t) the least and the greatest of all targets, given those in memory."""
        return self.survey.target_range if self.survey else np.array([y.min(0), y.max(0)])

    @property
    def is_out_of_core(self) -> bool:
        """Whether some rows are not in memory, so that the final solve reads them all anew."""
        return self.growth > 1


IN_MEMORY = Stream()
