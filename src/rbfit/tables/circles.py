"""Cyclic columns as points on a circle, and places as points on the sphere.

Such a column is first encoded like a date: its value, a gap indicator, (1 + sin)/2 and (1 + cos)/2.
Then the value is zeroed, and a longitude's circle is scaled by the cosine of its latitude.
"""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.codings import LATITUDE, LONGITUDE, Number


@dataclass(frozen=True, eq=False)
class Circles:
    codings: dict[int, Number]  # of the cyclic columns
    sources: Array  # (D,) the user's column behind each encoded column

    def slots(self, column: int) -> tuple[int, int, int]:
        """The encoded columns of the value, the sine and the cosine."""
        encoded = np.flatnonzero(self.sources == column)
        return encoded[0], encoded[-2], encoded[-1]

    def finished(self, X: Array) -> Array:
        """X with cyclic values zeroed and places on the sphere, in arithmetic that ONNX follows."""
        width = len(self.sources)
        kept, shrinks, radii = np.ones(width), np.zeros(width), 0 * self.sources
        for column, coding in self.codings.items():
            value, sine, cosine = self.slots(column)
            kept[[value, cosine] if coding.axis == LATITUDE else value] = 0
            if coding.axis == LONGITUDE:
                shrinks[[sine, cosine]], radii[[sine, cosine]] = 2, self.slots(coding.partner)[2]
        return X * kept + (X - 0.5) * ((X.take(radii, axis=1) - 1) * shrinks)

    def pulled_back(self, unfinished: Array, gradient: Array) -> Array:
        """A (n, t, D) gradient, with each cyclic value's derivative filled in by the chain rule."""
        chained, halves = gradient.copy(), unfinished[:, None] - 0.5

        def along(column: int, of_sine: Array, of_cosine: Array | float) -> Array:
            _, sine, cosine = self.slots(column)
            return gradient[..., sine] * of_sine + gradient[..., cosine] * of_cosine

        for column, coding in self.codings.items():
            value, *waves = self.slots(column)
            sine, cosine = (halves[..., slot] for slot in waves)
            slopes = along(column, cosine, 0.0 if coding.axis == LATITUDE else -sine)
            if coding.axis:
                partner_waves = [halves[..., slot] for slot in self.slots(coding.partner)[1:]]
                if coding.axis == LONGITUDE:
                    slopes = 2 * partner_waves[1] * slopes
                else:
                    slopes = slopes - 2 * sine * along(coding.partner, *partner_waves)
            chained[..., value] = coding.waves[0][0] * slopes
        return chained

    def inverse_widths(self, inverses: Array) -> Array:
        """(kernels, D) inverse widths, with each cyclic value's filled in, as at the equator."""
        completed = inverses.copy()
        for column, coding in self.codings.items():
            value, *waves = self.slots(column)
            sizes = inverses[:, waves[:1] if coding.axis == LATITUDE else waves].mean(axis=1)
            completed[:, value] = sizes * coding.waves[0][0] / 2
        return completed
