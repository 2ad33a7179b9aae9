"""Plots of the fitted function, for a model of one or two inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib import colormaps

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.prototypes import random_rows
from rbfit.report.drawing import BLUE, GREY, ORANGE, Plot, axes, finished, legend, short
from rbfit.report.findings import Findings
from rbfit.tables.codings import Number
from rbfit.tables.table import Table

MAX_BUMPS = 30
MAX_DOTS = 400
MAX_LABELS = 10


def _inputs(findings: Findings, count: int) -> list[int]:
    """The used columns, if there are `count` of them and each is a number that varies."""
    encoder = findings.model.encoder
    plain = (
        isinstance(encoder.codings[j], Number)
        and j not in {*findings.table.levels, *findings.withheld}
        and len(np.unique(findings.table.observed(j))) > 1
        for j in encoder.used
    )
    return encoder.used if len(encoder.used) == count and all(plain) else []


def _grid(findings: Findings, column: int, count: int) -> Array:
    values = findings.table.values[:, column]
    low, high = np.nanmin(values), np.nanmax(values)
    return np.linspace(low - (high - low) / 20, high + (high - low) / 20, count)


def _table(findings: Findings, points: Array) -> Table:
    values = np.full((len(points), findings.table.n_columns), np.nan)
    values[:, findings.model.encoder.used] = points
    return replace(findings.table, values=values)


def bumps(findings: Findings) -> Iterator[Plot]:
    if not (columns := _inputs(findings, 1)):
        return
    model, grid = findings.model, _grid(findings, columns[0], 200)
    table = _table(findings, grid[:, None])
    X, resources = model.encoder.encode(table), findings.estimator._resources()
    parts = [np.zeros((len(X), 0))]
    for term in model.kernels:
        if len(term.weights):
            n_shown = MAX_BUMPS // len(model.kernels)
            some = random_rows(np.arange(len(term.weights)), n_shown, seed=0)
            basis = replace(term.basis, prototypes=term.basis.prototypes[some])
            parts.append(kernel_matrix(basis, resources).block(X) * term.weights[some, 0])
    parts += [term(X, resources)[:, :1] for term, _ in model.ensemble.others]
    trend, total = model.ensemble.trend(X, resources)[:, :1], model.scores(table, resources)[:, :1]
    curves = np.hstack([total, trend, *(trend + part for part in parts)])
    if model.classes:
        shown = 1 if len(findings.labels) == 2 else 0
        truth = np.where(findings.y[:, 0] == shown, 1, -1)
        name = f"score for {findings.labels[shown]}"
    else:
        target, name = model.target, findings.first_target
        curves = target.centre[0] + target.unit[0] * curves
        truth = target.on_scale(findings.y)[:, 0]
        name = f"{target.transform.title} of {name}" if target.transform.title else name

    ax = axes(short(findings.name(columns[0])), short(name))
    dots = random_rows(np.c_[findings.table.values[:, columns[0]], truth], MAX_DOTS, seed=0)
    entries = [
        (ax.plot(*dots.T, ".", color=GREY, alpha=0.6, markeredgewidth=0)[0], "test rows"),
        (ax.plot(grid, curves[:, 0], color=BLUE, linewidth=2, zorder=3)[0], "the fit"),
        (ax.plot(grid, curves[:, 1], "--", color="black", linewidth=1)[0], "the trend"),
    ]
    low, high = ax.get_ylim()
    thin = ax.plot(grid, curves[:, 2:], color=ORANGE, linewidth=0.7, alpha=0.6)
    ax.set_ylim(low - (high - low) / 4, high + (high - low) / 4)
    legend(ax, entries + [(line, "single bumps") for line in thin[:1]])
    whole = " or a whole term without prototypes" * bool(model.ensemble.others)
    n_bumps = sum(len(term.weights) for term in model.kernels) + len(model.ensemble.others)
    yield finished(
        ax,
        "The fit as a sum of bumps",
        f"Each thin line is one weighted basis function{whole}, added to the trend. The fit is the "
        f"trend plus all {n_bumps:,} of them, of which {len(thin)} are shown. Tall ones cancel "
        "each other.",
    )


def plane(findings: Findings) -> Iterator[Plot]:
    if not (columns := _inputs(findings, 2)) or findings.model.encoder.places:
        return
    across, up = np.meshgrid(*(_grid(findings, column, 80) for column in columns))
    outputs = findings.outputs(_table(findings, np.c_[across.ravel(), up.ravel()]))
    outputs = outputs.reshape(*across.shape, -1)
    ax = axes(short(findings.name(columns[0])), short(findings.name(columns[1])), height=4)
    dots = random_rows(np.c_[findings.table.values[:, columns], findings.y[:, 0]], MAX_DOTS, seed=0)
    entries, what = [], f"Lines join equal predictions of {short(findings.first_target)}."
    if findings.classifies:
        what = "The model predicts a class inside its coloured region. Dots are test rows."
        ranked = np.sort(outputs, axis=2)
        for k, label in enumerate(findings.labels[:MAX_LABELS]):
            colour, proba = colormaps["tab10"](k), outputs[..., k]
            lead = proba - np.where(proba == ranked[..., -1], ranked[..., -2], ranked[..., -1])
            ax.contourf(across, up, lead, [0, 2], colors=[colour], alpha=0.2)
            entries.append((ax.plot(*dots[dots[:, 2] == k, :2].T, ".", color=colour)[0], label))
    elif np.ptp(outputs):
        ax.contourf(across, up, outputs[..., 0], 8, cmap="Blues", alpha=0.5)
        ax.clabel(ax.contour(across, up, outputs[..., 0], 8, colors=BLUE, linewidths=0.7), fmt="%g")
    lead_term = findings.model.kernels[-1]
    if lead_term.n_prototypes and not findings.model.encoder.circles:
        places = np.searchsorted(findings.model.encoder.sources, columns)
        centres = random_rows(lead_term.basis.prototypes, MAX_DOTS, seed=0)[:, places]
        marks = ax.plot(*centres.T, "+", color="black", alpha=0.4, markersize=4, zorder=1.5)
        entries.append((marks[0], "prototypes"))
    if entries:
        legend(ax, entries)
    ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    title = "The decision boundary" if findings.classifies else "The fitted surface"
    yield finished(ax, title, f"{what} Far from the prototypes, the model knows little.")
