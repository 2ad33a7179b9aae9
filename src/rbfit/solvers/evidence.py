"""Features in groups, each group with a prior variance that the evidence chooses (MacKay, 1992).

For a loss other than the squared one, the evidence is Laplace's approximation of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.resources import Resources
from rbfit.losses.loss import Loss, LossFunction, derivatives

VARIANCES = (1e-8, 100.0)
PULL = 1.0  # toward the variance of a group's kind, in degrees of freedom
LEAST_NOISE = 1e-5
LEAST_PRECISION = 1e-11  # of the Hessian's largest entry, since features may be dependent
INTERCEPT_PRECISION = 1e-2
STEPS = (8, 40)  # between two updates, and for the last weights
TOLERANCE = 1e-9

Objective = Callable[[Array], tuple[float, Array]]  # of weights: a value and its gradient


@dataclass(frozen=True, eq=False)
class Groups:
    """Of the features after the first, which is the intercept."""

    group: Array  # (features − 1,)
    scale: Array  # (features − 1,) a weight's prior deviation, over its group's
    kind: Array  # (groups,)
    variance: Array  # (groups,)


class Evidence:
    """The loss is minus a log likelihood. A regression's is divided by twice the noise."""

    def __init__(
        self, loss: Loss, y: Array, weights: Array, scatter: float, resources: Resources
    ) -> None:
        """`weights` count observations, and `scatter` is what merging them took from the loss."""
        self.loss, self.y, self.counts, self.scatter = loss, y, weights, scatter
        self.resources = resources
        self.is_squared = loss.solver == "ridge"
        self.noise = 0.5
        self.weights = np.zeros((0, y.shape[1]))

    @property
    def dispersion(self) -> float:
        return self.noise if self.loss.regresses else 1.0

    def function(self, y: Array, counts: Array) -> LossFunction:
        return self.loss.on(y, counts / (2 * self.noise if self.loss.regresses else 1))

    def derivatives(self, Z: Array) -> tuple[Array, Array]:
        return derivatives(self.function(self.y, self.counts), Z @ self.weights)

    def fit(self, Z: Array, groups: Groups, updates: int) -> Array:
        """The groups' new variances. It starts from the weights of the last call's features."""
        self.weights = np.pad(self.weights, ((0, Z.shape[1] - len(self.weights)), (0, 0)))
        variance = groups.variance
        for update in range(updates + 1):
            self.resources.check_clock()
            if not self.is_squared:
                self.loss = self.loss.settled(self.y, self.counts, Z @ self.weights)
            # The Hessian's costly part changes slowly, and for the squared loss only in scale.
            if not update or (not self.is_squared and (update == 1 or update % 2 == 0)):
                curvatures = self.derivatives(Z)[1]
                self.grams = [self.noise * dense.gram(Z, h, self.resources) for h in curvatures.T]
            precisions = np.r_[INTERCEPT_PRECISION, 1 / (variance[groups.group] * groups.scale**2)]
            least = LEAST_PRECISION * max(gram.max() for gram in self.grams) / self.noise
            self.precisions = np.maximum(precisions, least)
            roots = self.inverse_roots()
            function = self.function(self.y, self.counts)
            self.descend(_on(Z, function), roots, STEPS[update == updates])
            if update < updates:
                variance = self._updated(Z, groups, variance, roots)
        return variance

    def solve(self, Z: Array, precisions: Array, start: Array) -> None:
        """Only the weights, for given precisions and a noise of 1."""
        self.weights, self.precisions, self.noise = start, precisions, 1.0
        self.loss = self.loss.settled(self.y, self.counts, Z @ start)
        self.grams = [dense.gram(Z, h, self.resources) for h in self.derivatives(Z)[1].T]
        least = LEAST_PRECISION * max(gram.max() for gram in self.grams)
        self.precisions = np.maximum(precisions, least)
        self.descend(_on(Z, self.function(self.y, self.counts)), self.inverse_roots(), STEPS[1])

    def inverse_roots(self, growth: float = 1.0) -> list[Array]:
        """For each output, L⁻¹ of its Hessian LLᵀ, on `growth` times these rows."""

        def root(gram: Array) -> Array:
            hessian = gram * (growth / self.noise) + np.diag(self.precisions)
            return lapack.dtrtri(cholesky(hessian, lower=True, check_finite=False), lower=1)[0]

        roots = list(self.resources.map(root, self.grams))
        return roots * (self.y.shape[1] // len(roots))

    def descend(self, loss: Objective, roots: Sequence[Array], steps: int) -> None:
        """Minimize the loss plus the prior, in coordinates where the Hessian is about I."""
        start = self.weights

        def at(point: Array) -> Array:
            parts = zip(roots, point.reshape(len(roots), -1), strict=True)
            return start + np.column_stack([root.T @ part for root, part in parts])

        def objective(point: Array) -> tuple[float, Array]:
            weights = at(point)
            (value, gradient), pull = loss(weights), self.precisions[:, None] * weights
            parts = zip(roots, (gradient + pull).T, strict=True)
            return value + np.vdot(pull, weights) / 2, np.concatenate([r @ g for r, g in parts])

        options = {"maxiter": steps, "ftol": TOLERANCE}
        found = minimize(objective, np.zeros(start.size), (), "L-BFGS-B", True, options=options)
        self.weights = at(found.x)

    def _updated(self, Z: Array, groups: Groups, variance: Array, roots: Sequence[Array]) -> Array:
        freedom = np.sum([1 - self.precisions * np.square(root).sum(axis=0) for root in roots], 0)
        if self.loss.regresses:
            squares = self.loss.squares(self.y, self.counts, Z @ self.weights) + self.scatter
            spare = self.counts.sum() * len(roots) - freedom.sum()
            self.noise = max(squares / max(spare, 1), LEAST_NOISE)
        degrees = np.maximum(np.bincount(groups.group, freedom[1:]), 0)
        sizes = np.bincount(groups.group, np.square(self.weights[1:]).sum(axis=1) / groups.scale**2)
        logs, members = np.bincount(groups.kind, np.log(variance)), np.bincount(groups.kind)
        usual = np.exp(logs[groups.kind] / members[groups.kind])
        return np.clip((sizes + PULL * usual) / (degrees + PULL), *VARIANCES)


def _on(Z: Array, function: LossFunction) -> Objective:
    def loss(weights: Array) -> tuple[float, Array]:
        scores = Z @ weights
        return function.value(scores), Z.T @ function.slopes(scores)

    return loss
