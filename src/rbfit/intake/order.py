"""Which columns give a table's time, its series and its subjects."""

import re

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.options import is_word
from rbfit.tables.calendar import MIN_TIMES
from rbfit.tables.encoder import ID_NAME
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

# Dates that say something of a row, but not when it was observed.
OTHER_DATE = re.compile(
    r"birth|(?<![a-z])(dob|born|due|built|founded|expir[a-z]*|maturity)(?![a-z])"
)
SUBJECT = re.compile(
    r"(?i)(subject|patient|participant|person|customer|client|user|account)\W*_?(no|nr|number)?"
)
MIN_ROWS_OF_A_SERIES, MAX_SERIES_COLUMNS = 4, 3
SEPARATED = 0.9  # of the rows have a series and a time of their own
MIN_FILLING = 0.3  # of the grid of series and times, where a number names the series
# For a category with several rows at a time: its rows a level, and its share of the variance.
MIN_TELLING_ROWS, MIN_TELLING_SHARE = 30, 0.1
MIN_SUBJECTS = {True: 8, False: 20}  # by whether the name says so
MAX_ROWS_OF_A_SUBJECT = 30  # on average, unless the name says so


def time_column(order_by: str | int | None, table: Table) -> int | None:
    """Unasked, the latest date that most rows have, since what a row tells of came before it."""
    if order_by is None:
        return None

    def known(column: int) -> Array:
        return table.values[~np.isnan(table.values[:, column]), column]

    if is_word(order_by, "auto"):
        dates = [
            j
            for j in sorted(table.dates)
            if len(np.unique(known(j))) > MIN_TIMES + 1
            and 2 * len(known(j)) > len(table)
            and not OTHER_DATE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", table.name(j)).lower())
        ]
        return max(dates, key=lambda j: (len(known(j)), np.median(known(j))), default=None)
    column = table.place("order_by", order_by)
    if column in table.levels:
        raise InputError(f"order_by needs numbers or dates, and {table.name(column)!r} holds text.")
    if (count := len(np.unique(known(column)))) <= MIN_TIMES:
        warn(
            f"Column {table.name(column)!r} has only {count} time(s), too few to validate forward."
        )
        return None
    return column


def _codes(table: Table, column: int) -> Array:
    return np.unique(table.values[:, column], return_inverse=True)[1]


def _joined(first: Array, second: Array) -> Array:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _naming_columns(table: Table) -> list[int]:
    """Those of text or of whole numbers."""
    is_whole = ~np.nan_to_num(table.values % 1).any(axis=0)
    return sorted({*np.flatnonzero(is_whole).tolist()} - {*table.dates, *table.projected})


def series_columns(rows: Rows, time: int, measured: set[int]) -> tuple[int, ...]:
    """The fewest columns that leave about one row to each series at each time. If there are none,
    the category that explains the most of the target."""
    table, most = rows.table, len(rows) / MIN_ROWS_OF_A_SERIES
    cells = _codes(table, time)
    chosen, series, n_times = list[int](), np.zeros(len(rows), np.intp), cells.max() + 1
    if n_times >= SEPARATED * len(rows):
        return ()
    codes = {j: _codes(table, j) for j in _naming_columns(table) if j not in {time, *measured}}
    codes = {j: own for j, own in codes.items() if 0 < own.max() < most}
    while cells.max() + 1 < SEPARATED * len(rows):
        ranks = {}
        for j in codes.keys() - chosen:
            n_series, n_cells = (_joined(each, codes[j]).max() + 1 for each in (series, cells))
            # Series run side by side and fill their grid. A measured number leaves it empty.
            if n_series <= most and (
                j in table.levels or n_cells > MIN_FILLING * n_series * n_times
            ):
                ranks[j] = n_cells, j in table.levels, -n_series, -j
        if not ranks or len(chosen) == MAX_SERIES_COLUMNS:
            return _most_telling(rows, {j: own for j, own in codes.items() if j in table.levels})
        best = max(ranks, key=ranks.__getitem__)
        chosen, series, cells = (
            [*chosen, best],
            _joined(series, codes[best]),
            _joined(cells, codes[best]),
        )
    return tuple(sorted(chosen))


def _most_telling(rows: Rows, codes: dict[int, Array]) -> tuple[int, ...]:
    y = rows.mean(rows.y.astype(float))
    y = (y - y.mean(axis=0)) / (y.std(axis=0) + 1e-300)

    def explained(code: Array) -> float:
        sums = np.array([np.bincount(code, own) for own in y.T])
        return float(np.mean((sums**2 / np.bincount(code)).sum(axis=1) - code.max())) / len(y)

    ample = (j for j, own in codes.items() if len(y) >= MIN_TELLING_ROWS * (own.max() + 1))
    shares = {j: share for j in ample if (share := explained(codes[j])) > MIN_TELLING_SHARE}
    return tuple(sorted(shares, key=shares.__getitem__)[-1:])


def names_a_subject(name: str) -> bool:
    return bool(name and (ID_NAME.fullmatch(name) or SUBJECT.fullmatch(name)))


def subject_column(table: Table, series: tuple[int, ...], unused: frozenset[int]) -> int | None:
    """Of the columns whose IDs repeat, that with the most. Text need not say so by its name if it
    is an input, names no series, and has few rows for each level."""
    found = {}
    for j in range(table.n_columns):
        is_named = names_a_subject(table.name(j))
        if not (is_named or (j in table.categories and j not in {*series, *unused})):
            continue
        values = table.values[~np.isnan(table.values[:, j]), j]
        counts = np.unique(values, return_counts=True)[1]
        repeats = 2 * counts[counts > 1].sum() >= len(table) and not (values % 1).any()
        is_fine = is_named or len(values) <= MAX_ROWS_OF_A_SUBJECT * len(counts)
        if repeats and is_fine and len(counts) >= MIN_SUBJECTS[is_named]:
            found[j] = is_named, len(counts)
    return max(found, key=found.__getitem__, default=None)
