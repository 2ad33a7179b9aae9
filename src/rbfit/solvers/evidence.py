"""A Bayesian linear model with one prior variance for each group of features.

The variances maximize the marginal likelihood (MacKay, 1992), or Laplace's approximation of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.resources import Resources
from rbfit.losses.loss import Loss, LossFunction

VARIANCES = (1e-8, 100.0)  # bounds: from a group that is off, to one that is all but free
SHRINKAGE = 1.0  # toward the variance of a group's kind, in degrees of freedom
MIN_NOISE = 1e-5  # keeps the Hessian finite where the fit is exact
MIN_PRECISION = 1e-11  # of the Hessian's largest entry, since features may be dependent
INTERCEPT_PRECISION = 1e-2  # all but free, yet finite for one class alone
MIN_HESSIAN = 0.02  # of a row, over the mean
LIFT = 0.5  # the diagonal's jitter, in machine epsilons for each feature
STEPS = (5, 40)  # of L-BFGS: between updates of the variances, and for the final weights
TOLERANCES = {True: 1e-9, False: 1e-6}  # by whether the loss regresses

ValueAndGradient = Callable[[Array], tuple[float, Array]]  # of weights: a value and its gradient


@dataclass(frozen=True, eq=False)
class Groups:
    """The group of each feature but the first, which is the intercept."""

    group: Array  # (features − 1,)
    scale: Array  # (features − 1,) a weight's prior deviation, over its group's
    kind: Array  # (groups,)
    variance: Array  # (groups,)


class Evidence:
    """The loss is a negative log likelihood. For regression it is divided by twice the noise."""

    def __init__(
        self,
        loss: Loss,
        y: Array,
        weights: Array,
        scatter: float,
        resources: Resources,
        offset: Array | None = None,
    ) -> None:
        """`weights` count observations, and `scatter` is the sum of squares within merged rows."""
        self.loss, self.y, self.counts, self.scatter = loss, np.asfortranarray(y), weights, scatter
        self.resources, self.offset = resources, offset
        self.is_squared = loss.solver == "ridge"
        self.noise = 0.5
        self.weights = np.zeros((0, y.shape[1]))

    @property
    def dispersion(self) -> float:
        return self.noise if self.loss.regresses else 1.0

    def function(self, y: Array, counts: Array, offset: Array | None) -> LossFunction:
        divisor = 2 * self.noise if self.loss.regresses else 1
        return self.loss.beside(offset).on(y, counts / divisor)

    @property
    def loss_function(self) -> LossFunction:
        return self.function(self.y, self.counts, self.offset)

    def derivatives(self, Z: Array) -> tuple[Array, Array]:
        scores = np.asfortranarray(Z @ self.weights.astype(Z.dtype), float)
        return self.loss_function.derivatives(scores)

    def fit(self, Z: Array, groups: Groups, updates: int) -> Array:
        """Return the groups' new variances, warm-starting from the previous call's weights."""
        self.weights = np.pad(self.weights, ((0, Z.shape[1] - len(self.weights)), (0, 0)))
        variance, Z = groups.variance, self._stored(Z)
        for update in range(updates + 1):
            self.resources.check_clock()
            if self.loss.regresses and not self.is_squared:
                self.loss = self.loss.settled(self.y, self.counts, Z @ self.weights)
            # The Hessian's costly part changes slowly, and for the squared loss only in scale.
            if not update or (not self.is_squared and (update == 1 or update % 2 == 0)):
                self.grams = self._grams(Z)
            precisions = np.r_[INTERCEPT_PRECISION, 1 / (variance[groups.group] * groups.scale**2)]
            least = MIN_PRECISION * float(max(map(np.max, self.grams))) / self.noise
            self.precisions = np.maximum(precisions, least)
            roots = self.inverse_roots()
            self.descend(_on(Z, self.loss_function), roots, STEPS[update == updates])
            if update < updates:
                variance = self._updated(Z, groups, variance, roots)
        return variance

    def solve(self, Z: Array, precisions: Array, start: Array) -> None:
        """Fit only the weights, for given prior precisions and a noise of 1."""
        self.weights, self.precisions, self.noise = start, precisions, 1.0
        Z = self._stored(Z)
        self.loss = self.loss.settled(self.y, self.counts, Z @ start)
        self.grams = self._grams(Z)
        least = MIN_PRECISION * float(max(map(np.max, self.grams)))
        self.precisions = np.maximum(precisions, least)
        self.descend(_on(Z, self.loss_function), self.inverse_roots(), STEPS[1])

    def _stored(self, Z: Array) -> Array:
        """Z, in single precision for classes, whose label noise hides the rounding."""
        return Z if self.loss.regresses else Z.astype(np.float32, copy=False)

    def _grams(self, Z: Array) -> list[Array]:
        """The loss's Hessian for each output, times the noise.

        It only preconditions the descent and counts degrees of freedom, so for classes it leaves
        out the rows that are already predicted with confidence."""
        hessians = self.noise * self.derivatives(Z)[1].T
        if not self.loss.regresses:
            hessians *= hessians > MIN_HESSIAN * hessians.mean(axis=1, keepdims=True)
        each = self.resources.serial if len(hessians) > 1 else self.resources
        grams = list(
            self.resources.map(lambda hessian: dense.gram(Z, hessian, each), list(hessians))
        )
        for gram in grams:  # so that rounding cannot make it indefinite
            np.einsum("ii->i", gram)[:] *= 1 + LIFT * np.finfo(gram.dtype).eps * len(gram)
        return grams

    def inverse_roots(self, growth: float = 1.0) -> list[Array]:
        """For each output, L⁻¹ of its Hessian LLᵀ, as if there were `growth` times as many rows."""

        def root(gram: Array) -> Array:
            L = np.multiply(gram, float(growth / self.noise), order="F")
            np.einsum("ii->i", L)[:] += self.precisions
            if not dense.small_cholesky(L):
                raise np.linalg.LinAlgError("The Hessian is not positive definite.")
            dense.invert_lower(L)
            return np.triu(L.T).T

        roots = list(self.resources.map(root, self.grams))
        return roots * (self.y.shape[1] // len(roots))

    def descend(self, loss: ValueAndGradient, roots: Sequence[Array], steps: int) -> None:
        """Minimize the loss plus the prior, in coordinates where the Hessian is about I."""
        start = self.weights

        def at(point: Array) -> Array:
            parts = zip(roots, point.reshape(len(roots), -1), strict=True)
            return start + np.column_stack([part.astype(root.dtype) @ root for root, part in parts])

        def objective(point: Array) -> tuple[float, Array]:
            weights = at(point)
            value, gradient = loss(weights)
            by_prior = self.precisions[:, None] * weights
            parts = zip(roots, (gradient + by_prior).T, strict=True)
            whitened = np.concatenate(
                [root @ column.astype(root.dtype) for root, column in parts], dtype=float
            )
            return value + np.vdot(by_prior, weights) / 2, whitened

        options = {"maxiter": steps, "ftol": TOLERANCES[self.loss.regresses]}
        result = minimize(objective, np.zeros(start.size), (), "L-BFGS-B", True, options=options)
        self.weights = at(result.x)

    def _updated(self, Z: Array, groups: Groups, variance: Array, roots: Sequence[Array]) -> Array:
        freedom = np.sum([1 - self.precisions * np.square(root).sum(axis=0) for root in roots], 0)
        if self.loss.regresses:
            squares = self.loss.squares(self.y, self.counts, Z @ self.weights) + self.scatter
            spare = self.counts.sum() * len(roots) - freedom.sum()
            self.noise = max(squares / max(spare, 1), MIN_NOISE)
        degrees = np.maximum(np.bincount(groups.group, freedom[1:]), 0)
        sizes = np.bincount(groups.group, np.square(self.weights[1:]).sum(axis=1) / groups.scale**2)
        logs, members = np.bincount(groups.kind, np.log(variance)), np.bincount(groups.kind)
        typical = np.exp(logs[groups.kind] / members[groups.kind])
        return np.clip((sizes + SHRINKAGE * typical) / (degrees + SHRINKAGE), *VARIANCES)


def _on(Z: Array, function: LossFunction) -> ValueAndGradient:
    def loss(weights: Array) -> tuple[float, Array]:
        # In Fortran order, sums over the few outputs run along the many rows.
        scores = np.asfortranarray(Z @ weights.astype(Z.dtype), float)
        return function.value(scores), (function.gradient(scores).astype(Z.dtype).T @ Z).T

    return loss
