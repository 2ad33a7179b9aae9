"""Offset and exposure columns, which are added to the score and are not model inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.table import Table

OFFSET, EXPOSURE = "offset", "exposure"
NEGATED_OFFSET = "negated offset"  # the logit of the first of two classes
LEAST_EXPOSURE = 1e-300  # replaces 0, so that the logarithm is finite


@dataclass(frozen=True)
class OffsetColumn:
    """An offset is added to the score, and so is the logarithm of an exposure."""

    column: int
    role: str

    @property
    def sign(self) -> int:
        return -1 if self.role == NEGATED_OFFSET else 1

    @property
    def parameter(self) -> str:
        return EXPOSURE if self.role == EXPOSURE else OFFSET

    def __call__(self, values: Array) -> Array:
        """(n, 1) the term to add to the score, from a matrix that holds the column."""
        cells = values.take([self.column], axis=1)
        if self.role == EXPOSURE:
            return np.log(np.maximum(cells, LEAST_EXPOSURE))
        return cells if self.sign > 0 else -1.0 * cells

    def require(self, values: Array, name: str) -> None:
        """Raise if the column's `values` hold a gap, or a negative exposure."""
        if count := np.isnan(values).sum():
            raise InputError(
                f"The {self.parameter} {name!r} has {count:,} gap(s). Each row needs one."
            )
        if self.role == EXPOSURE and (count := np.sum(values < 0)):
            raise InputError(
                f"The exposure {name!r} is negative in {count:,} row(s), such as {values.min():g}."
            )


def exposed_weights(
    offsets: Sequence[OffsetColumn], table: Table, y: Array, weights: Array
) -> Array:
    """The weights of training rows, with 0 for those without exposure, which tell nothing."""
    for offset in offsets:
        values, name = table.values[:, offset.column], table.name(offset.column)
        offset.require(values[weights > 0], name)
        if offset.role == EXPOSURE:
            if count := np.sum((values == 0) & (weights > 0) & y.any(axis=1)):
                raise InputError(
                    f"In {count:,} row(s) the exposure {name!r} is 0 and the target is not, which "
                    "no rate can explain. Mend their exposure, or leave them out."
                )
            weights = np.where(values > 0, weights, 0)
    return weights
