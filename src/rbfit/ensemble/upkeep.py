"""A refit that checks the old calibration on the new rows, and mends it where it fails."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.ensemble.calibrate import by_class, conformal_of
from rbfit.ensemble.refit import refitted
from rbfit.errors import silenced, warn
from rbfit.model.classes import Classes, calibrate, signs
from rbfit.model.fitted import Model
from rbfit.model.quantiles import Quantiles
from rbfit.model.targets import Target
from rbfit.planning.splits import row_folds
from rbfit.tables.rows import Rows
from rbfit.tables.text import counted, readable

LEVEL = 0.9
CHANCE = 0.01  # of finding fault with rows like those of training
MIN_SHORTFALL = 0.02  # of the coverage
MIN_MISCOUNT = 0.1  # of the rows expected in a class, or outside it
FAR_FEWER = 0.5
SCORED_ROWS = (20, 2000)  # the least to calibrate on, and the most that are needed
N_FOLDS = 5


def checked_refit(
    old: Model, config: Config, rows: Rows, new: Rows | None, repeats: float
) -> Model:
    """`new` are those of the rows that the old model never saw. A fresh row matches an old one by
    chance as often as `repeats`, and is then not among them."""
    model, findings = refitted(old, config, rows), []
    if new and (fault := _disagreement(old, config, new, repeats)):
        findings.append(f"The new rows disagree with the old model. {fault}")
    if old.usual and rows.n_units < FAR_FEWER * old.usual.n_rows:
        findings.append(
            f"This refit has {counted(rows.n_units, 'row')} and the model had "
            f"{old.usual.n_rows:,}, so it may be less accurate. Give it the old rows too, unless "
            "they are out of date."
        )
        new = new if new and len(new) >= SCORED_ROWS[0] else rows
    if not (findings and new):
        return model
    if len(new) < SCORED_ROWS[0]:
        findings.append("The rows are too few to calibrate on, so do not trust its intervals.")
    else:
        with silenced():
            model, outcome = _recalibrated(model, config, *_held_out(old, config, rows, new))
        findings.append(outcome)
    warn(" ".join(findings))
    return model


def _disagreement(model: Model, config: Config, rows: Rows, repeats: float) -> str | None:
    """The chances allow for the old calibration's own rows being few."""
    from scipy.stats import betabinom, norm  # slow to import

    rows = rows.sample(SCORED_ROWS[1], config.seed)
    link, n, n_old = model.link, rows.n_units, len(model.conformal.misses)
    on_them = f"On {counted(n, 'row')} that it never saw,"
    with silenced():
        if isinstance(link, Classes):
            sets = model.sets(rows.table, LEVEL, config.resources)[rows.owner]
            covered = np.take_along_axis(sets, rows.y, 1)
        else:
            ends = model.intervals(rows.table, LEVEL, config.resources)[rows.owner]
            covered = (ends[..., 0] <= rows.y) & (rows.y <= ends[..., 1])
    if isinstance(link, Classes):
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
    what = "sets" if isinstance(link, Classes) else "intervals"
    return f"{on_them} its {LEVEL:.0%} {what} cover {1 - missed:.0%}."


def _held_out(old: Model, config: Config, rows: Rows, new: Rows) -> tuple[Rows, Array, Array]:
    """The new rows, with their scores and sizes of error by refits that did not have them. Old
    rows are held out alike, so that each refit has the final one's mix of old and new."""
    fold, found = row_folds(rows, N_FOLDS, config.seed)[rows.owner], []
    is_new = np.isin(rows.position, new.position)
    for k in np.unique(fold[is_new]):
        if np.sum(is_new & (fold < k)) >= SCORED_ROWS[1]:
            break
        part = rows.observations(is_new & (fold == k)).sample(SCORED_ROWS[1], config.seed)
        model = refitted(old, config, rows.observations(fold != k))
        scores = model.scores(part.table, config.resources)
        X = model.encoder.encode(part.table)
        sizes = model.sizes(X, scores, config.resources)[0] if model.spread else scores
        found.append((part, scores, sizes))
    parts, all_scores, all_sizes = zip(*found, strict=True)
    return Rows.join(parts), np.vstack(all_scores), np.vstack(all_sizes)


def _recalibrated(
    model: Model, config: Config, rows: Rows, scores: Array, sizes: Array
) -> tuple[Model, str]:
    """With what was done, in words."""
    link = model.link
    if isinstance(link, Target):
        return _widened(model, link, rows, scores, sizes)
    offset, known = model.ensemble.offset, np.zeros((len(rows), 1))
    if offset:
        known = offset(model.encoder.encode(rows.table), config.resources)
    given = (scores - known)[rows.owner], signs(rows.y[:, 0], len(link.labels)), rows.weight
    logits = link.temperature * known[rows.owner]
    new = calibrate(link.labels, *given, len(rows), config.has_auto_loss or bool(offset), logits)
    factor = link.temperature / new.temperature  # an offset is a logit at any temperature
    if offset:
        offset = replace(offset, factor=factor * offset.factor)
    chances = new.probabilities(scores + (factor - 1) * known)[rows.owner]
    misses = 1 - np.take_along_axis(chances, rows.y, 1)
    assert model.usual is not None
    predictions = np.array([chances.mean(axis=0), chances.std(axis=0)])
    model = replace(
        model,
        usual=replace(model.usual, predictions=predictions),
        ensemble=replace(model.ensemble, offset=offset),
        link=new,
        conformal=conformal_of(misses, rows),
        by_class=by_class(misses, rows, len(link.labels)),
    )
    return model, f"Its probabilities and sets are now calibrated on {len(rows.y):,} held-out rows."


def _widened(
    model: Model, link: Target, rows: Rows, scores: Array, sizes: Array
) -> tuple[Model, str]:
    """The new rows may be of an easy kind, so they never narrow the intervals."""
    errors = link.errors(rows.y, scores[rows.owner]) / sizes[rows.owner]
    conformal = conformal_of(np.abs(errors), rows)
    factors = conformal.threshold(LEVEL) / (model.conformal.threshold(LEVEL) + 1e-300)
    checked = f"{len(rows.y):,} held-out rows"
    if factors.max() <= 1:
        return model, f"The new model's intervals hold on {checked}, and stay as they are."
    quantiles = Quantiles.learn(errors, scores, rows, rows.y)
    if model.quantiles:  # a few rows may all be whole by chance
        quantiles = replace(quantiles, is_whole=quantiles.is_whole & model.quantiles.is_whole)
    conformal = replace(conformal, misses=conformal.misses / np.clip(factors, 1e-9, 1))
    text = f"Its intervals are recalibrated on {checked}, and are {factors.max():,.2f}× as wide."
    misses = (rows.y - link.values(scores)[rows.owner])[:, factors.argmax()]
    if abs(bias := np.average(misses, weights=rows.weight)) > misses.std() / 2:
        side = "above" if bias > 0 else "below"
        how = "" if model.forecast else " with a date, or on recent rows alone"
        text += (
            f" Those rows lie {readable(abs(bias))} {side} its predictions "
            f"on average. To follow their level, fit again{how}."
        )
    return replace(model, conformal=conformal, quantiles=quantiles), text
