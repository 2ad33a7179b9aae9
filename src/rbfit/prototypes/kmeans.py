"""Prototypes as k-means centroids, in the kernel's metric."""

import warnings

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.prototypes.sampling import sample_to_choose_from
from rbfit.solvers.system import System

MAX_ITERATIONS = 25  # prototypes need only be spread well, not converged


def select(system: System, matrix: KernelOperator, count: int, seed: int) -> Array:
    from sklearn.cluster import KMeans  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    sample = sample_to_choose_from(system, count, seed)
    points = matrix.at(sample.X).projected_rows()
    clusters = KMeans(count, n_init=1, max_iter=MAX_ITERATIONS, random_state=seed % 2**32)
    # OpenMP's threads would hang after a fork. Fewer clusters than asked for are no fault here.
    with (
        threadpool_limits(1, "openmp"),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        labels = clusters.fit_predict(points, sample_weight=sample.weights)
    labels = np.unique(labels, return_inverse=True)[1]
    shares = sample.weights / np.bincount(labels, sample.weights)[labels]
    return csr_array((shares, (labels, np.arange(len(labels))))) @ sample.X
