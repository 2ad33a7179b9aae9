"""The regime of subjects that the model has not seen."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.ensemble.regime import Regime
from rbfit.ensemble.validation import RegimeErrors, Validation
from rbfit.errors import advice
from rbfit.intake.subjects import names_a_subject
from rbfit.model.fitted import Model
from rbfit.model.regimes import Subjects
from rbfit.model.timeline import Series
from rbfit.planning.splits import Split, fold_numbers
from rbfit.tables.codings import Category, TargetEncoding

FOLDS, AMPLE_SUBJECTS = 5, 200  # only enough folds are solved to hold out this many subjects
NOTABLE = 1.25  # the ratio of errors on new and on known subjects that is worth a warning


class NewSubjects(Regime):
    """Rows of new subjects get the same blend as random rows, with wider intervals."""

    @property
    def column(self) -> int | None:
        return self.whole.plan.columns.subject

    def _subject_of_each(self, column: int) -> Array:
        ids = self.table.values[self.whole.rows.position, column]
        return np.unique(ids, return_inverse=True)[1]

    def splits(self, column: int) -> list[Split]:
        self.progress(f"Validating on new values of {self.table.name(column)!r}")
        subject = self._subject_of_each(column)
        fold = fold_numbers(subject, FOLDS, None, self.whole.plan.seed)
        used = np.unique(fold)[: int(np.ceil(FOLDS * AMPLE_SUBJECTS / (subject.max() + 1)))]
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in used]

    def added_to(self, model: Model, column: int, validation: Validation) -> Model:
        n_subjects = (self._subject_of_each(column).max() + 1) * len(validation.folds) / FOLDS
        errors = RegimeErrors(model, self.whole.plan, validation.rows, validation.outputs)
        on_new = errors.recalibration(n_subjects)
        on_new = replace(on_new, widening=np.maximum(on_new.widening, 1))
        known_error = self._error_on_known_subjects(model)
        is_proposed = column in self.table.levels or names_a_subject(self.table.name(column))
        if not is_proposed and on_new.error <= NOTABLE * known_error:
            return model  # the column is an ordinary number, and no ID
        subjects = Subjects(column, self._known_ids(model, column), known_error, on_new)
        return replace(model, subjects=subjects)

    def _error_on_known_subjects(self, model: Model) -> float:
        link, rows = model.link, self.selection.out_of_fold.rows
        scores = link.standardized(self.selection.out_of_fold.predicted)
        if offset := model.ensemble.offset:
            scores = scores + offset(model.encoder.encode(rows.table), self.whole.plan.resources)
        return link.error(rows.y, rows.weight, link.outputs(scores)[rows.owner])

    def _known_ids(self, model: Model, column: int) -> Series | None:
        encoder, table = model.encoder, self.whole.rows.table
        if column not in encoder.used:
            return None
        ids = Series.of(encoder, (column,), encoder.encode(table))
        # Levels that were too rare to keep have the code of an unknown one.
        is_kept: Array = (ids.codes[:, 0] != 0) | (column not in table.levels)
        return replace(ids, codes=ids.codes[is_kept]) if is_kept.any() else None

    def notices(self, model: Model, column: int) -> list[str]:
        """A warning if new subjects are predicted much worse than known ones."""
        subjects = model.subjects
        if subjects is None or subjects.recalibration.error <= NOTABLE * subjects.usual_error:
            return []
        name, coding = model.encoder.name(column), model.encoder.codings[column]
        if isinstance(coding, Category | TargetEncoding) and not names_a_subject(name):
            return []  # a new level of any category is predicted worse, which is no news
        return [
            f"Column {name!r} holds IDs that repeat. The {model.link.error_name} is about "
            f"{subjects.recalibration.error:.3g} on new ones, and {subjects.usual_error:.3g} on "
            "known ones. If new ones are what you will predict, "
            f"{advice('name it with --group', 'give it as groups')}."
        ]
