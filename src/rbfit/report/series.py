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
SHOWN_PAST = 3  # the history that is drawn, as a multiple of the forecast's horizon


def forecasts(findings: Findings) -> Iterator[Plot]:
    """Plot the forecast against the truth, for the series with the largest targets."""
    forecast, encoder = findings.model.forecast, findings.model.encoder
    if forecast is None or findings.classifies:
        return
    X = encoder.encode(findings.table)
    later, series = forecast.holds(X), forecast.series(X)[:, 0].astype(np.intp)
    sizes = np.bincount(series[later], np.abs(findings.y[later, 0]) + 1e-300)
    for number in np.argsort(-sizes, kind="stable")[: min(MAX_SERIES, np.count_nonzero(sizes))]:
        yield _forecast(findings, number, np.flatnonzero(later & (series == number)))


def _forecast(findings: Findings, number: int, rows: Array) -> Plot:
    model, table = findings.model, findings.table.take(rows)
    forecast = model.forecast
    assert forecast is not None
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # about too few rows
        ends = model.intervals(table, LEVEL, findings.estimator._resources())[:, 0]
    times = table.values[:, forecast.time]
    future = np.c_[times, findings.y[rows, 0], findings.test_outputs[rows], ends]
    past, reach = future[:0, :2], SHOWN_PAST * (future[:, 0].max() - forecast.clock.last)
    if training := findings.training:
        in_series = forecast.series(model.encoder.encode(training.table))[:, 0] == number
        past = np.c_[training.table.values[in_series, forecast.time], training.y[in_series, 0]]
        past = past[past[:, 0] >= forecast.clock.last - max(reach, 24 * forecast.clock.step)]
    width = forecast.clock.step * np.ceil(reach / forecast.clock.step / MAX_TIMES)
    is_averaged = width > forecast.clock.step or len(np.unique(future[:, 0])) < len(future)
    past, future = (_binned_means(points, forecast.clock.last, width) for points in (past, future))

    ax = axes(short(findings.name(forecast.time)), short(findings.first_target))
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
        "The forecast" + _series_suffix(findings, table, forecast.series_columns),
        f"All of it was made from the rows up to {forecast.clock.text(forecast.clock.last)}."
        + " Neighbouring rows are averaged, and so are the ends of their intervals."
        * bool(is_averaged),
    )


def _binned_means(points: Array, last: float, width: float) -> Array:
    """The mean of the points in each bin of `width` along the first column, which is the time."""
    bins = np.unique(np.round((points[:, 0] - last) / width), return_inverse=True)[1]
    return np.column_stack([np.bincount(bins, values) / np.bincount(bins) for values in points.T])


def _series_suffix(findings: Findings, table: Table, columns: tuple[int, ...]) -> str:
    texts = (
        f"one {table.name(j)}" if j in findings.withheld else table.cell_text(0, j) for j in columns
    )
    return " for " * bool(columns) + ", ".join(map(short, texts))
