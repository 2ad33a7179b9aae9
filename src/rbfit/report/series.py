"""The target through time, and its forecast."""

import warnings
from collections.abc import Iterator

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from rbfit.arrays import Array
from rbfit.errors import RBFitWarning
from rbfit.report.drawing import BLUE, GREY, ORANGE, Plot, axes, finished, legend, short
from rbfit.report.findings import LEVEL, Findings
from rbfit.tables.table import Table

MAX_SERIES, MAX_TIMES = 2, 400
SHOWN_PAST = 3  # times the length of the test


def forecasts(found: Findings) -> Iterator[Plot]:
    """Of the series with the largest targets."""
    forecast, encoder = found.model.forecast, found.model.encoder
    if forecast is None or found.classifies:
        return
    X = encoder.encode(found.table)
    later, series = forecast.holds(X), forecast.series(X)[:, 0].astype(np.intp)
    sizes = np.bincount(series[later], np.abs(found.y[later, 0]) + 1e-300)
    for number in np.argsort(-sizes, kind="stable")[: min(MAX_SERIES, np.count_nonzero(sizes))]:
        yield _forecast(found, number, np.flatnonzero(later & (series == number)))


def _forecast(found: Findings, number: int, rows: Array) -> Plot:
    model, table = found.model, found.table.take(rows)
    forecast = model.forecast
    assert forecast is not None
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # of too few rows
        ends = model.intervals(table, LEVEL, found.estimator._resources())[:, 0]
    future = np.c_[table.values[:, forecast.time], found.y[rows, 0], found.test_outputs[rows], ends]
    past, reach = future[:0, :2], SHOWN_PAST * (future[:, 0].max() - forecast.clock.last)
    if known := found.training:
        own = forecast.series(model.encoder.encode(known.table))[:, 0] == number
        past = np.c_[known.table.values[own, forecast.time], known.y[own, 0]]
        past = past[past[:, 0] >= forecast.clock.last - max(reach, 24 * forecast.clock.step)]
    width = forecast.clock.step * np.ceil(reach / forecast.clock.step / MAX_TIMES)
    is_averaged = width > forecast.clock.step or len(np.unique(future[:, 0])) < len(future)
    past, future = (_means(each, forecast.clock.last, width) for each in (past, future))

    ax = axes(short(found.name(forecast.time)), short(found.first_target))
    band = ax.fill_between(future[:, 0], *future[:, 3:].T, color=BLUE, alpha=0.2, linewidth=0)
    (before,) = ax.plot(*past.T, color=GREY, linewidth=0.8)
    marker = "." * (len(future) < 20)
    (truth,) = ax.plot(*future[:, :2].T, color=ORANGE, linewidth=0.8, marker=marker)
    (line,) = ax.plot(future[:, 0], future[:, 2], color=BLUE, linewidth=1.2, marker=marker)
    entries = [(before, "training"), (truth, "test"), (line, "forecast"), (band, "90% interval")]
    legend(ax, entries[not len(past) :])
    if forecast.clock.is_date:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return finished(
        ax,
        "The forecast" + _name(found, table, forecast.series_columns),
        f"All of it was made from the rows up to {forecast.clock.text(forecast.clock.last)}."
        + " Neighbouring rows are averaged, and so are the ends of their intervals."
        * bool(is_averaged),
    )


def _means(points: Array, last: float, width: float) -> Array:
    """Within steps of the first column."""
    place = np.unique(np.round((points[:, 0] - last) / width), return_inverse=True)[1]
    return np.column_stack([np.bincount(place, own) / np.bincount(place) for own in points.T])


def _name(found: Findings, table: Table, columns: tuple[int, ...]) -> str:
    texts = (
        f"one {table.name(j)}" if j in found.withheld else table.cell_text(0, j) for j in columns
    )
    return " for " * bool(columns) + ", ".join(map(short, texts))
