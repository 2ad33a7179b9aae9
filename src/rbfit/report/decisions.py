"""Plots and tables for two classes: how well each threshold finds the one that matters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rbfit.arrays import Array
from rbfit.assess.diagnosis import figure
from rbfit.assess.rankings import Ranking, average_precision
from rbfit.report.drawing import BLUE, GREY, ORANGE, Plot, axes, finished, legend, short
from rbfit.report.findings import Findings
from rbfit.report.listing import Listing

THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
MAX_POINTS = 300
TOP = 0.1  # of the ranking


@dataclass(frozen=True)
class Flagging:
    """The confusion counts and weighted rates when some test rows are flagged as that class."""

    found: int
    missed: int
    false_alarms: int
    flagged: float  # of all rows
    recall: float
    precision: float
    false_share: float  # of the other class
    mistakes: tuple[float, float]  # false alarms and misses, as shares of all rows

    @classmethod
    def of(cls, found: Findings, flags: Array) -> "Flagging":
        marks, weights = found.y[:, 0] == found.event, found.weights
        return cls(
            int(np.sum(flags & marks)),
            int(np.sum(~flags & marks)),
            int(np.sum(flags & ~marks)),
            weights @ flags / weights.sum(),
            weights @ (flags & marks) / (weights @ marks),
            weights @ (flags & marks) / (weights @ flags or 1),
            weights @ (flags & ~marks) / (weights @ ~marks),
            (
                np.average(flags & ~marks, weights=weights),
                np.average(~flags & marks, weights=weights),
            ),
        )

    @classmethod
    def of_the_labels(cls, found: Findings) -> "Flagging":
        assert found.event is not None
        return cls.of(found, found.predicted.astype(str) == found.labels[found.event])


@dataclass(frozen=True)
class Headline:
    title: str
    sentences: list[str]
    misses_most: bool


def _name(found: Findings) -> str:
    assert found.event is not None
    return f"“{short(found.labels[found.event])}”"


def _curve(found: Findings) -> tuple[Array, Array]:
    """The weight of that class, and of the other, at each probability from high to low."""
    marks, chances = found.y == found.event, found.test_outputs[:, found.event][:, None]
    return Ranking(average_precision, marks, chances).tallies(found.weights, 0)


def _gain(hits: Array, misses: Array) -> tuple[Array, Array]:
    totals = hits + misses
    return np.r_[0, np.cumsum(totals)] / totals.sum(), np.r_[0, np.cumsum(hits)] / hits.sum()


def headline(found: Findings) -> Headline | None:
    if found.event is None:
        return None
    own, name, (hits, misses) = Flagging.of_the_labels(found), _name(found), _curve(found)
    sentences = [
        f"They also raise {own.false_alarms:,} false alarm(s). {name} is "
        f"{hits.sum() / found.weights.sum():.1%} of the test rows, and the {TOP:.0%} that the "
        f"model ranks highest hold {np.interp(TOP, *_gain(hits, misses)):.0%} of them."
    ]
    if misses_most := bool(own.recall < 0.5):
        sentences.append(
            "To find more, rank the rows by their probability, or choose a threshold from the "
            "table below."
        )
    title = (
        f"Its predicted labels find {own.found:,} of the {own.found + own.missed:,} rows of {name}"
    )
    return Headline(title + ", and miss the rest" * misses_most, sentences, misses_most)


def curves(found: Findings) -> Iterator[Plot]:
    if found.event is None:
        return
    name, own, (hits, misses) = _name(found), Flagging.of_the_labels(found), _curve(found)
    taken, recall = _gain(hits, misses)
    label, share = f"share of {name} found (recall)", hits.sum() / found.weights.sum()

    ax = axes("share of all rows taken, from the top", label)
    _draw(ax, (taken, recall), (0, 1), (own.flagged, own.recall))
    yield finished(
        ax,
        "Gain",
        f"Work down the list from the most probable {name}. The line shows how many of them you "
        "have reached at each point.",
    )
    ax = axes(label, "share of flags that are right (precision)")
    precision = np.cumsum(hits) / np.cumsum(hits + misses)
    point = (own.recall, own.precision) if own.flagged else None
    _draw(ax, (recall[1:], precision), (share, share), point)
    yield finished(
        ax,
        "Precision against recall",
        "A lower threshold moves to the right: more are found, and more flags are wrong. The "
        f"average precision is {average_precision(hits, misses):.2f}; guessing gives {share:.2f}.",
    )
    ax = axes("share of the other class flagged wrongly", label)
    false_shares = np.r_[0, np.cumsum(misses)] / misses.sum()
    _draw(ax, (false_shares, recall), (0, 1), (own.false_share, own.recall))
    yield finished(
        ax, "ROC", "The nearer the upper left corner, the better. The area below is AUC."
    )


def _draw(
    ax: Axes,
    line: tuple[Array, Array],
    guessing: tuple[float, float],
    labels: tuple[float, float] | None,
) -> None:
    some = np.unique(np.linspace(0, 1, MAX_POINTS) ** 2 * (len(line[0]) - 1) // 1).astype(int)
    entries = [
        (ax.plot(line[0][some], line[1][some], color=BLUE)[0], "this model"),
        (ax.plot([0, 1], guessing, "--", color=GREY, linewidth=1)[0], "guessing"),
    ]
    if labels is not None:
        entries.append(
            (ax.plot(*labels, "o", color=ORANGE, clip_on=False)[0], "its predicted labels")
        )
    legend(ax, entries)
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def thresholds(found: Findings) -> Listing | None:
    if found.event is None:
        return None
    rows, name, last, costs = [], _name(found), None, found.costs
    cheapest = costs and costs[0] / sum(costs)
    is_positive = found.event == found.estimator._positive
    for threshold in sorted({*THRESHOLDS, *filter(None, [cheapest])}, reverse=True):
        own = Flagging.of(found, found.test_outputs[:, found.event] > threshold)
        is_telling = (
            own != last and own.flagged and (not last or (last.missed and last.flagged < 0.8))
        )
        if is_telling or threshold == cheapest:
            counts = (f"{count:,}" for count in (own.found, own.missed, own.false_alarms))
            shares = (f"{share:.0%}" for share in (own.recall, own.precision))
            setting = f"{threshold if is_positive else 1 - threshold:.4g}"
            rows.append(
                [f"{100 * threshold:.4g}%", f"{own.flagged:.1%}", *counts, *shares, setting]
            )
            if costs:
                cost = np.dot(costs, own.mistakes)
                rows[-1] += [figure(cost), "← by your costs" * (threshold == cheapest)]
            last = own
    reading = f"If a false alarm costs a and a missed {name} costs b, flag above a/(a + b)."
    header = ["flag above", "rows flagged", "found", "missed", "false alarms"]
    header += ["recall", "precision", "threshold"]
    if costs:
        reading = (
            f"A false alarm costs {costs[0]:g} and a missed {name} costs {costs[1]:g}, so flag "
            f"above {cheapest:.1%}. Another line may be cheaper on these test rows by chance."
        )
        header += ["cost for each row", ""]
    reading += " Pass that line's threshold to the model; that needs no new fit."
    if not is_positive:
        reading += f" It is the probability of “{short(found.labels[1])}”, the second class."
    return Listing("Choosing a threshold", reading, header, rows) if rows else None
