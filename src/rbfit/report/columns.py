"""Plots of what each column does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.ticker import PercentFormatter

from rbfit.arrays import Array
from rbfit.prototypes import random_rows
from rbfit.report.drawing import BLUE, Plot, axes, date_text, finished, legend, short
from rbfit.report.findings import Findings

MAX_BARS = 12
LEADING_COLUMNS = 4
MIN_IMPORTANCE = 0.01
AVERAGED_ROWS = 100
GRID_POINTS = 20
MAX_LINES = 4


def importance(found: Findings) -> Iterator[Plot]:
    if len(used := found.model.encoder.used) < 2:
        return
    shown = sorted(used, key=found.importances.__getitem__)[-MAX_BARS:]
    ax = axes("share of importance", "column")
    ax.barh(range(len(shown)), found.importances[shown], color=BLUE)
    ax.set_yticks(range(len(shown)), [short(found.name(column)) for column in shown])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    yield finished(
        ax,
        "Importance",
        "A long bar means that shuffling the column changes the predictions a lot. Columns that "
        "say the same thing share their importance.",
    )


def effects(found: Findings) -> Iterator[Plot]:
    for column in np.argsort(-found.importances)[:LEADING_COLUMNS]:
        values = found.table.values[:, column]
        has_values = not (np.isnan(values).all() or column in found.table.projected)
        if found.importances[column] >= MIN_IMPORTANCE and has_values:
            yield _effect(found, int(column), values[~np.isnan(values)])


def _averages(found: Findings, column: int, grid: Array) -> Array:
    """(grid, outputs): partial dependence."""
    rows = random_rows(found.table.values, AVERAGED_ROWS, seed=0)
    values = np.tile(rows, (len(grid), 1))
    values[:, column] = np.repeat(grid, len(rows))
    outputs = found.outputs(replace(found.table, values=values))
    return outputs.reshape(len(grid), len(rows), -1).mean(axis=1)


def _effect(found: Findings, column: int, values: Array) -> Plot:
    levels, name = found.table.levels.get(column), short(found.name(column))
    grid, counts = np.unique(values, return_counts=True)
    if levels:
        grid = np.sort(grid[np.argsort(-counts, kind="stable")[:MAX_BARS]])
    elif len(grid) > GRID_POINTS:
        grid = np.unique(np.quantile(values, np.linspace(0.02, 0.98, GRID_POINTS)))
    averages, lines = _averages(found, column, grid), [0]
    output = f"predicted {short(found.first_target)}"
    if found.classifies and len(found.labels) == 2:
        lines = [1 if found.event is None else found.event]
        output = f"probability of “{short(found.labels[lines[0]])}”"
    elif found.classifies:
        lines, output = np.argsort(-np.ptp(averages, axis=0))[:MAX_LINES].tolist(), "probability"

    ax = axes(output, name) if levels else axes(name, output)
    places = np.arange(len(grid))
    drawn = [
        ax.plot(averages[:, k], places, "o")[0]
        if levels
        else ax.plot(grid, averages[:, k], ".-")[0]
        for k in lines
    ]
    if levels:
        ax.set_yticks(places, [short(levels[int(code)]) for code in grid])
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.grid(axis="y", color="#e3e5e8")
    elif column in found.table.dates:
        ax.set_xticks(ticks := np.linspace(grid[0], grid[-1], 4), list(map(date_text, ticks)))
    if len(lines) > 1:
        legend(ax, [(line, found.labels[k]) for line, k in zip(drawn, lines, strict=True)])
    else:
        drawn[0].set_color(BLUE)
    return finished(
        ax,
        f"Effect of {name}",
        "The mean prediction when this column is set to each value and the others stay as they "
        "are. It shows what the model learned, which need not be a cause."
        + " These classes change the most."
        * (1 < len(lines) < averages.shape[1]),
    )
