"""Dividing observations into parts to train on and parts to validate on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.planning.tasks import Task
from rbfit.tables.rows import Rows

Split = tuple[Array, Array]  # observations to train on, and to validate on


def held_together(rows: Rows) -> Array:
    """(N,) from 0, and equal for the observations that are never validated on each other.

    Those are units, or groups. Groups that share a unit become one, unless that chains most of the
    rows together.
    """
    if rows.group is None:
        return rows.unit
    group = np.unique(rows.group, return_inverse=True)[1]
    first_unit = group.max() + 1
    size = first_unit + rows.n_units
    links = coo_array((np.ones(len(group)), (group, first_unit + rows.unit)), shape=(size, size))
    linked = connected_components(links, directed=False)[1][group]
    return linked if np.bincount(linked).max() <= len(linked) / 2 else group


def fold_numbers(together: Array, n_folds: int, strata: Array | None, seed: int) -> Array:
    """Each observation's fold, with every stratum spread evenly over the folds."""
    order = np.random.default_rng(seed).permutation(together.max() + 1)
    if strata is not None:
        stratum = np.zeros(len(order))
        np.maximum.at(stratum, together, strata)
        order = order[np.argsort(stratum[order], kind="stable")]
    return (np.argsort(order) % n_folds)[together]


def own_folds(rows: Rows, n_folds: int, strata: Array | None, seed: int) -> list[Split]:
    """Folds that keep copies and groups together, and deal replicates out one at a time."""
    together = held_together(rows)
    if not together.any():
        kind = "distinct rows" if rows.group is None else "groups"
        raise InputError(f"Validation on folds needs at least two {kind}, not 1 sample.")
    fold = fold_numbers(together, n_folds, strata, seed)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def row_folds(rows: Rows, n_folds: int, seed: int) -> Array:
    """(n,) a fold for each row of the table: by its group, if there are several."""
    together = np.arange(len(rows))
    if (groups := rows.row_groups) is not None and np.ptp(groups):
        together = np.unique(groups, return_inverse=True)[1]
    return fold_numbers(together, n_folds, None, seed)


def user_splits(cv: Any, X: Array, y: Array, groups: Array | None, rows: Rows) -> list[Split]:
    """The user's splits are of all their rows, including those of zero weight."""
    observation = np.full(len(X), -1)
    observation[rows.position] = np.arange(len(rows.position))
    grouping = {} if groups is None else {"groups": groups}
    try:
        given = cv.split(X, y, **grouping) if hasattr(cv, "split") else cv
        parts = [(observation[train], observation[test]) for train, test in given]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"cv gave no usable splits: {error}") from error
    parts = [(train[train >= 0], test[test >= 0]) for train, test in parts]
    if splits := [(train, test) for train, test in parts if len(train) and len(test)]:
        return splits
    raise InputError("cv gave no split with rows both to train and to validate on.")


@dataclass(frozen=True)
class Folds:
    count: int
    used: int


@dataclass(frozen=True, eq=False)
class Splitter:
    """The user's data as given, which is what their own splitter must see."""

    X: Array
    y: Array
    groups: Array | None

    def __call__(self, rows: Rows, cv: Any, task: Task, seed: int) -> list[Split] | None:
        """None stands for closed-form leave-one-out."""
        if isinstance(cv, str):
            return None
        if isinstance(cv, Folds):
            return own_folds(rows, cv.count, task.strata(rows), seed)[: cv.used]
        y = self.y[:, 0] if self.y.shape[1] == 1 else self.y
        return user_splits(cv, self.X, y, self.groups, rows)
