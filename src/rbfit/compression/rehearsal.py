"""Compressing a model, and calibrating it again on rows that its teacher never saw.

The model has seen its training rows, and so has any student of it. So the whole way, from fitting
to compressing, is rehearsed on folds.
"""

import warnings
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compression.distil import distil
from rbfit.compute.resources import serial_blas
from rbfit.errors import RBFitWarning
from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.model.targets import Exponential, Logarithm, LogLink, Target
from rbfit.planning import options
from rbfit.planning.choices import Settings, is_auto
from rbfit.planning.splits import held_together, own_folds
from rbfit.planning.tasks import OutOfFold
from rbfit.refitting.recovery import task_of, with_its_loss
from rbfit.tables.pooling import pooled_rows
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.training.calibration import Calibrator
from rbfit.training.fit import fit_model
from rbfit.training.posteriors import Solve, with_posterior
from rbfit.training.progress import Progress

FOLDS = 5
VALIDATION_ROWS = 500
MOST_REHEARSED_ROWS = 12_000


@dataclass(frozen=True, eq=False)
class Compressed:
    model: Model
    rehearsed: Rows
    before: Array  # the rehearsal's predictions for their observations
    after: Array


def compressed(
    teacher: Model,
    settings: Settings,
    table: Table,
    y: Array,
    weights: Array,
    groups: Array | None,
    count: int,
) -> Compressed:
    """For classes, y is (n, 1) positions among the teacher's labels."""
    progress, link = Progress(bool(settings["verbose"])), teacher.link
    resources, seed = options.resources(settings), options.seed(settings["random_state"])
    rows = pooled_rows(teacher.encoder.aligned(table), y, weights, groups)
    task = task_of(teacher, settings)
    target, labels = (task.target(rows), link.labels) if isinstance(link, Classes) else (link, None)

    def shrunk(model: Model, part: Rows, rehearsed: Model | None = None) -> Model:
        X = model.encoder.encode(part.table)
        return distil(model, X, part.total_weight, count, resources, seed, rehearsed)

    def predicted(model: Model, part: Rows) -> Array:
        scores = model.scores(part.table, resources)
        if isinstance(model.link, Target):
            return model.link.transformed(scores)
        assert isinstance(link, Classes)
        if not is_auto(settings, "loss"):
            return scores
        # Each blend has its own scale of scores, so the logits are what carries over.
        return (model.link.logits(scores) - link.offset) / link.temperature

    sample = rows.sample(MOST_REHEARSED_ROWS, seed)
    splits = own_folds(sample, FOLDS, task.strata(sample), seed)
    splits = splits[: ceil(VALIDATION_ROWS * FOLDS / len(np.unique(held_together(sample))))]
    held_out, before, after = [], [], []
    with serial_blas:
        for number, (train, test) in enumerate(splits, start=1):
            progress(f"Rehearsing on fold {number} of {len(splits)}: fitting, then compressing")
            part = sample.observations(train)
            rest = sample.observations(test).sample_units(MOST_REHEARSED_ROWS, seed).by_unit()
            full = _refit(_for_a_rehearsal(settings, link, groups is not None), part, labels)
            if isinstance(full.link, Target) and isinstance(link, Target):
                full = _with_shift_of(link, full)
            held_out.append(rest)
            before.append(predicted(full, rest))
            after.append(predicted(student := shrunk(full, part), rest))
        progress(f"Compressing {teacher.n_prototypes:,} prototypes to {count:,}")
        small, judged = shrunk(teacher, rows, student), Rows.join(held_out)
        validated = [OutOfFold(judged, np.concatenate(parts)) for parts in (before, after)]
        X = teacher.encoder.encode(rows.table)
        calibrator = Calibrator(rows, X, teacher.encoder, target, task, resources, seed)
        model = calibrator.model(small.terms, small.column_terms, small.trend, validated[1])
        model = with_posterior(model, rows, X, Solve(resources, seed))
        model = replace(model, is_never_negative=teacher.is_never_negative)
    return Compressed(
        replace(model, bounds=teacher.bounds, usual=teacher.usual),
        judged,
        *map(task.predictions, validated),
    )


def _for_a_rehearsal(settings: Settings, link: Target | Classes, grouped: bool) -> dict[str, Any]:
    changed = {**with_its_loss(settings, link), "verbose": False, "backend": "cpu"}
    leaves_one_out = options.is_word(settings["cv"], "loo") and not grouped
    if not (options.is_count(settings["cv"]) or leaves_one_out):
        changed["cv"] = "auto"  # the user's splits are of other rows
    if isinstance(link, Target) and is_auto(settings, "target_transform"):
        is_logged = isinstance(link.transform, Logarithm) and not isinstance(link, LogLink)
        changed["target_transform"] = "log" if is_logged else "standard"
    return changed


def _refit(settings: Settings, rows: Rows, labels: Array | None) -> Model:
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):  # the first fit gave them
        table = rows.table.take(rows.owner)
        alone = rows.group is None or not np.ptp(rows.group)  # one group cannot be held out
        groups = None if alone else rows.group
        return fit_model(
            settings, table, rows.y, rows.weight, groups, labels, is_rehearsal=True
        ).model


def _with_shift_of(link: Target, model: Model) -> Model:
    """An exponential target is scaled by its largest value, which differs among folds."""
    own = model.link
    assert isinstance(own, Target)
    if not (isinstance(own.transform, Exponential) and isinstance(link.transform, Exponential)):
        return model
    factor = np.exp(own.transform.shift - link.transform.shift)
    return replace(model, link=Target(factor * own.centre, factor * own.unit, link.transform))
