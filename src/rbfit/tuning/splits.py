"""Dividing observations into parts to train on and parts to validate on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables.rows import Rows
from rbfit.tuning.tasks import Task

Split = tuple[Array, Array]  # observations to train on, and to validate on


def own_folds(
    rows: Rows, n_folds: int, groups: Array | None, strata: Array | None, seed: int
) -> list[Split]:
    """Folds that keep copies and groups together, and spread each stratum evenly."""
    unit = rows.owner if groups is None else _linked(rows.owner, groups[rows.position])
    n_units = unit.max() + 1
    if n_units < 2:
        kind = "distinct rows" if groups is None else "groups"
        raise InputError(f"Validation on folds needs at least two {kind}, not 1 sample.")
    order = np.random.default_rng(seed).permutation(n_units)
    if strata is not None:
        stratum = np.zeros(n_units)
        np.maximum.at(stratum, unit, strata)
        order = order[np.argsort(stratum[order], kind="stable")]
    fold = (np.argsort(order) % n_folds)[unit]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _linked(owner: Array, groups: Array) -> Array:
    """Groups that share an input become one, unless that chains most of the rows together."""
    group = np.unique(groups, return_inverse=True)[1]
    size = group.max() + owner.max() + 2
    links = coo_array((np.ones(len(owner)), (group, group.max() + 1 + owner)), shape=(size, size))
    linked = connected_components(links, directed=False)[1][group]
    return linked if np.bincount(linked).max() <= len(linked) / 2 else group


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
            return own_folds(rows, cv.count, self.groups, task.strata(rows), seed)[: cv.used]
        y = self.y[:, 0] if self.y.shape[1] == 1 else self.y
        return user_splits(cv, self.X, y, self.groups, rows)
