"""What a model is worth on subjects that it has not seen."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble import retesting
from rbfit.ensemble.select import Selection
from rbfit.intake.subjects import names_a_subject
from rbfit.model.fitted import Model
from rbfit.model.forecast import Recalibration, Subjects
from rbfit.model.timeline import Series
from rbfit.planning.problem import Problem
from rbfit.planning.splits import fold_numbers
from rbfit.progress import Progress
from rbfit.tables.codings import Category, TargetEncoding
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table

FOLDS, AMPLE_SUBJECTS = 5, 200  # to validate on
NOTABLE = 1.25  # the error on new subjects, over that on known ones


def with_subjects(
    model: Model, selection: Selection, whole: Problem, table: Table, progress: Progress
) -> Model:
    """`table` has the rows as the user gave them, with the IDs that the model may have left out."""
    rows, plan, link = whole.rows, whole.plan, model.link
    if (column := plan.columns.subject) is None:
        return model
    progress(f"Validating on new values of {table.name(column)!r}")
    subject = np.unique(table.values[rows.position, column], return_inverse=True)[1]
    fold, count = fold_numbers(subject, FOLDS, None, plan.seed), subject.max() + 1
    used = np.unique(fold)[: int(np.ceil(FOLDS * AMPLE_SUBJECTS / count))]
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in used]
    if not (found := retesting.retests(model, selection.recipe, whole, splits)):
        return model
    judged, outputs = (
        Rows.join([own.judged for own in found]),
        np.vstack([own.outputs for own in found]),
    )
    if model.classes:
        recalibration = retesting.of_classes(model.classes, judged, outputs)
    else:
        errors = retesting.sized_errors(model, judged, outputs, whole)
        factor = retesting.widening(model, errors, judged.weight, count * len(found) / FOLDS)
        recalibration = Recalibration(
            retesting.error_of(link, judged, outputs), np.maximum(factor, 1)
        )
    usual = selection.out_of_fold
    scores = link.standardized(usual.predicted)
    if offset := model.ensemble.offset:
        scores = scores + offset(model.encoder.encode(usual.rows.table), plan.resources)
    usual_error = retesting.error_of(link, usual.rows, link.outputs(scores))
    is_proposed = column in table.levels or names_a_subject(table.name(column))
    if not is_proposed and recalibration.error <= NOTABLE * usual_error:
        return model  # it was a number after all
    return replace(
        model, subjects=Subjects(column, known(model, column, rows), usual_error, recalibration)
    )


def known(model: Model, column: int, rows: Rows) -> Series | None:
    encoder = model.encoder
    if column not in encoder.used:
        return None
    found = Series.of(encoder, (column,), encoder.encode(rows.table))
    # Levels that were too rare to keep have the code of an unknown one.
    is_kept: Array = (found.codes[:, 0] != 0) | (column not in rows.table.levels)
    return replace(found, codes=found.codes[is_kept]) if is_kept.any() else None


def notice(model: Model) -> str | None:
    """If new subjects are predicted much worse than known ones."""
    if (
        found := model.subjects
    ) is None or found.recalibration.error <= NOTABLE * found.usual_error:
        return None
    name, coding = model.encoder.name(found.column), model.encoder.codings[found.column]
    if isinstance(coding, Category | TargetEncoding) and not names_a_subject(name):
        return None  # a new level of any category is, and that is no news
    return (
        f"Column {name!r} holds IDs that repeat. The {model.link.error_name} is about "
        f"{found.recalibration.error:.3g} on new ones, and {found.usual_error:.3g} on known ones."
    )
