"""What an estimator's file holds. Reading it needs no scikit-learn, which is slow to import."""

from dataclasses import dataclass, fields
from math import prod
from os import PathLike
from typing import Any

from rbfit.errors import InputError
from rbfit.estimators.parameters import Parameters
from rbfit.model import file
from rbfit.model.classes import Classes
from rbfit.model.fitted import Model
from rbfit.model.seen import Seen
from rbfit.model.soundness import fits

# Beside the shared ones, by whether the model classifies.
OWN_PARAMETERS = {True: {"loss", "class_weight", "threshold"}, False: {"loss", "target_transform"}}
NOTES = {
    "seen": Seen,
    "target_shape": tuple[int, ...],
    "target": str,
    "has_skill": bool,
    **dict.fromkeys(["weight", "group", "order_by", "encoding"], str | None),
    **dict.fromkeys(["header", "missing"], list[str]),
    "readings": dict[str, tuple[str, ...]],
    **dict.fromkeys(["test", "compression"], dict[str, object]),
}
PARTS_OF_NOTES: dict[str, dict[str, type]] = {
    "test": {"metric": str, **dict.fromkeys(["error", "low", "high", "level", "rows"], float)},
    "compression": {
        **dict.fromkeys(["metric", "measured_on"], str),
        **dict.fromkeys(["error_before", "error_after", "prototypes_before", "rows"], float),
    },
}


@dataclass(frozen=True, eq=False)
class Saved:
    model: Model
    parameters: dict[str, Any]
    cv_results: dict[str, Any]
    notes: dict[str, Any]

    @property
    def classifies(self) -> bool:
        return isinstance(self.model.link, Classes)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Saved":
        model, about = file.read(path)
        try:
            saved = cls(model, about["parameters"], about["cv_results"], about["notes"])
            saved._require_sound()
        except file.MALFORMATION as error:
            raise InputError(f"{path} is damaged, or needs a newer rbfit ({error}).") from error
        return saved

    def _require_sound(self) -> None:
        known = {field.name for field in fields(Parameters)} | OWN_PARAMETERS[self.classifies]
        if unknown := self.parameters.keys() - known:
            raise TypeError(f"it has the unknown parameter {min(unknown)!r}")
        notes = self.notes
        if wrong := [name for name in notes.keys() & NOTES if not fits(notes[name], NOTES[name])]:
            raise TypeError(f"its note {wrong[0]!r} has the wrong type")
        for name in notes.keys() & PARTS_OF_NOTES:
            note, parts = notes[name], PARTS_OF_NOTES[name]
            if note.keys() != parts.keys() or not all(
                fits(note[part], parts[part]) for part in parts
            ):
                raise ValueError(f"its note {name!r} has the wrong parts")
        if not self.classifies and prod(notes["target_shape"]) != len(self.model.trend.intercept):
            raise ValueError("its target has another shape")
