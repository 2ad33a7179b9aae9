"""A sum of functions of one column or of two."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.compute.piecewise import spline_sums
from rbfit.compute.resources import Resources
from rbfit.kernels.splines import Splines
from rbfit.model.terms.term import Term, in_tiles
from rbfit.shapley.game import NO_PAIRS, Game
from rbfit.solvers.system import System
from rbfit.tables.encoder import Encoder
from rbfit.tables.text import listed


@dataclass(frozen=True, eq=False)
class Additive(Term, tag="additive"):
    """splines(x)·weights"""

    splines: Splines
    weights: Array  # (features, t)
    penalties: Array  # (features,) each one's λ

    def __post_init__(self) -> None:
        size = self.splines.size
        if self.weights.ndim != 2 or not len(self.weights) == len(self.penalties) == size:
            raise ValueError("an additive term needs weights and a penalty for each feature")

    def __call__(self, X: Array, resources: Resources) -> Array:
        if resources.compiles:
            return in_tiles(partial(spline_sums, self.splines, self.weights), X, 16, resources)
        work = partial(self.splines.apply, weights=self.weights)
        return in_tiles(work, X, 1 + self.splines.size // 3, resources)

    def times(self, factor: Array | float) -> "Additive":
        return replace(self, weights=factor * self.weights)

    def gradient(self, X: Array, resources: Resources) -> Array:
        return self.splines.gradient(X, self.weights)

    def summary(self) -> dict[str, Any]:
        return {"kind": self.tag, "splines": self.splines.size - 1}

    def describe(self, encoder: Encoder) -> str:
        names = encoder.names or [f"column {j + 1}" for j in range(len(encoder.codings))]
        sources = encoder.sources[self.splines.columns[self.splines.pairs]].T
        pairs = list(dict.fromkeys(f"{names[a]} × {names[b]}" for a, b in sources if a != b))
        text = "additive: a function of each column"
        return f"{text} and of {listed(pairs, 3)}" if pairs else text

    def shapley(self, game: Game) -> Callable[[Array], Array]:
        single = replace(self.splines, pairs=NO_PAIRS)
        parts = single.columns, self.weights[1:], self.splines.pairs
        return game.of_sum(lambda rows: single(rows)[:, 1:], *parts)

    def to_onnx(self, X: Any) -> Any:
        splines, (low, high) = self.splines, self.splines.ends
        cells = np.minimum(np.maximum(X.take(splines.columns, axis=1), low), high)
        features = (cells - low) / (high - low) - splines.means
        if splines.pairs.size:
            first, second = (features.take(side, axis=1) for side in splines.pairs)
            features = np.hstack([features, first * second])
        return features @ self.weights[1:] + self.weights[0]

    def linear_fit(self, system: System) -> Array:
        Z, mean = self.splines(system.X), np.average(system.y, axis=0, weights=system.weights)
        weighted = Z.T * system.weights
        hessian = weighted @ Z + np.diag(self.penalties)
        return mean + Z @ solve(hessian, weighted @ (system.y - mean), assume_a="sym")
