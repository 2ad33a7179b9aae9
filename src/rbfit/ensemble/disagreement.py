"""Whether the rows of a refit are unlike those that the old model was fitted on."""

import numpy as np

from rbfit.config import Config
from rbfit.errors import silenced
from rbfit.model.fitted import Model
from rbfit.tables.rows import Rows
from rbfit.tables.text import counted

LEVEL = 0.9
CHANCE = 0.01  # of finding fault with rows like those of training
MIN_SHORTFALL = 0.02  # of the coverage
MIN_MISCOUNT = 0.1  # of the rows expected in a class, or outside it
FAR_FEWER = 0.5
SCORED_ROWS = 2000


def disagreement(
    old: Model, config: Config, rows: Rows, new: Rows | None, repeats: float
) -> str | None:
    """`new` are those of the rows that the old model never saw. A fresh row matches an old one by
    chance as often as `repeats`, and is then not among them."""
    if not (new and (fault := _fault(old, config, new, repeats))):
        return None
    text = f"The new rows disagree with the old model. {fault} The new one is recalibrated on all "
    text += f"{rows.n_units:,} rows."
    if new.n_units < rows.n_units and old.time is None:
        text += (
            " If only the new rows are like those to come, refit on them alone, or fit with a date."
        )
    return text


def shortfall(old: Model, rows: Rows) -> str | None:
    if not (old.usual and rows.n_units < FAR_FEWER * old.usual.n_rows):
        return None
    return (
        f"This refit has {counted(rows.n_units, 'row')} and the model had {old.usual.n_rows:,}, so "
        "it may be less accurate. Give it the old rows too, unless they are out of date."
    )


def _fault(model: Model, config: Config, rows: Rows, repeats: float) -> str | None:
    """The chances allow for the old calibration's own rows being few."""
    from scipy.stats import betabinom, norm  # slow to import

    rows = rows.sample(SCORED_ROWS, config.seed)
    link, n, n_old = model.classes, rows.n_units, len(model.conformal.misses)
    on_them = f"On {counted(n, 'row')} that it never saw,"
    with silenced():
        if link:
            sets = model.sets(rows.table, LEVEL, config.resources)[rows.owner]
            covered = np.take_along_axis(sets, rows.y, 1)
        else:
            ends = model.intervals(rows.table, LEVEL, config.resources)[rows.owner]
            covered = (ends[..., 0] <= rows.y) & (rows.y <= ends[..., 1])
    if link:
        chances = model.expectations(rows.table, config.resources)[rows.owner]
        share = rows.weight / rows.weight.sum()
        came, expected = np.bincount(rows.y[:, 0], share, len(link.labels)), share @ chances
        variances = np.bincount(rows.unit, share)[rows.unit] * share @ (chances * (1 - chances))
        gaps = np.abs(came - expected) - repeats
        noise = norm.isf(CHANCE / 2 / len(came)) * np.sqrt((variances + 1 / n**2) * (1 + n / n_old))
        least = np.maximum(noise, MIN_MISCOUNT * np.minimum(expected, 1 - expected))
        if (gaps > least).any():
            label = str(link.labels[k := np.argmax(came - expected)])
            return (
                f"{on_them} it expected {expected[k]:.1%} to be {label!r}, and {came[k]:.1%} are."
            )
    missed = 1 - np.average(covered, axis=0, weights=rows.weight).min()
    allowed = min((1 - LEVEL) / max(1 - repeats, 1e-9), 0.999)
    chance = betabinom.sf(
        round(n * missed) - 1, n, allowed * (n_old + 1), (1 - allowed) * (n_old + 1)
    )
    if chance * covered.shape[1] >= CHANCE or missed < allowed + MIN_SHORTFALL:
        return None
    what = "sets" if link else "intervals"
    return f"{on_them} its {LEVEL:.0%} {what} cover {1 - missed:.0%}."
