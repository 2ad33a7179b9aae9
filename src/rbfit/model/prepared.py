"""A cache of what a model's parts precompute for prediction. It stays out of their pickles."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from rbfit.compute.resources import Resources
from rbfit.team import Result

_PREPARED: WeakKeyDictionary[object, tuple[Resources, Any]] = WeakKeyDictionary()


def prepared(owner: object, resources: Resources, make: Callable[[], Result]) -> Result:
    """Cache `make()` while `owner` lives. If the result refers to `owner`, neither is freed."""
    entry = _PREPARED.get(owner)
    if entry is None or entry[0] != resources:
        entry = _PREPARED[owner] = resources, make()
    return entry[1]
