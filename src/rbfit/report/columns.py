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
PRIOR_ROWS, DEVIATIONS = 5, 1.645  # rows' weight of the pooled variance; z for a 90% interval
CONSTRAINTS = {0: "", 1: " (held increasing)", -1: " (held decreasing)"}


def importance(findings: Findings) -> Iterator[Plot]:
    if len(used := findings.model.encoder.used) < 2:
        return
    shown = sorted(used, key=findings.importances.__getitem__)[-MAX_BARS:]
    ax = axes("share of importance", "column")
    ax.barh(range(len(shown)), findings.importances[shown], color=BLUE)
    ax.set_yticks(range(len(shown)), [short(findings.name(column)) for column in shown])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    yield finished(
        ax,
        "Importance",
        "A long bar means that shuffling the column changes the predictions a lot. Columns that "
        "say the same thing share their importance.",
    )


def effects(findings: Findings) -> Iterator[Plot]:
    encoder = findings.model.encoder
    constrained = set(encoder.sources[encoder.signs != 0].tolist())
    for rank, column in enumerate(np.argsort(-findings.importances, kind="stable")):
        is_important = rank < LEADING_COLUMNS and findings.importances[column] >= MIN_IMPORTANCE
        values = findings.table.values[:, column]
        has_values = not (np.isnan(values).all() or column in findings.table.projected)
        is_wanted = is_important or column in constrained
        if has_values and column not in findings.withheld and is_wanted:
            yield _effect(findings, int(column), values[~np.isnan(values)])


def _partial_dependence(findings: Findings, column: int, grid: Array) -> Array:
    """(grid, outputs) mean predictions over sampled rows, with `column` set to each grid value."""
    rows = random_rows(findings.table.values, AVERAGED_ROWS, seed=0)
    values = np.tile(rows, (len(grid), 1))
    values[:, column] = np.repeat(grid, len(rows))
    outputs = findings.outputs(replace(findings.table, values=values))
    return outputs.reshape(len(grid), len(rows), -1).mean(axis=1)


def _margins(findings: Findings, column: int, grid: Array, output: int) -> Array:
    """Half the width of a 90% interval for the mean target of the training rows nearest to each
    grid value. Their number and their variance are estimated from the test rows."""
    values = findings.table.values[:, column]
    truth = findings.y[:, 0] == output if findings.classifies else findings.y[:, 0]
    squares = np.square(truth - findings.test_outputs[:, output])
    if column in findings.table.levels:
        near = values == grid[:, None]
    else:
        nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, values)
        near = (nearest == np.arange(len(grid))[:, None]) & ~np.isnan(values)
    counts, reference = near.sum(axis=1), findings.model.usual
    variances = (near @ squares + PRIOR_ROWS * squares.mean()) / (counts + PRIOR_ROWS)
    growth = reference.n_rows / len(values) if reference else 1
    return DEVIATIONS * np.sqrt(variances / np.maximum(growth * counts, 1))


def _draw_histogram(ax: Axes, values: Array, grid: Array) -> None:
    """A histogram along the foot of the plot."""
    edges = np.histogram_bin_edges(grid, 2 * GRID_POINTS)
    counts = np.histogram(values, edges)[0]
    heights = 0.15 * counts / max(counts.max(), 1)
    ax.stairs(heights, edges, fill=True, color=GREY, alpha=0.35, transform=ax.get_xaxis_transform())


def _effect(findings: Findings, column: int, values: Array) -> Plot:
    levels, name = findings.table.levels.get(column), short(findings.name(column))
    grid, counts = np.unique(values, return_counts=True)
    if levels:
        grid = np.sort(grid[np.argsort(-counts, kind="stable")[:MAX_BARS]])
        positions = {level: k for k, level in enumerate(findings.table.orders.get(column, ()))}
        grid = np.array(sorted(grid, key=lambda code: positions.get(levels[int(code)], np.inf)))
    elif len(grid) > GRID_POINTS:
        grid = np.unique(np.quantile(values, np.linspace(0.02, 0.98, GRID_POINTS)))
    averages, lines = _partial_dependence(findings, column, grid), [0]
    output = f"predicted {short(findings.first_target)}"
    if findings.classifies and len(findings.labels) == 2:
        lines = [1 if findings.event is None else findings.event]
        output = f"probability of “{short(findings.labels[lines[0]])}”"
    elif findings.classifies:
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
        ends = averages[:, lines[0]] + np.outer([-1, 1], _margins(findings, column, grid, lines[0]))
        ends = ends.clip(0, 1) if findings.classifies else ends
        if levels:
            ax.hlines(places, ends[0], ends[1], color=BLUE, alpha=0.3, linewidth=5)
        else:
            ax.fill_between(grid, ends[0], ends[1], color=BLUE, alpha=0.2, linewidth=0)
    if not levels:
        limits = ax.get_ylim()
        _draw_histogram(ax, values, grid)
        ax.set_ylim(limits[0] - 0.15 * np.ptp(limits), limits[1])
        if findings.classifies:  # no probability ticks in the margin added for the histogram
            ax.set_yticks([y for y in ax.get_yticks() if max(limits[0], 0) <= y <= limits[1]])
    if levels:
        shares = [np.mean(values == code) for code in grid]
        names = (short(levels[int(code)]) for code in grid)
        ax.set_yticks(places, list(map("{} ({:.0%})".format, names, shares)))
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.grid(axis="y", color="#e3e5e8")
    elif column in findings.table.dates:
        ax.set_xticks(ticks := np.linspace(grid[0], grid[-1], 4), list(map(date_text, ticks)))
    if len(lines) > 1:
        legend(ax, [(line, findings.labels[k]) for line, k in zip(drawn, lines, strict=True)])
    else:
        drawn[0].set_color(BLUE)
    sign = getattr(findings.model.encoder.codings[column], "sign", 0)
    sign *= -1 if findings.classifies and lines == [0] else 1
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
