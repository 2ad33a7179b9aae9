"""Plots of what each column does."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rbfit.arrays import Array
from rbfit.prototypes import random_rows
from rbfit.report.drawing import BLUE, GREY, Plot, axes, date_text, finished, legend, short
from rbfit.report.findings import Findings

MAX_BARS = 12
LEADING_COLUMNS = 8
MIN_IMPORTANCE = 0.01
AVERAGED_ROWS = 100
GRID_POINTS = 20
MAX_LINES = 4
PRIOR_ROWS, DEVIATIONS = 5, 1.645
CONSTRAINTS = {0: "", 1: " (held increasing)", -1: " (held decreasing)"}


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
    encoder = found.model.encoder
    constrained = set(encoder.sources[encoder.signs != 0].tolist())
    for rank, column in enumerate(np.argsort(-found.importances, kind="stable")):
        is_important = rank < LEADING_COLUMNS and found.importances[column] >= MIN_IMPORTANCE
        values = found.table.values[:, column]
        has_values = not (np.isnan(values).all() or column in found.table.projected)
        if has_values and column not in found.withheld and (is_important or column in constrained):
            yield _effect(found, int(column), values[~np.isnan(values)])


def _averages(found: Findings, column: int, grid: Array) -> Array:
    """(grid, outputs): partial dependence."""
    rows = random_rows(found.table.values, AVERAGED_ROWS, seed=0)
    values = np.tile(rows, (len(grid), 1))
    values[:, column] = np.repeat(grid, len(rows))
    outputs = found.outputs(replace(found.table, values=values))
    return outputs.reshape(len(grid), len(rows), -1).mean(axis=1)


def _radii(found: Findings, column: int, grid: Array, output: int) -> Array:
    """Half the width of a 90% interval for the mean target of the training rows nearest to each
    grid value. The test rows show how many those are, and how far they scatter."""
    values = found.table.values[:, column]
    truth = found.y[:, 0] == output if found.classifies else found.y[:, 0]
    squares = np.square(truth - found.test_outputs[:, output])
    if column in found.table.levels:
        near = values == grid[:, None]
    else:
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, values)
        near = (nearest == np.arange(len(grid))[:, None]) & ~np.isnan(values)
    counts, usual = near.sum(axis=1), found.model.usual
    variances = (near @ squares + PRIOR_ROWS * squares.mean()) / (counts + PRIOR_ROWS)
    growth = usual.n_rows / len(values) if usual else 1
    return DEVIATIONS * np.sqrt(variances / np.maximum(growth * counts, 1))


def _spread(ax: Axes, values: Array, grid: Array) -> None:
    """A histogram along the foot of the plot."""
    edges = np.histogram_bin_edges(grid, 2 * GRID_POINTS)
    counts = np.histogram(values, edges)[0]
    heights = 0.15 * counts / max(counts.max(), 1)
    ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.35, transform=ax.get_xaxis_transform())


def _effect(found: Findings, column: int, values: Array) -> Plot:
    levels, name = found.table.levels.get(column), short(found.name(column))
    grid, counts = np.unique(values, return_counts=True)
    if levels:
        grid = np.sort(grid[np.argsort(-counts, kind="stable")[:MAX_BARS]])
        positions = {level: k for k, level in enumerate(found.table.orders.get(column, ()))}
        grid = np.array(sorted(grid, key=lambda code: positions.get(levels[int(code)], np.inf)))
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
    if len(lines) == 1:
        ends = averages[:, lines[0]] + np.outer([-1, 1], _radii(found, column, grid, lines[0]))
        ends = ends.clip(0, 1) if found.classifies else ends
        if levels:
            ax.hlines(places, ends[0], ends[1], color=BLUE, alpha=0.3, linewidth=5)
        else:
            ax.fill_between(grid, ends[0], ends[1], color=BLUE, alpha=0.2, linewidth=0)
    if not levels:
        limits = ax.get_ylim()
        _spread(ax, values, grid)
        ax.set_ylim(limits[0] - 0.15 * np.ptp(limits), limits[1])
        if found.classifies:  # the room for the bars is no probability
            ax.set_yticks([at for at in ax.get_yticks() if max(limits[0], 0) <= at <= limits[1]])
    if levels:
        shares = [np.mean(values == code) for code in grid]
        names = (short(levels[int(code)]) for code in grid)
        ax.set_yticks(places, list(map("{} ({:.0%})".format, names, shares)))
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.grid(axis="y", color="#e3e5e8")
    elif column in found.table.dates:
        ax.set_xticks(ticks := np.linspace(grid[0], grid[-1], 4), list(map(date_text, ticks)))
    if len(lines) > 1:
        legend(ax, [(line, found.labels[k]) for line, k in zip(drawn, lines, strict=True)])
    else:
        drawn[0].set_color(BLUE)
    sign = getattr(found.model.encoder.codings[column], "sign", 0)
    sign *= -1 if found.classifies and lines == [0] else 1
    return finished(
        ax,
        f"Effect of {name}{CONSTRAINTS[sign]}",
        "The mean prediction when this column is set to each value and the others stay as they "
        "are. It shows what the model learned, which need not be a cause."
        + " The band is how closely the training rows near a value tell their mean, at 90%."
        * (len(lines) == 1)
        + " The grey bars show where the rows lie." * (not levels)
        + " These classes change the most." * (1 < len(lines) < averages.shape[1]),
    )
