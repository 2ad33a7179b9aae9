"""Whether the rows of a refit are unlike those that the old model was fitted on."""

import numpy as np

from rbfit.config import Config
from rbfit.errors import silenced
from rbfit.model.fitted import Model
from rbfit.tables.rows import Rows
from rbfit.tables.text import counted

LEVEL = 0.9
CHANCE = 0.01  # of a false alarm on rows like those of training
MIN_SHORTFALL = 0.02  # the least loss of coverage that is reported
MIN_MISCOUNT = 0.1  # the least relative error that is reported in a class's count, or the rest's
FAR_FEWER = 0.5  # a refit on less than this share of the old number of rows gets a warning
SCORED_ROWS = 2000  # enough to show MIN_SHORTFALL


def disagreement(
    old: Model, config: Config, rows: Rows, new: Rows | None, repeats: float
) -> str | None:
    """A warning if the old model is miscalibrated on the `new` rows, which it never saw.
    `repeats` is the chance that a fresh row equals an old one, and so is missing from `new`."""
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
    """Test the class frequencies and the coverage, allowing for a small old calibration set."""
    from scipy.stats import betabinom, norm  # slow to import

    rows = rows.sample(SCORED_ROWS, config.seed)
    link, n, n_old = model.classes, rows.n_units, len(model.conformal.misses)
    opening = f"On {counted(n, 'row')} that it never saw,"
    with silenced():
        if link:
            sets = model.sets(rows.table, LEVEL, config.resources)[rows.owner]
            covered = np.take_along_axis(sets, rows.y, 1)
        else:
            ends = model.intervals(rows.table, LEVEL, config.resources)[rows.owner]
            covered = (ends[..., 0] <= rows.y) & (rows.y <= ends[..., 1])
    if link:
        probs = model.expectations(rows.table, config.resources)[rows.owner]
        share = rows.weight / rows.weight.sum()
        actual, expected = np.bincount(rows.y[:, 0], share, len(link.labels)), share @ probs
        variances = np.bincount(rows.unit, share)[rows.unit] * share @ (probs * (1 - probs))
        gaps = np.abs(actual - expected) - repeats
        z = norm.isf(CHANCE / 2 / len(actual))
        noise = z * np.sqrt((variances + 1 / n**2) * (1 + n / n_old))
        threshold = np.maximum(noise, MIN_MISCOUNT * np.minimum(expected, 1 - expected))
        if (gaps > threshold).any():
            label = str(link.labels[k := np.argmax(actual - expected)])
            return (
                f"{opening} it expected {expected[k]:.1%} to be {label!r}, and {actual[k]:.1%} are."
            )
    missed = 1 - np.average(covered, axis=0, weights=rows.weight).min()
    allowed = min((1 - LEVEL) / max(1 - repeats, 1e-9), 0.999)
    p_value = betabinom.sf(
        round(n * missed) - 1, n, allowed * (n_old + 1), (1 - allowed) * (n_old + 1)
    )
    if p_value * covered.shape[1] >= CHANCE or missed < allowed + MIN_SHORTFALL:
        return None
    what = "sets" if link else "intervals"
    return f"{opening} its {LEVEL:.0%} {what} cover {1 - missed:.0%}."
