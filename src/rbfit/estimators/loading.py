"""A model file to a fitted estimator."""

from math import prod
from os import PathLike
from typing import Any

from rbfit.errors import InputError
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.model import file
from rbfit.model.classes import Classes
from rbfit.model.seen import Seen
from rbfit.model.soundness import fits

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


def _require_sound(notes: dict[str, Any]) -> None:
    if wrong := [name for name in notes.keys() & NOTES if not fits(notes[name], NOTES[name])]:
        raise TypeError(f"its note {wrong[0]!r} has the wrong type")
    for name in notes.keys() & PARTS_OF_NOTES:
        note, parts = notes[name], PARTS_OF_NOTES[name]
        if note.keys() != parts.keys() or not all(fits(note[part], parts[part]) for part in parts):
            raise ValueError(f"its note {name!r} has the wrong parts")


def load(path: str | PathLike[str]) -> RBFRegressor | RBFClassifier:
    """The fitted estimator in a model file. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
        What an estimator's `save` or `rbfit fit -o` wrote, in this release or an earlier one.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.save("wave.rbfit")
    >>> rbfit.load("wave.rbfit").predict([[1.57]]).round(1)
    array([1.])
    """
    model, about = file.read(path)
    kind = RBFClassifier if isinstance(model.link, Classes) else RBFRegressor
    try:
        estimator = kind(**about["parameters"])
        estimator._adopt(model, about["cv_results"])
        estimator._notes = notes = about["notes"]
        _require_sound(notes)
        if kind is RBFRegressor and prod(notes["target_shape"]) != len(model.trend.intercept):
            raise ValueError("its target has another shape")
    except file.MALFORMATION as error:
        raise InputError(f"{path} is damaged, or needs a newer rbfit ({error}).") from error
    return estimator
