"""Which columns of free text say something about the target that the other columns do not."""

import re
from dataclasses import replace

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.planning.splits import row_folds
from rbfit.tables.codings import Unused
from rbfit.tables.encoder import Encoder, readings_of
from rbfit.tables.projection import UNSPACED, Projection, targets_of
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import standard
from rbfit.tables.table import Table

WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]*[^\W\d_{UNSPACED}]{{2}}[^\s{UNSPACED}]*")
MIN_WORDS = 1.5  # on average in a cell, since an ID is one word
PEEKED_CELLS = 200  # enough for a mean count of words
TRIAL_ROWS = 10_000  # which bounds the time for each column of text
MAX_RIVALS = 1000  # encoded columns
FOLDS = 5
MIN_EVIDENCE = 3.5  # in standard errors, which are too small since folds share training rows
NO_GAIN = Unused("its cells seldom recur, and validation shows no gain from their words")
STREAMED = Unused("it is free text, which needs all the rows in one process's memory")


def sorted_out(rows: Rows, unused: dict[int, Unused], is_streamed: bool) -> dict[int, Unused]:
    """`unused` without the free-text columns that help to predict. Pass one row for each unit."""
    prose = [j for j in unused if j in rows.table.levels and _is_prose(rows.table, j)]
    if not prose or is_streamed:
        return unused | dict.fromkeys(prose, STREAMED)
    rows = rows.sample(TRIAL_ROWS, seed=0)
    y = rows.y if rows.y.dtype.kind == "f" else 1.0 * (rows.y == np.unique(rows.y))
    y, weights = rows.mean(y), rows.total_weight
    y = standard(y, weights, np.full(y.shape[1], rows.y.dtype.kind == "f"))(y)
    folds, covariates = row_folds(rows, FOLDS, seed=0), _covariates(rows.table, weights, unused)
    still_unused = dict(unused)
    for column in prose:
        projection = Projection.learn(rows.table, column, weights, y, n_columns=0)
        effects = projection.left_out_effects(rows.table, column, weights, y, folds)
        text_residuals = _residuals(covariates, effects, weights)
        y_residuals = _residuals(covariates, targets_of(y, weights), weights)
        gains = weights * (text_residuals * y_residuals).sum(axis=1)
        if rows.row_groups is not None:
            gains = np.bincount(np.unique(rows.row_groups, return_inverse=True)[1], gains)
        if gains.sum() > MIN_EVIDENCE * np.sqrt(len(gains)) * gains.std():
            del still_unused[column]
        else:
            still_unused[column] = NO_GAIN
    return still_unused


def with_words(table: Table, columns: set[int]) -> Table:
    """The table with these columns marked as free text."""
    readings = enumerate(readings_of(table))
    marked = (replace(r, style="words") if j in columns else r for j, r in readings)
    return replace(table, readings=tuple(marked))


def _is_prose(table: Table, column: int) -> bool:
    levels, codes = table.levels[column], np.unique(table.observed(column)).astype(np.intp)
    counts = [
        len(WORD.findall(levels[code][:300])) for code in codes[:: 1 + len(codes) // PEEKED_CELLS]
    ]
    return bool(counts) and bool(np.mean(counts) >= MIN_WORDS)


def _covariates(table: Table, weights: Array, unused: dict[int, Unused]) -> Array:
    """A design matrix of an intercept and the standardized columns that are in use."""
    if len(unused) == table.n_columns:
        return np.ones((len(table), 1))
    encoder = Encoder.learn(table, weights, unused)
    X = encoder.encode(table)
    return np.c_[np.ones(len(X)), standard(X, weights, encoder.is_number)(X)[:, :MAX_RIVALS]]


def _residuals(X: Array, y: Array, weights: Array) -> Array:
    weighted = X.T * weights / weights.mean()
    return y - X @ solve(weighted @ X + np.eye(X.shape[1]), weighted @ y, assume_a="pos")
