"""Compressing a model, and calibrating it again on rows that its teacher never saw.

The model has seen its training rows, and so has any student of it. So both the fit and the
compression are repeated on each fold.
"""

import warnings
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compression.distil import distil
from rbfit.compute.resources import serial_blas
from rbfit.config import Config
from rbfit.ensemble.calibrate import Calibrator
from rbfit.ensemble.fit import fit_model
from rbfit.ensemble.posterior import with_posterior
from rbfit.errors import RBFitWarning
from rbfit.intake.rows import TrainingData
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.model.fitted import Model
from rbfit.planning.splits import held_together, own_folds
from rbfit.progress import Progress
from rbfit.tables.rows import Rows

FOLDS = 5  # so that a fold's model has seen most of the rows
VALIDATION_ROWS = 500  # enough to calibrate on, so further folds are left out
MAX_CROSS_FITTED_ROWS = 12_000  # bounds the time of the repeated fit


@dataclass(frozen=True, eq=False)
class Compressed:
    model: Model
    judged: Rows
    before: Array  # out-of-fold predictions for those rows, by the full models
    after: Array  # and by the compressed ones


def compressed(teacher: Model, config: Config, data: TrainingData, count: int) -> Compressed:
    progress, link, rows = Progress(config.verbose), teacher.link, data.rows_for(teacher.encoder)
    config = config.of_model(link)
    resources, seed = config.resources, config.seed
    likelihood = config.likelihood.for_link(config, link)
    target = likelihood.target(rows) if teacher.classes else teacher.target

    def shrunk(model: Model, part: Rows, pilot: Model | None = None) -> Model:
        X = model.encoder.encode(part.table)
        return distil(model, X, part.total_weight, count, resources, seed, pilot)

    def predicted(model: Model, part: Rows) -> Array:
        scores = model.scores(part.table, resources)
        if not (model.classes and teacher.classes):
            return model.target.transformed(scores)
        if not config.has_auto_loss:
            return scores
        # Each blend has its own scale of scores, so the logits are what carries over.
        return teacher.classes.scores_of(model.classes.logits(scores))

    sample = rows.sample(MAX_CROSS_FITTED_ROWS, seed)
    splits = own_folds(sample, FOLDS, likelihood.strata(sample), seed)
    splits = splits[: ceil(VALIDATION_ROWS * FOLDS / len(np.unique(held_together(sample))))]
    held_out, before, after = [], [], []
    with serial_blas:
        for number, (train, test) in enumerate(splits, start=1):
            progress(f"Cross-fitting on fold {number} of {len(splits)}: fitting, then compressing")
            part = sample.observations(train)
            rest = sample.observations(test).sample_units(MAX_CROSS_FITTED_ROWS, seed).by_unit()
            full = _fitted_again(config, teacher, part)
            held_out.append(rest)
            before.append(predicted(full, rest))
            after.append(predicted(student := shrunk(full, part), rest))
        progress(f"Compressing {teacher.n_prototypes:,} prototypes to {count:,}")
        small, judged = shrunk(teacher, rows, student), Rows.join(held_out)
        validated = [OutOfFold(judged, np.concatenate(parts)) for parts in (before, after)]
        X = teacher.encoder.encode(rows.table)
        calibrator = Calibrator(rows, X, teacher.encoder, target, likelihood, resources, seed)
        model = calibrator.model(small.ensemble, validated[1])
        model = with_posterior(model, rows, X, resources, seed)
    return Compressed(model.in_place_of(teacher), judged, *map(likelihood.predictions, validated))


def _fitted_again(config: Config, teacher: Model, rows: Rows) -> Model:
    """A model tuned and fitted on these rows, with the teacher's transform of the target."""
    alone = rows.group is None or not np.ptp(rows.group)  # one group cannot be held out
    # The user's splits index other rows, so they cannot be reused.
    cv = config.cv if isinstance(config.cv, int) or (config.has_own_folds and alone) else None
    config = replace(config, cv=cv, verbose=False, resources=replace(config.resources, device=None))
    if not teacher.classes and config.target_transform is None:
        is_logged = teacher.target.transform.is_logarithm and not config.likelihood.has_log_link
        config = replace(config, target_transform="log" if is_logged else "standard")
    table, groups = rows.table.take(rows.owner), None if alone else rows.group
    data = TrainingData(table, rows.y, rows.weight, groups, teacher.link.labels)
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # the first fit gave them
        model = fit_model(config, data, needs_intervals=False).model
    return model if model.classes else replace(model, link=model.target.like(teacher.target))
