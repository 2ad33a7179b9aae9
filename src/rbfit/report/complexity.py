"""Plots of the diagnosis."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rbfit.assess.curves import Curve
from rbfit.assess.diagnosis import Diagnosis, Surface, figure
from rbfit.report.drawing import BLUE, ORANGE, Plot, axes, finished, short
from rbfit.report.findings import Findings
from rbfit.report.wording import NAMES

SIGMA, ALPHA = "σ, the width in scaled columns", "λ (alpha), the strength of the penalty"
# Each path's title, its axis, and the side on which models are more flexible.
PATHS = {
    "sigma": ("Error along the width", SIGMA, "left"),
    "alpha": ("Error along the penalty", ALPHA, "left"),
    "degree": ("Error along the degree", "degree of the polynomial", "right"),
    "prototypes": ("Error along the prototypes", "number of prototypes", "right"),
}


def curves(findings: Findings) -> Iterator[Plot]:
    if not (diagnosis := findings.diagnosis):
        return
    for name, curve in diagnosis.curves.items():
        title, label, side = PATHS[name]
        ax = _plot(findings, diagnosis, curve, label, log_x=name != "degree")
        if name == "degree":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        yield finished(
            ax,
            title,
            f"Models to the {side} are more flexible. The ring should lie near the bottom of the "
            "held-out line. A gap between the lines is no fault in itself.",
        )
    curve = diagnosis.learning_curve
    ax = _plot(findings, diagnosis, curve, "training rows, without duplicates", log_x=True)
    ax.set_xticks(curve.values)
    yield finished(
        ax,
        "Learning curve",
        "If the held-out line still falls at the right, more rows would help.",
    )
    if diagnosis.surface is not None:
        yield _surface(findings, diagnosis.surface, _metric(findings, diagnosis))


def _plot(findings: Findings, diagnosis: Diagnosis, curve: Curve, label: str, log_x: bool) -> Axes:
    ax = axes(label, _metric(findings, diagnosis), log_x=log_x)
    held_out, training = (
        np.where(np.isinf(e), np.nan, e) for e in (curve.held_out, curve.training)
    )
    point = curve.values[curve.own], held_out[curve.own]
    ax.plot(curve.values, held_out, ".-", color=BLUE, label="held-out rows")
    ax.plot(curve.values, training, ".--", color=ORANGE, label="training rows")
    ax.plot(*point, "o", markersize=11, markerfacecolor="none", color="black", label="this model")
    ax.legend()
    # Cap the axis, or one huge error at an end would flatten the rest of the curve.
    top = 1.5 * np.nanmax([diagnosis.constant_error, point[1], 1e-300])
    ax.set_ylim(0, min(top, 1.08 * ax.get_ylim()[1]))
    if diagnosis.metric == "zero_one":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _metric(findings: Findings, diagnosis: Diagnosis) -> str:
    name = NAMES[diagnosis.metric]
    return name if findings.classifies else f"{name} of {short(findings.target)}"


def _surface(findings: Findings, surface: Surface, metric: str) -> Plot:
    ax = axes(SIGMA, ALPHA)
    errors = surface.held_out.T
    ranks = np.argsort(np.argsort(errors, axis=None)).reshape(errors.shape) / errors.size
    columns, rows = np.arange(errors.shape[1]), np.arange(len(errors))
    ax.pcolormesh(columns, rows, 1 - ranks, cmap="Blues", vmin=0, vmax=1.2)
    for (i, j), error in np.ndenumerate(errors):
        text = figure(error, metric == NAMES["zero_one"]) if np.isfinite(error) else "no fit"
        colour = "white" if ranks[i, j] < 0.3 else "black"
        ax.text(j, i, text, ha="center", va="center", color=colour, size=8.5)
    ax.set_xticks(columns, [f"{value:.3g}" for value in surface.sigmas])
    ax.set_yticks(rows, [f"{value:.2g}" for value in surface.alphas])
    lead = findings.model.kernels[-1]
    return finished(
        ax,
        "Width and penalty together",
        f"Each cell is a held-out error ({metric}), and darker is better. This model has "
        f"σ = {lead.sigma:.3g} and λ = {lead.alpha:.2g}.",
    )
