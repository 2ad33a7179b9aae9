"""A kernel's sums along paths from one row to others, which change a few columns at each step."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import loops
from rbfit.compute.fused import PANEL_WIDTH, FusedMatrix
from rbfit.compute.product_steps import product_step
from rbfit.compute.profile_steps import profile_step
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis

ROWS_PER_TASK = 32


class Paths:
    """For a built-in kernel of the Euclidean distance."""

    def __init__(self, basis: Basis, weights: Array, resources: Resources, precision: str) -> None:
        assert isinstance(basis.kernel, Fused)
        matrix = FusedMatrix(basis.kernel, basis, resources, precision)
        self.basis, self.resources, self.origin = basis, resources, matrix.origin
        self.kernel, self.profile, self.n_outputs = basis.kernel, matrix.profile, weights.shape[1]
        mapping = basis.stretch(np.eye(len(self.origin)))
        self.dtype, self.gram = matrix.dtype, mapping @ mapping.T
        self.panels = [
            (np.square(centres).sum(axis=1), -2 * mapping @ centres.T, weights[part].T)
            for part in row_slices(len(weights), PANEL_WIDTH)
            for centres in [matrix.centres[part]]
        ]

    def __call__(self, start: Array, X: Array, steps: Array) -> Array:
        """(n, last step, t) after each step but the last. `steps` (D,) says at which of them, from
        0, each column changes from `start` to the row's."""
        first, order = self.basis.scaler(start[None])[0] - self.origin, np.argsort(steps)
        moves = (self.basis.scaler(X) - self.origin - first)[:, order]
        is_stop = np.diff(steps[order], append=steps.max()) > 0
        # What each move adds to ‖x‖², given the moves before it.
        gram = self.gram[np.ix_(order, order)]
        earlier = 2 * np.triu(gram, 1) + np.diag(np.diag(gram))
        rises = moves * (2 * (self.gram @ first)[order] + moves @ earlier)
        squares = first @ self.gram @ first + rises.cumsum(axis=1)[:, is_stop]
        moves, squares = (np.ascontiguousarray(each, self.dtype) for each in (moves, squares))
        panels = [
            [
                np.ascontiguousarray(each, self.dtype)
                for each in (norms + first @ gradients, gradients[order], own)
            ]
            for norms, gradients, own in self.panels
        ]
        out = np.zeros((*squares.shape, self.n_outputs))
        profile = profile_step(self.kernel, self.dtype), *self.profile
        product = product_step(self.n_outputs, self.dtype)

        def walk(rows: slice) -> None:
            for at_start, gradients, vectors in panels:
                path = moves[rows], is_stop, squares[rows], at_start, gradients
                loops.add_sums_along_a_path(*path, *profile, product, vectors, out[rows])

        self.resources.run(walk, row_slices(len(X), ROWS_PER_TASK))
        return out
