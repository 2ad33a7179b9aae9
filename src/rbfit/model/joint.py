"""How the fitted function's errors at many rows go together: their correlation, and draws.

A draw on many rows is exact on some of them, and Matheron's rule carries it to the others. What
those rows leave open is drawn within overlapping partitions of neighbours. So every variance is
exact, any kernel will do, and no step holds more than a few thousand rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices, serial_blas
from rbfit.errors import InputError
from rbfit.model.fitted import Model
from rbfit.model.posterior import Covariance, Posterior, Process
from rbfit.solvers.partitions import gate_of, leaves, overlapping_partitions
from rbfit.tables.table import Table

MAX_EXACT_ROWS, PIVOTS, PARTITION_ROWS = 3000, 1200, 400
RANK_TOLERANCE = 1e-9  # of the greatest variance


def _require_room(
    what: str, n_numbers: int, n_copies: int, resources: Resources, hint: str
) -> None:
    if 8 * n_numbers * n_copies > resources.memory:
        raise InputError(
            f"{what} would take {8e-9 * n_numbers:,.2f} GB, and {n_copies} times that to compute, "
            f"of {resources.memory / 1e9:,.2f} GB. {hint}"
        )


def values_and_covariances(model: Model, table: Table, resources: Resources) -> tuple[Array, Array]:
    """(n, t) and (n, n, t), in the user's units."""
    what, size = f"The covariance of {len(table):,} rows", len(table) ** 2 * model.n_outputs
    _require_room(what, size, 6, resources, "Ask for fewer rows, or use sample_y.")
    values, deviations = np.moveaxis(model.values_and_deviations(table, resources), -1, 0)
    assert model.posterior is not None
    found = _correlations(
        model.posterior, model.encoder.encode(table), replace(resources, device=None)
    )
    found *= deviations * deviations[:, None]
    return values, found


def draws(model: Model, table: Table, count: int, seed: int, resources: Resources) -> Array:
    """(n, t, count) in the user's units."""
    what, size = f"{count:,} draws on {len(table):,} rows", len(table) * model.n_outputs * count
    _require_room(what, size, 4, resources, "Ask for fewer at a time.")
    scores, deviations = model.scores_and_deviations(table, resources)
    assert model.posterior is not None
    X, on_host = model.encoder.encode(table), replace(resources, device=None)
    with serial_blas:
        normals = np.moveaxis(_standard_draws(model.posterior, X, count, seed, on_host), -1, 0)
    return np.moveaxis(model.link.values(scores + deviations * normals), 0, -1)


def _correlations(posterior: Posterior, X: Array, resources: Resources) -> Array:
    """(n, n, t)"""
    total = np.zeros((len(X), len(X), len(posterior.usual)))
    for member in posterior.members:
        rows = member.at(X, resources)
        total += rows.covariance(rows)[..., None] * member.scale
    roots = np.sqrt(np.maximum(np.einsum("iit->it", total), 1e-300))
    total /= roots
    total /= roots[:, None]
    total += total.transpose(1, 0, 2).copy()
    np.einsum("iit->it", total)[:] = 2
    return np.clip(total, -2, 2, out=total) / 2


def _standard_draws(
    posterior: Posterior, X: Array, count: int, seed: int, resources: Resources
) -> Array:
    """(n, t, count) with those correlations and a variance of 1."""
    (X, places), shape = np.unique(X, axis=0, return_inverse=True), (len(posterior.usual), count)
    total, variances = np.zeros((len(X), *shape)), np.zeros((len(X), shape[0]))
    rng = np.random.default_rng(seed)
    for member in posterior.members:
        for rows, draws, own in _draws(member, X, shape[0] * count, rng, resources):
            total[rows] += draws.reshape(-1, *shape) * np.sqrt(member.scale)[:, None]
            variances[rows] += np.outer(own, member.scale)
    total /= np.sqrt(np.maximum(variances, 1e-300))[..., None]
    return total[places.ravel()]


def _root(covariance: Array, size: float) -> tuple[Array, Array]:
    """An (n, rank) factor by pivoted Cholesky, and its pivots, on which it is triangular."""
    if not covariance.diagonal().max() > RANK_TOLERANCE * size > 0:
        return covariance[:, :0], np.zeros(0, np.intp)
    factor, order, rank, _ = dpstrf(covariance, tol=RANK_TOLERANCE * size, lower=True)
    return np.tril(factor[:, :rank])[np.argsort(order)], order[:rank] - 1


def _draws(
    member: Process | Covariance,
    X: Array,
    count: int,
    rng: np.random.Generator,
    resources: Resources,
) -> Iterator[tuple[Array, Array, Array]]:
    """Rows, with a part of their draws and of their variances."""
    some = rng.permutation(len(X))[: len(X) if len(X) <= MAX_EXACT_ROWS else PIVOTS]
    covariance = (first := member.at(X[some], resources)).covariance(first)
    root, pivots = _root(covariance, size := covariance.diagonal().max())
    normals = rng.normal(size=(len(pivots), count))
    if len(some) == len(X):
        yield some, root @ normals, np.square(root).sum(axis=1)
        return
    root, seed = root[pivots], int(rng.integers(2**31))

    def on_partition(job: tuple[int, tuple[Array, Array]]) -> tuple[Array, Array, Array]:
        number, (rows, shares) = job
        own = member.at(X[rows], resources)
        cross = first.covariance(own)[pivots]
        shared = solve_triangular(root, cross, lower=True).T if len(root) else cross.T
        rest = _root(own.covariance(own) - shared @ shared.T, size)[0]
        noise = np.random.default_rng([seed, number]).normal(size=(rest.shape[1], count))
        draws = shares[:, None] * shared @ normals + np.sqrt(shares)[:, None] * rest @ noise
        return rows, draws, shares * (np.square(shared).sum(axis=1) + np.square(rest).sum(axis=1))

    yield from resources.map(on_partition, list(enumerate(_partitions(member, X))))


def _partitions(member: Process | Covariance, X: Array) -> Iterator[tuple[Array, Array]]:
    """Rows, and their shares in it."""
    lead = member.bases[-1] if isinstance(member, Process) else member.basis
    scaled = np.ascontiguousarray(lead.scaler(X))
    tree = overlapping_partitions(scaled, lead.metric, PARTITION_ROWS, np.arange(len(X)))
    gate = gate_of(tree, lead.scaler, X.shape[1], [], np.zeros((len(leaves(tree)), 0)))
    for _, rows, shares in gate.route(X):  # rows that the kernel cannot tell apart may be many
        yield from ((rows[own], shares[own]) for own in row_slices(len(rows), 2 * PARTITION_ROWS))
