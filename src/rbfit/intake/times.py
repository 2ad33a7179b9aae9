"""Which columns give a table's time and its series, and which times are slips."""

import re
from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, advice, warn
from rbfit.tables.calendar import MIN_TIMES, day_text
from rbfit.tables.residuals import unexplained
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.tables.text import counted, listed

# Names of dates that say something of a row, but not when it was observed.
OTHER_DATE = re.compile(
    r"birth|(?<![a-z])(dob|born|due|built|founded|expir[a-z]*|maturity)(?![a-z])"
)
MIN_ROWS_OF_A_SERIES, MAX_SERIES_COLUMNS = 4, 3
SEPARATED = 0.9  # of the rows have a series and a time of their own
MIN_FILLING = 0.3  # of the grid of series and times, where a number names the series
# For a category with several rows at a time: its rows a level, and its share of the variance.
MIN_TELLING_ROWS, MIN_TELLING_SHARE = 30, 0.1
REGULAR = 0.7  # of the steps are alike, and of the counts of rows at a time. Working days have 0.8.
TESTED_ROWS = 20_000
CLEAR_CORRELATION = 4  # of neighbours in time, in standard errors
TAPERED = 1.5  # the time that the last twentieth of the rows takes, over a usual twentieth's
# A stray time lies alone, at least this far from the others: in their longest step, and in their
# span. An early one does little harm, and many rows at one time are seldom all mistyped.
STRAY_STEPS = 4
STRAY_SPANS = {"late": 0.01, "many rows": 0.25, "early": 1.0}
MAX_STRAYS, MAX_STRAY_SHARE = 2, 0.1  # at each end of a short history, and of the rows


def _known(table: Table, column: int) -> Array:
    return table.values[~np.isnan(table.values[:, column]), column]


def named_time(order_by: str | int, table: Table) -> int | None:
    column = table.place("order_by", order_by)
    if column in table.levels:
        raise InputError(f"order_by needs numbers or dates, and {table.name(column)!r} holds text.")
    if (count := len(np.unique(_known(table, column)))) <= MIN_TIMES:
        warn(
            f"Column {table.name(column)!r} has only {count} time(s), too few to validate forward."
        )
        return None
    return column


def possible_times(table: Table) -> list[int]:
    """The dates that most rows have. One named like a birthday must tick as a clock does."""

    def is_possible(column: int) -> bool:
        times, name = _known(table, column), table.name(column)
        if len(np.unique(times)) <= MIN_TIMES + 1 or 2 * len(times) <= len(table):
            return False
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        return not OTHER_DATE.search(words) or _is_regular(times)

    return list(filter(is_possible, sorted(table.dates)))


def likeliest_time(rows: Rows, dates: list[int]) -> int:
    """Of several dates, with a warning that names them.

    First come those along which the target has a course of its own, beyond a straight line. Then
    those that tick evenly. Then those that end at once, as a table does on the day that it is made,
    where a date that lags or leads by chance tapers off."""
    table, sample = rows.table, rows.sample(TESTED_ROWS, seed=0)
    residuals = unexplained(sample)
    shuffled = np.random.default_rng(0).permutation(len(sample))  # to break ties

    def rank(column: int) -> tuple[float, ...]:
        sampled, times = sample.table.values[shuffled, column], table.values[rows.owner, column]
        in_order = residuals[shuffled[np.argsort(sampled, kind="stable")]]
        in_order, times = in_order[: np.sum(~np.isnan(sampled))], times[~np.isnan(times)]
        products = (in_order[1:] * in_order[:-1]).sum(axis=1)
        evidence = products.sum() / (np.linalg.norm(products) + 1e-12)
        evidence *= evidence > CLEAR_CORRELATION
        spans = np.diff(np.quantile(times, np.arange(0.04, 1, 0.05)))
        ends_at_once = spans[-1] <= TAPERED * np.median(spans)
        return evidence > 0, _is_regular(times), ends_at_once, evidence, np.median(times)

    time = max(dates, key=rank)
    others = listed([repr(table.name(column)) for column in dates if column != time])
    warn(
        f"Column {table.name(time)!r} is taken as the time, by how the rows behave along it and "
        f"along {others}. To choose, use {advice('--order-by', 'order_by')}."
    )
    return time


def _is_regular(times: Array) -> bool:
    moments, counts = np.unique(times, return_counts=True)
    steps = np.diff(moments)
    are_even = np.abs(np.log(steps / np.quantile(steps, 0.5, method="lower"))) < 0.2
    return bool(min(are_even.mean(), np.bincount(counts).max() / len(counts)) >= REGULAR)


def usual_span(times: Array) -> tuple[float, float]:
    """The first and the last time, but for a few that lie far from all the others."""
    moments, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    steps = np.diff(moments)
    trimmed = max(min(MAX_STRAYS, len(steps) // 4), len(steps) // 50, 1)
    if len(inner := steps[trimmed:-trimmed]) < MIN_TIMES:
        return -np.inf, np.inf
    spans = np.where(counts > 1, STRAY_SPANS["many rows"], STRAY_SPANS["late"])
    spans[: len(moments) // 2] = STRAY_SPANS["early"]
    nearest = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
    is_alone = nearest > np.maximum(STRAY_STEPS * inner.max(), spans * inner.sum())
    kept = moments[~is_alone | (counts > max(MAX_STRAY_SHARE * counts.sum(), 1))]
    return float(kept[0]), float(kept[-1])


def without_strays(rows: Rows, column: int) -> Rows:
    """With a gap for each time outside the usual span, and a warning that names it."""
    table, times = rows.table, rows.table.values[:, column]
    first, last = usual_span(times[rows.owner])
    if not (is_stray := (times < first) | (times > last)).any():
        return rows
    text = day_text if column in table.dates else "{:.10g}".format
    strays, count = list(map(text, np.unique(times[is_stray]))), int(is_stray[rows.owner].sum())
    warn(
        f"Column {table.name(column)!r} holds {listed(strays)} in {counted(count, 'row')}, far "
        f"from its other times, which run from {text(first)} to {text(last)}. That is taken for a "
        "slip, and read as a gap."
    )
    values = table.values.copy()
    values[is_stray, column] = np.nan
    return replace(rows, table=replace(table, values=values))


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
