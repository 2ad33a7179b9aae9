"""What every solver takes and gives."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import IllConditioned
from rbfit.kernels.gate import Gate
from rbfit.losses.loss import Loss
from rbfit.tables.hashing import row_hashes
from rbfit.tables.table import Table

# A row with 1 − leverage below this is fitted exactly, whatever its target.
MIN_FREEDOM = 1e-11


@dataclass(frozen=True, eq=False)
class System:
    """Minimize Σ sᵢ·‖f(xᵢ) + Tᵢ·β − yᵢ‖² + λ·penalty(f)."""

    X: Array  # (n, D) encoded rows
    y: Array  # (n, t)
    weights: Array  # (n,) the sᵢ, all positive
    trend: Array  # (n, q) the independent columns of T; q may be 0
    groups: Array | None = None  # (n,) for a solver that validates λ itself
    offset: Array | None = None  # (n, 1) beside f, for a loss whose y cannot take it up

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Array | slice) -> "System":
        return replace(self, **{name: array[rows] for name, array in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def join(cls, parts: "list[System]") -> "System":
        names = parts[0]._arrays()
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

    def without(self, scores: Array, loss: Loss) -> "System":
        """What is left to fit beside these scores."""
        if rest := loss.without(scores, self.y, self.weights):
            return replace(self, y=rest[0], weights=rest[1])
        return replace(self, offset=scores + (0 if self.offset is None else self.offset))

    def merged(self) -> "System":
        """Equal inputs merged, with their total weight and mean target, in a canonical order."""
        hashes = row_hashes(Table(self.X))
        _, first, owner = np.unique(hashes, return_index=True, return_inverse=True)
        totals = np.bincount(owner, self.weights)
        y = np.column_stack([np.bincount(owner, self.weights * y) / totals for y in self.y.T])
        return replace(self.take(first), y=y, weights=totals)


@dataclass(frozen=True, eq=False)
class Solution:
    weights: Array  # (m, t)
    trend: Array  # (q, t)
    left_out: Array | None = None  # (n, t) each row's prediction by a fit without it
    freedom: Array | None = None  # (n,) with `left_out`: 1 − each row's leverage
    unconverged: float | None = None  # the measure of optimality, if an iteration stopped short
    # Local experts choose their own prototypes, and may change an automatic λ.
    prototypes: Array | None = None
    gate: Gate | None = None
    alpha: float | None = None


class Solver(Protocol):
    """Solves one system for any λ, and reuses the work that does not depend on λ."""

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution: ...


def left_out_predictions(y: Array, residuals: Array, freedom: Array) -> Array:
    """y − residual/freedom. A row that alone decides a coefficient is predicted as 0."""
    free = freedom[:, None] > MIN_FREEDOM
    return y - np.divide(residuals, freedom[:, None], out=y.copy(), where=free)


def ill_conditioned(alpha: float) -> IllConditioned:
    return IllConditioned(
        f"alpha={alpha:g} is too small for this sigma: the features are so alike that rounding "
        "would decide the fit. Raise alpha, or lower sigma."
    )
