"""A sum of functions of one column or of two."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels.splines import Splines
from rbfit.model.terms.term import Term, in_tiles
from rbfit.shapley.game import NO_PAIRS, Game
from rbfit.solvers.system import System
from rbfit.tables.encoder import Encoder
from rbfit.tables.text import listed

if TYPE_CHECKING:
    from rbfit.onnx.graph import Graph, Operand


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
        work = partial(self.splines.apply, weights=self.weights)
        return in_tiles(work, X, 1 + self.splines.size // 3, resources)

    def times(self, factor: float) -> "Additive":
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

    def to_onnx(self, graph: "Graph", X: str, matrix: Array, offset: "Operand") -> "Operand":
        (low, high), pairs = self.splines.ends, self.splines.pairs
        intercept, singles, products = np.vsplit(self.weights @ matrix, [1, 1 + len(low)])
        values = graph("Gather", X, self.splines.columns.astype(np.int64), axis=1)
        heights = graph("Clip", graph("Div", graph("Sub", values, low), high - low), 0.0, 1.0)
        features = graph("Sub", heights, self.splines.means)
        total = graph("Gemm", features, singles, intercept[0])
        if len(products):
            factors = (graph("Gather", features, side.astype(np.int64), axis=1) for side in pairs)
            total = graph("Gemm", graph("Mul", *factors), products, total)
        return graph("Add", total, offset)

    def linear_fit(self, system: System) -> Array:
        Z, mean = self.splines(system.X), np.average(system.y, axis=0, weights=system.weights)
        weighted = Z.T * system.weights
        hessian = weighted @ Z + np.diag(self.penalties)
        return mean + Z @ solve(hessian, weighted @ (system.y - mean), assume_a="sym")
