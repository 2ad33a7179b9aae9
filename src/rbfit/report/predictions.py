"""Plots of the test rows' predictions."""

import warnings
from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import FuncFormatter

from rbfit.arrays import Array
from rbfit.assess.means import Mean
from rbfit.errors import RBFitWarning
from rbfit.prototypes import random_rows
from rbfit.report.drawing import BLUE, GREY, MAX_POINTS, Plot, axes, finished, short
from rbfit.report.findings import Findings

MAX_CLASSES = 12
LEVELS = np.array([0.5, 0.7, 0.8, 0.9, 0.95])
MAX_COVERED_ROWS = 2000
MIN_ROWS_FOR_MEANS = 100
RARE = 0.25
TICKS = (0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1)


def agreement(found: Findings) -> Iterator[Plot]:
    if found.classifies:
        yield _confusion(found)
        yield _calibration(found)
        return
    pairs = random_rows(np.c_[found.test_outputs, found.y[:, 0]], MAX_POINTS, seed=0)
    name = short(found.first_target)
    ax = axes(f"predicted {name}", f"true {name}")
    ax.plot(*pairs.T, ".", color=BLUE, alpha=0.5, markeredgewidth=0)
    # The diagonal spans only the predictions, whose range is far smaller for noisy counts.
    ax.plot(*[[pairs[:, 0].min(), pairs[:, 0].max()]] * 2, color=GREY, linewidth=1)
    yield finished(
        ax,
        "Predicted against true",
        "Each dot is a test row. A perfect model would put them all on the line. Where they curve "
        "away from it, the model is too high or too low.",
    )
    if len(found.y) >= MIN_ROWS_FOR_MEANS and np.ptp(found.test_outputs):
        yield _means(found)


def _bins(values: Array, places: Array, count: int) -> list[Array]:
    """The rows in each of `count` even steps of `places`, from 0 to 1. Ties stay together."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    bins = np.minimum(places[first][inverse] * count, count - 1).astype(int)
    return [bins == number for number in np.unique(bins)]


def _means(found: Findings) -> Plot:
    predicted, y, name = found.test_outputs[:, 0], found.y[:, 0], short(found.first_target)
    count = int(np.clip(len(y) // 40, 3, 10))
    groups = _bins(predicted, predicted.argsort().argsort() / len(y), count)
    said = [np.average(predicted[rows], weights=found.weights[rows]) for rows in groups]
    means = [Mean.of(y[rows], None, found.weights[rows]) for rows in groups]
    margins = [mean.margin(0.9) if mean.units > 1 else 0 for mean in means]
    ax = axes(f"mean predicted {name}", f"mean true {name}")
    ax.plot(*[[min(said), max(said)]] * 2, color=GREY, linewidth=1)
    ax.errorbar(said, [mean.value for mean in means], margins, fmt="o", color=BLUE, linewidth=1)
    return finished(
        ax,
        "Right on average?",
        "Test rows are grouped by their prediction. Single rows may be far off, as counts are, "
        "while each group's mean lies on the line. Bars are 90% intervals.",
    )


def _confusion(found: Findings) -> Plot:
    size, known = len(found.labels), found.y[:, 0] >= 0
    counts = np.zeros((size, size), int)
    predicted = (found.predicted.astype(str)[:, None] == np.array(found.labels)).argmax(axis=1)
    np.add.at(counts, (found.y[known, 0], predicted[known]), 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * np.diag(counts)
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CLASSES])
    counts, labels = counts[np.ix_(shown, shown)], [short(found.labels[k]) for k in shown]
    name, places = short(found.target), np.arange(len(shown))
    ax = axes(f"predicted {name}", f"true {name}", height=3.9)
    shades = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    ax.pcolormesh(places, places, shades, cmap="Blues", vmin=0, vmax=1.15)
    for (i, j), count in np.ndenumerate(counts):
        if count or len(shown) <= 4:
            colour = "white" if shades[i, j] > 0.7 else "black"
            ax.text(j, i, f"{count:,}", ha="center", va="center", color=colour, size=8)
    slanted = sum(map(len, labels)) > 36
    ax.set_xticks(places, labels, rotation=30 * slanted, ha="right" if slanted else "center")
    ax.set_yticks(places, labels)
    ax.invert_yaxis()
    some = f" These are the {len(shown)} most confused of {size} classes." * (size > len(shown))
    return finished(
        ax,
        "Confusion",
        f"Each cell counts test rows. Those on the diagonal are right, and the rest wrong.{some}",
    )


def _calibration(found: Findings) -> Plot:
    probabilities = found.test_outputs
    if len(found.labels) == 2:
        event = 1 if found.event is None else found.event
        stated, came_true = probabilities[:, event], found.y[:, 0] == event
        what = f"probability of “{short(found.labels[event])}”"
    else:
        stated, came_true = probabilities.max(axis=1), found.y[:, 0] == probabilities.argmax(axis=1)
        what = "probability of the predicted class"
    n_bins = int(np.clip(np.sqrt(len(stated)) // 3, 2, 10))
    # Bins are even in a mix of rank and cumulative probability, to resolve a rare class's low ones.
    order, places = np.argsort(stated), np.empty(len(stated))
    places[order] = np.cumsum(stated[order] / (stated.sum() or 1) + 1 / len(stated)) / 2
    groups = _bins(stated, places, n_bins)
    said, happened = (
        np.array([np.average(v[rows], weights=found.weights[rows]) for rows in groups])
        for v in (stated, came_true)
    )
    return _against_promise(
        (said, happened, np.sum(groups, axis=1)),
        (f"stated {what}", "how often it came true"),
        "Calibration",
        "Test rows are grouped by the probability that the model stated. Dots near the line mean "
        "that those probabilities match the observed frequencies.",
    )


def coverage(found: Findings) -> Iterator[Plot]:
    if found.event is not None and found.model.by_class:
        yield _coverage_of_the_event(found)
        return
    rows = random_rows(np.arange(len(found.y)), MAX_COVERED_ROWS, seed=0)
    table, y, resources = found.table.take(rows), found.y[rows], found.estimator._resources()

    def covered(level: float) -> float:
        if found.classifies:
            sets = np.take_along_axis(found.model.sets(table, level, resources), y, axis=1)
            return float(np.mean(sets & (y >= 0)))
        ends = found.model.intervals(table, level, resources)
        return float(np.mean((ends[..., 0] <= y) & (y <= ends[..., 1])))

    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # of too few rows
        shares = np.array(list(map(covered, LEVELS)))
    things = "sets of labels" if found.classifies else "intervals"
    extra = (
        " A set always holds the likeliest label, so low levels are exceeded." * found.classifies
    )
    yield _against_promise(
        (LEVELS, shares, np.full(len(LEVELS), len(rows))),
        (f"nominal level of the {things}", "share that contained the true value"),
        f"Coverage of the {things}",
        f"The 90% {things} contained the true value for {shares[3]:.0%} of test rows. Below the "
        f"line they miss it too often, and above it they are cautious.{extra}",
    )


def _coverage_of_the_event(found: Findings) -> Plot:
    """Coverage of the rarer class: sets can cover enough rows overall and still miss all of it."""
    assert found.event is not None
    table = found.table.take(np.flatnonzero(found.y[:, 0] == found.event))
    name, resources = f"“{short(found.labels[found.event])}”", found.estimator._resources()
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # of too few rows
        sets = (found.model.sets_by_class(table, level, resources) for level in LEVELS)
        shares = np.array([own[:, found.event].mean() for own in sets])
    return _against_promise(
        (LEVELS, shares, np.full(len(LEVELS), len(table))),
        ("nominal level of the sets", f"share of {name} covered"),
        "Coverage of the sets by class",
        f"With by_class=True, predict_set lists the labels that cannot be ruled out. At 90% it "
        f"kept {name} for {shares[3]:.0%} of its rows.",
    )


def _against_promise(
    points: tuple[Array, Array, Array], labels: tuple[str, str], title: str, reading: str
) -> Plot:
    promised, kept, counts = points
    ax = axes(*labels)
    ends = min(promised.min(), kept.min()), max(promised.max(), kept.max())
    ax.plot(ends, ends, color=GREY, linewidth=1)
    eased = (kept * counts + 1) / (counts + 2)
    margin = 1.645 * np.sqrt(eased * (1 - eased) / counts)
    bars = [np.minimum(margin, kept), np.minimum(margin, 1 - kept)]
    ax.errorbar(promised, kept, bars, fmt="o", color=BLUE, linewidth=1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    if np.median(promised) < RARE:  # roots spread out the small probabilities
        roots = (lambda share: np.sqrt(np.maximum(share, 0)), np.square)
        ax.set_xscale("function", functions=roots)
        ax.set_yscale("function", functions=roots)
        top = min(1.02, 1.1 * max(ends[1], (kept + bars[1]).max()))
        ticks = [tick for tick in TICKS if top / 150 < tick <= top or not tick]
        texts = [f"{100 * tick:g}%" for tick in ticks]
        ax.set_xticks(ticks, texts)
        ax.set_yticks(ticks, texts)
        ax.set(xlim=(0, top), ylim=(0, top))
    return finished(ax, title, f"{reading} Bars are 90% intervals.")
