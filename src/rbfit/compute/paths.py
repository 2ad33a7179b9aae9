"""A kernel's sums along paths from one row to others, which change a few columns at each step."""

import itertools
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.fused import FusedMatrix
from rbfit.compute.product_steps import product_step
from rbfit.compute.profile_steps import profile_step
from rbfit.compute.resources import Resources, row_slices
from rbfit.compute.shapley_loops import add_sums_along_paths
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis

ROWS_PER_TASK = 128  # so that threads can share even one path's rows


class Paths:
    """Weighted sums of a built-in Euclidean kernel, updated column by column along paths."""

    def __init__(self, basis: Basis, weights: Array, resources: Resources, precision: str) -> None:
        assert isinstance(basis.kernel, Fused)
        matrix = FusedMatrix(basis.kernel, basis, resources, precision)
        self.basis, self.resources, self.origin = basis, resources, matrix.origin
        self.kernel, self.profile, self.n_outputs = basis.kernel, matrix.profile, weights.shape[1]
        mapping = basis.stretch(np.eye(len(self.origin)))
        self.dtype, self.gram = matrix.dtype, mapping @ mapping.T
        self.norms, self.gradients = (
            np.square(matrix.centres).sum(axis=1),
            -2 * mapping @ matrix.centres.T,
        )
        self.in_panels = matrix.in_panels
        self.moved, self.weights = self.in_panels(self.gradients.T), self.in_panels(weights)

    def __call__(self, starts: Array, X: Array, steps: Array) -> Array:
        """(paths, n, last step, t) after each step but the last. `steps` (paths, D) says at which
        of them, from 0, each column changes from that of the path's start to the row's."""
        firsts, rows = (
            np.ascontiguousarray(self.basis.scaler(encoded) - self.origin)
            for encoded in (starts, X)
        )
        orders = np.argsort(steps, axis=1)
        is_stop = np.diff(np.sort(steps, axis=1), append=steps.max()) > 0
        profile = profile_step(self.kernel, self.dtype), *self.profile
        product = product_step(self.n_outputs, self.dtype)
        out = np.empty((len(starts), len(X), steps.max(), self.n_outputs))

        def walk(task: tuple[slice, slice]) -> None:
            paths, part = task
            at_starts = (
                self.in_panels((self.norms + firsts[paths] @ self.gradients).T)
                .swapaxes(0, 1)
                .copy()
            )
            way, sums = (
                (firsts[paths], orders[paths], is_stop[paths], at_starts),
                np.zeros(out[task].shape),
            )
            add_sums_along_paths(
                rows[part], *way, self.gram, self.moved, *profile, product, self.weights, sums
            )
            out[task] = sums

        shared = row_slices(len(starts), ceil(len(starts) / self.resources.threads))
        self.resources.run(walk, list(itertools.product(shared, row_slices(len(X), ROWS_PER_TASK))))
        return out
