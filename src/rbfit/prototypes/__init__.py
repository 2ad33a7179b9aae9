"""Choosing the prototypes (centres) of a kernel."""

from collections.abc import Callable

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.prototypes import greedy, kmeans, pivoted
from rbfit.prototypes.sampling import random_rows
from rbfit.solvers.system import System

__all__ = ["SELECTIONS", "random_rows"]

# Takes the rows, the kernel (on any prototypes), a count and a seed. It may return fewer rows.
Selection = Callable[[System, KernelOperator, int, int], Array]

# "random" is not listed: it needs no kernel, so `Problem` makes that selection once.
SELECTIONS: dict[str, Selection] = {
    "kmeans": kmeans.select,
    "pivoted": pivoted.select,
    "greedy": greedy.select,
}
