"""Maps of the prediction and its deviation, for a model with a longitude and a latitude."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.prototypes import random_rows
from rbfit.report.drawing import MAX_POINTS, Plot, axes, finished, short
from rbfit.report.findings import Findings
from rbfit.tables.table import Table

GRID = (90, 60)
MARGIN = 0.05


def _typical(table: Table) -> Array:
    """Each column's median, or its commonest level."""
    row = np.full(table.n_columns, np.nan)
    for column, values in enumerate(table.values.T):
        if len(known := values[~np.isnan(values)]):
            is_text = column in table.levels
            row[column] = np.bincount(known.astype(int)).argmax() if is_text else np.median(known)
    return row


def maps(findings: Findings) -> Iterator[Plot]:
    model = findings.model
    if not model.encoder.places:
        return
    columns, rows = list(model.encoder.places[0]), (findings.training or findings).table
    points = model.encoder.wrapped(rows).values[:, columns]
    points = points[~np.isnan(points).any(axis=1)]
    if not (len(points) and np.ptp(points, axis=0).all()):
        return
    ends = np.quantile(points, [0, 1], axis=0) + np.outer([-MARGIN, MARGIN], np.ptp(points, axis=0))
    ends[:, 1] = ends[:, 1].clip(-90, 90)
    east, north = np.meshgrid(*map(np.linspace, *ends, GRID))
    values = np.tile(_typical(findings.table), (east.size, 1))
    values[:, columns] = np.c_[east.ravel(), north.ravel()]
    table = replace(findings.table, values=values)
    others = " The other columns are at their usual values." * (len(model.encoder.used) > 2)

    def draw(title: str, heights: Array, label: str, colours: str, reading: str) -> Plot:
        ax = axes(short(findings.name(columns[0])), short(findings.name(columns[1])))
        filled = ax.contourf(east, north, heights.reshape(east.shape), 12, cmap=colours)
        ax.figure.colorbar(filled, ax=ax, label=short(label))
        dots = random_rows(points, MAX_POINTS // 2, seed=0)
        ax.plot(*dots.T, ".", color="black", markersize=2, alpha=0.5, markeredgewidth=0)
        return finished(ax, title, f"{reading} Dots are rows.{others}")

    shown = (findings.event or 0) if findings.classifies else 0
    label = f"probability of {findings.labels[shown]}" if model.classes else findings.first_target
    yield draw("Map of the prediction", findings.outputs(table)[:, shown], label, "viridis", "")
    if model.posterior is not None:
        deviations = model.values_and_deviations(table, findings.estimator._resources())[:, 0, 1]
        reading = "Where it is dark, the prediction is unsure, and a new row would tell the most."
        yield draw("Map of the deviation", deviations, "standard deviation", "Oranges", reading)
