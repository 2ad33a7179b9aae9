"""What a part of a model lays out for prediction. Kept apart, it stays out of pickles."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from rbfit.compute.resources import Resources, Result

_PREPARED: WeakKeyDictionary[object, tuple[Resources, Any]] = WeakKeyDictionary()


def prepared(owner: object, resources: Resources, make: Callable[[], Result]) -> Result:
    """`make()`, kept while `owner` lives. It must not hold `owner`, or neither is ever freed."""
    found = _PREPARED.get(owner)
    if found is None or found[0] != resources:
        found = _PREPARED[owner] = resources, make()
    return found[1]
