"""Choosing the rows of a file that are held out to measure the model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.cli.datasets import Dataset
from rbfit.errors import InputError, silenced, warn
from rbfit.intake.rows import usable_rows
from rbfit.planning.splits import apart, own_folds
from rbfit.tables.frames import from_columns
from rbfit.tables.hashing import row_hashes
from rbfit.tables.repeats import is_continuous, would_recur
from rbfit.tables.rows import Rows
from rbfit.tables.series import text_column
from rbfit.tables.statistics import stands_out
from rbfit.tables.table import Table

PARTS = 5  # one row in five is held out
MIN_ROWS = 2 * PARTS  # an interval needs two test rows
TARGET_BINS = 10  # a numeric target is stratified by its deciles
LATE_GROUPS = 1 / 3  # the share of a stream's groups whose latest rows are tested
STRETCHES = 8  # a forecast's test times are cut into this many blocks, taken as independent

Rule = Callable[[Dataset], Array]


def hold_out(data: Dataset, regresses: bool, seed: int) -> tuple[Dataset, Dataset]:
    """Train and test sets. Rows with times hold out the latest. Otherwise the split is stratified
    by class or by range of the target, and duplicates stay on one side. A group is never split."""
    rows = _merged(data)
    if (count := rows.counts.sum()) < MIN_ROWS:
        raise InputError(
            f"Measuring a model takes at least {MIN_ROWS} rows, copies aside, not {count}."
        )
    if data.times is not None:
        late = later_than(data.times, 1 - 1 / PARTS)
        if data.groups is None:
            return data.take(~late), data.take(late)
        early, late = apart(~late, late, np.unique(data.groups, return_inverse=True)[1])
        if len(np.unique(data.groups[early])) > 1 and late.any():
            return data.take(early), data.take(late)
    strata = np.unique(rows.y[:, 0], return_inverse=True)[1]
    if regresses:
        strata = TARGET_BINS * rankdata(strata, "min") // (len(strata) + 1)
    train, test = own_folds(rows, PARTS, strata, seed)[0]
    return data.take(rows.position[train]), data.take(rows.position[test])


def _merged(data: Dataset) -> Rows:
    with silenced():  # the fit gives these warnings
        return usable_rows(data.table, data.numbered_y, data.weights, data.groups)[0]


def warn_of_a_deciding_row(test: Dataset, errors: Array, times: Array | None) -> None:
    """Warn if one test row, or a forecast's last period, dominates the squared error."""
    sizes = errors * np.sqrt(test.weights)
    worst = int(np.abs(sizes).argmax())
    is_deciding, what = np.arange(len(sizes)) == worst, f"Row {test.places[worst]} of the file"
    if not stands_out(abs(sizes[worst]), np.delete(sizes, worst)):
        if times is None:
            return
        moment = np.unique(times, return_inverse=True)[1]
        means = np.bincount(moment, sizes) / np.sqrt(np.bincount(moment))
        if not stands_out(abs(means[-1]), means[:-1]):
            return
        is_deciding, what = moment == moment.max(), "The last period, which may be unfinished,"
    rest = np.average(errors[~is_deciding] ** 2, weights=test.weights[~is_deciding]) ** 0.5
    warn(
        f"{what} makes {np.sum(sizes[is_deciding] ** 2) / np.sum(sizes**2):.0%} of the squared "
        f"held-out error. Without it, the RMSE is {rest:.5g}."
    )


def independent_parts(test: Dataset, table: Table, times: Array | None) -> Array:
    """A label for each test row, shared by rows that are not independent: its stretch of the
    `times` of a forecast, its group, or its set of duplicates. `table` has the used columns."""
    if times is not None and len(moments := np.unique(times)) > 1:
        return STRETCHES * np.searchsorted(moments, times) // len(moments)
    if test.groups is not None:
        return test.groups
    return Rows.merge(table, test.numbered_y, np.ones(len(table))).unit


def streamed_rules(sample: Dataset, n_rows: int, share: float, seed: int) -> list[Rule]:
    """Functions that mark rows in any piece of a file of `n_rows`. Rows that all of them mark are
    held out, and rows that none marks train.

    They are the latest rows, or are chosen by a hash of the group or record, so that duplicates
    stay together. Replicates of a discrete target can be equal by chance, so are split singly.
    """

    def by_hash(key: Callable[[Dataset], Table], share: float = share) -> Rule:
        return lambda data: row_hashes(key(data), seed=seed + 1) < share * 2**64

    if sample.times is not None:
        last = sample.times[~later_than(sample.times, 1 - share)].max()
        by_group = [] if sample.groups is None else [by_hash(_groups, LATE_GROUPS)]
        return [lambda data: data.times > last, *by_group]
    if sample.groups is not None:
        return [by_hash(_groups)]
    rows = _merged(sample)
    if is_continuous(rows.y[:, 0]):
        return [by_hash(lambda data: _inputs_and(data, data.y))]
    if rows.is_replicated or would_recur(rows.table, rows.owner, n_rows):
        return [by_hash(lambda data: Table(data.places[:, None].astype(float)))]
    replicated = row_hashes(sample.table.take(rows.position[rows.counts[rows.owner] > 1]))

    def inputs(data: Dataset) -> Table:
        """With the row's number, where the sample showed those inputs to have replicates."""
        return _inputs_and(data, data.places * np.isin(row_hashes(data.table), replicated))

    return [by_hash(inputs)]


def _groups(data: Dataset) -> Table:
    assert data.groups is not None
    return from_columns([text_column(list(data.groups))], None)


def _inputs_and(data: Dataset, column: Array) -> Table:
    return replace(data.table, values=np.c_[data.table.values, column], names=None)


def later_than(times: Array, share: float) -> Array:
    """A mask of the rows after the `share` quantile of the times. Ties stay on one side."""
    moments = np.unique(times)
    if len(moments) < 2:
        raise InputError("--order-by needs a column with enough different values to split on.")
    return times > min(np.quantile(times, share, method="lower"), moments[-2])
