"""Cyclic columns as points on a circle, and places as points on the sphere.

Such a column is first written as a date is: its value, a mark of gaps, and (1 + sin)/2 and
(1 + cos)/2. Then the value is blanked, and a longitude's circle shrinks to that of its latitude.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.codings import LATITUDE, LONGITUDE, Coding, Number


@dataclass(frozen=True, eq=False)
class Circles:
    codings: dict[int, Number]  # of the cyclic columns
    sources: Array  # (D,) as the encoder's

    @classmethod
    def of(cls, codings: Sequence[Coding], sources: Array) -> "Circles | None":
        each = enumerate(codings)
        found = {j: own for j, own in each if isinstance(own, Number) and own.is_cyclic}
        return cls(found, sources) if found else None

    def slots(self, column: int) -> tuple[int, int, int]:
        """The encoded columns of the value, the sine and the cosine."""
        own = np.flatnonzero(self.sources == column)
        return own[0], own[-2], own[-1]

    def finished(self, X: Array) -> Array:
        """In plain arithmetic, which ONNX can follow."""
        kept, shrinks, radii = (
            np.ones(len(self.sources)),
            np.zeros(len(self.sources)),
            0 * self.sources,
        )
        for column, coding in self.codings.items():
            value, sine, cosine = self.slots(column)
            kept[[value, cosine] if coding.axis == LATITUDE else value] = 0
            if coding.axis == LONGITUDE:
                shrinks[[sine, cosine]], radii[[sine, cosine]] = 2, self.slots(coding.partner)[2]
        return X * kept + (X - 0.5) * ((X.take(radii, axis=1) - 1) * shrinks)

    def pulled_back(self, unfinished: Array, gradient: Array) -> Array:
        """A (n, t, D) gradient by finished rows, with that by each cyclic value in its slot."""
        found, halves = gradient.copy(), unfinished[:, None] - 0.5

        def along(column: int, of_sine: Array, of_cosine: Array | float) -> Array:
            _, sine, cosine = self.slots(column)
            return gradient[..., sine] * of_sine + gradient[..., cosine] * of_cosine

        for column, coding in self.codings.items():
            value, *waves = self.slots(column)
            sine, cosine = (halves[..., own] for own in waves)
            slopes = along(column, cosine, 0.0 if coding.axis == LATITUDE else -sine)
            if coding.axis:
                others = [halves[..., own] for own in self.slots(coding.partner)[1:]]
                if coding.axis == LONGITUDE:
                    slopes = 2 * others[1] * slopes
                else:
                    slopes = slopes - 2 * sine * along(coding.partner, *others)
            found[..., value] = coding.waves[0][0] * slopes
        return found

    def inverse_widths(self, inverses: Array) -> Array:
        """(kernels, D), with those along each circle, or at the equator, in its value's slot."""
        found = inverses.copy()
        for column, coding in self.codings.items():
            value, *waves = self.slots(column)
            sizes = inverses[:, waves[:1] if coding.axis == LATITUDE else waves].mean(axis=1)
            found[:, value] = sizes * coding.waves[0][0] / 2
        return found
