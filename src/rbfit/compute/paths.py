"""A kernel's sums along paths from one row to others, which change a few columns at each step."""

import itertools
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.compute.distances import DTYPES
from rbfit.compute.resources import Resources, row_slices
from rbfit.compute.routines import Buffer, Code, Routine, Variable
from rbfit.compute.tiles import Tile, aligned
from rbfit.compute.traced import Traced
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis

ROWS_PER_TASK = 128  # so that threads can share even one path's rows
STRIPS_IN_ONE_SUM = 16  # before it is added to one in double


class Paths:
    """Weighted sums of a built-in Euclidean kernel, updated column by column along paths.

    A squared distance is ‖x‖² + (‖c‖² − 2⟨x, c⟩). A column's move changes the second part by its
    gradient, so a point costs one column where it would cost all."""

    def __init__(self, basis: Basis, weights: Array, resources: Resources, precision: str) -> None:
        assert isinstance(basis.kernel, Fused)
        self.basis, self.resources, (centres, self.origin) = basis, resources, basis.centres()
        self.tile = tile = Tile.of(basis.kernel, DTYPES[precision], is_sparse=False)
        mapping = basis.stretch(np.eye(len(self.origin)))
        self.gram, self.norms = mapping @ mapping.T, np.square(centres).sum(axis=1)
        self.gradients = -2 * mapping @ centres.T
        self.moved, self.weights = tile.in_strips(self.gradients.T), tile.in_strips(weights)

    def __call__(self, starts: Array, X: Array, steps: Array) -> Array:
        """(paths, n, last step, t) after each step but the last. `steps` (paths, D) says at which
        of them, from 0, each column changes from that of the path's start to the row's."""
        firsts, rows = (self.basis.scaler(encoded) - self.origin for encoded in (starts, X))
        tile, t = self.tile, self.weights.shape[1]
        out = np.zeros((len(starts), len(X), steps.max(), t))

        def walk(task: tuple[slice, slice]) -> None:
            paths, part = task
            at_starts = tile.in_strips((self.norms + firsts[paths] @ self.gradients).T)
            sums = aligned(tile.dtype, steps.max(), t, tile.lanes)
            for number, path in enumerate(range(paths.start, paths.stop)):
                first, order = firsts[path], np.argsort(steps[path])
                ends = np.searchsorted(steps[path, order], np.arange(steps.max() + 1))
                moves, gram = (rows[part] - first)[:, order], self.gram[np.ix_(order, order)]
                pulls = self.gram @ first
                rises = moves * (2 * pulls[order] + moves @ (np.triu(gram) + np.triu(gram, 1)))
                squares = (first @ pulls + np.cumsum(rises, axis=1))[:, ends[1:] - 1]
                way = order, ends, moves.astype(tile.dtype), squares.astype(tile.dtype)
                given = at_starts[:, number], self.moved, self.weights
                _add_sums(tile, *way, *given, sums, out[path, part])

        shared = row_slices(len(starts), ceil(len(starts) / self.resources.threads))
        self.resources.run(walk, list(itertools.product(shared, row_slices(len(X), ROWS_PER_TASK))))
        return out


@Routine
def _add_sums(
    code: Code, tile: Tile, order: Buffer, ends: Buffer, moves: Buffer, squares: Buffer,
    at_start: Buffer, gradients: Buffer, weights: Buffer, sums: Buffer, out: Buffer,
) -> None:  # fmt: skip
    """out (n, stops, t) += K·weights along one path. Between two `ends`, the columns in `order`
    make their `moves`, after which a row has its `squares`. `sums` is zeros to work in."""
    (n_rows, n_stops, n_outputs), lanes = out.shape, tile.lanes
    for first, last in code.spans(weights.shape[0], STRIPS_IN_ONE_SUM):
        for i in code.range(n_rows):
            for strip in code.range(first, last):
                rest = Variable(at_start.vector(lanes, strip))
                for stop in code.range(n_stops):
                    for place in code.range(ends[stop], ends[stop + 1]):
                        rest += moves[i, place] * gradients.vector(lanes, strip, order[place])
                    values = profiles.values(tile.kernel, (rest + squares[i, stop]).clip(0), Traced)
                    for t in code.range(n_outputs):
                        sums.add(values * weights.vector(lanes, strip, t), stop, t)
            for stop in code.range(n_stops):
                for t in code.range(n_outputs):
                    out.add(sums.vector(lanes, stop, t).sum(), i, stop, t)
                    sums[stop, t] = sums.zeros(lanes)
