"""Plots and tables for two classes: how well each threshold finds the class of interest."""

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
TOP = 0.1  # the headline gives the recall within this top share of the ranked rows


@dataclass(frozen=True)
class Flagging:
    """The confusion counts and weighted rates when some test rows are flagged as the event."""

    found: int
    missed: int
    false_alarms: int
    flagged: float  # as a share of all rows
    recall: float
    precision: float
    false_share: float  # the false positive rate
    mistakes: tuple[float, float]  # false alarms and misses, as shares of all rows

    @classmethod
    def of(cls, findings: Findings, flags: Array) -> "Flagging":
        marks, weights = findings.y[:, 0] == findings.event, findings.weights
        false_alarms = np.average(flags & ~marks, weights=weights)
        misses = np.average(~flags & marks, weights=weights)
        return cls(
            int(np.sum(flags & marks)),
            int(np.sum(~flags & marks)),
            int(np.sum(flags & ~marks)),
            weights @ flags / weights.sum(),
            weights @ (flags & marks) / (weights @ marks),
            weights @ (flags & marks) / (weights @ flags or 1),
            weights @ (flags & ~marks) / (weights @ ~marks),
            (false_alarms, misses),
        )

    @classmethod
    def of_the_labels(cls, findings: Findings) -> "Flagging":
        assert findings.event is not None
        return cls.of(findings, findings.predicted.astype(str) == findings.labels[findings.event])


@dataclass(frozen=True)
class Headline:
    title: str
    sentences: list[str]
    misses_most: bool


def _event_name(findings: Findings) -> str:
    assert findings.event is not None
    return f"“{short(findings.labels[findings.event])}”"


def _tallies(findings: Findings) -> tuple[Array, Array]:
    """The weight of the event's rows, and of the others, at each probability from high to low."""
    marks, chances = findings.y == findings.event, findings.test_outputs[:, findings.event][:, None]
    return Ranking(average_precision, marks, chances).tallies(findings.weights, 0)


def _gain(pos: Array, neg: Array) -> tuple[Array, Array]:
    totals = pos + neg
    return np.r_[0, np.cumsum(totals)] / totals.sum(), np.r_[0, np.cumsum(pos)] / pos.sum()


def headline(findings: Findings) -> Headline | None:
    if findings.event is None:
        return None
    flags, name = Flagging.of_the_labels(findings), _event_name(findings)
    pos, neg = _tallies(findings)
    sentences = [
        f"They also raise {flags.false_alarms:,} false alarm(s). {name} is "
        f"{pos.sum() / findings.weights.sum():.1%} of the test rows, and the {TOP:.0%} that the "
        f"model ranks highest hold {np.interp(TOP, *_gain(pos, neg)):.0%} of them."
    ]
    if misses_most := bool(flags.recall < 0.5):
        sentences.append(
            "To find more, rank the rows by their probability, or choose a threshold from the "
            "table below."
        )
    n_events = flags.found + flags.missed
    title = f"Its predicted labels find {flags.found:,} of the {n_events:,} rows of {name}"
    return Headline(title + ", and miss the rest" * misses_most, sentences, misses_most)


def curves(findings: Findings) -> Iterator[Plot]:
    if findings.event is None:
        return
    flags, name = Flagging.of_the_labels(findings), _event_name(findings)
    pos, neg = _tallies(findings)
    taken, recall = _gain(pos, neg)
    label, share = f"share of {name} found (recall)", pos.sum() / findings.weights.sum()

    ax = axes("share of all rows taken, from the top", label)
    _draw(ax, (taken, recall), (0, 1), (flags.flagged, flags.recall))
    yield finished(
        ax,
        "Gain",
        f"Work down the list from the most probable {name}. The line shows how many of them you "
        "have reached at each point.",
    )
    ax = axes(label, "share of flags that are right (precision)")
    precision = np.cumsum(pos) / np.cumsum(pos + neg)
    point = (flags.recall, flags.precision) if flags.flagged else None
    _draw(ax, (recall[1:], precision), (share, share), point)
    yield finished(
        ax,
        "Precision against recall",
        "A lower threshold moves to the right: more are found, and more flags are wrong. The "
        f"average precision is {average_precision(pos, neg):.2f}; guessing gives {share:.2f}.",
    )
    ax = axes("share of the other class flagged wrongly", label)
    false_shares = np.r_[0, np.cumsum(neg)] / neg.sum()
    _draw(ax, (false_shares, recall), (0, 1), (flags.false_share, flags.recall))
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


def thresholds(findings: Findings) -> Listing | None:
    if findings.event is None:
        return None
    rows, name, last, costs = [], _event_name(findings), None, findings.costs
    cheapest = costs and costs[0] / sum(costs)
    is_positive = findings.event == findings.estimator._positive
    for threshold in sorted({*THRESHOLDS, *filter(None, [cheapest])}, reverse=True):
        flags = Flagging.of(findings, findings.test_outputs[:, findings.event] > threshold)
        can_gain = not last or (last.missed and last.flagged < 0.8)
        if (flags != last and flags.flagged and can_gain) or threshold == cheapest:
            counts = (f"{count:,}" for count in (flags.found, flags.missed, flags.false_alarms))
            shares = (f"{share:.0%}" for share in (flags.recall, flags.precision))
            setting = f"{threshold if is_positive else 1 - threshold:.4g}"
            rows.append(
                [f"{100 * threshold:.4g}%", f"{flags.flagged:.1%}", *counts, *shares, setting]
            )
            if costs:
                cost = np.dot(costs, flags.mistakes)
                rows[-1] += [figure(cost), "← by your costs" * (threshold == cheapest)]
            last = flags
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
        reading += f" It is the probability of “{short(findings.labels[1])}”, the second class."
    return Listing("Choosing a threshold", reading, header, rows) if rows else None
