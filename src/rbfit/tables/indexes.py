"""A pandas index of dates, as columns."""

import re
from collections.abc import Sequence
from typing import Any

import narwhals as nw

from rbfit.errors import InputError
from rbfit.tables.calendar import MIN_TIMES

UNNAMED = "date"
ISO_DATE = re.compile(r"(19|20)\d\d-[01]\d(-[0-3]\d|$)")


def _is_dated(level: Any) -> bool:
    if level.inferred_type == "string":  # as `read_csv` leaves them
        return all(map(ISO_DATE.match, level[:100].dropna()))
    return level.inferred_type in ("datetime64", "datetime", "date", "period")


def _levels(X: Any) -> list[Any]:
    """The dated or named levels of a frame's index. Empty unless one of them holds dates."""
    if not nw.dependencies.is_pandas_dataframe(X):
        return []
    levels = [X.index.get_level_values(k) for k in range(X.index.nlevels)]
    levels = [level for level in levels if _is_dated(level) or level.name is not None]
    return levels if any(map(_is_dated, levels)) else []


def dated_index(X: Any) -> tuple[str, ...]:
    """Column names for the levels of X's index. Empty if it has few dates, or a name is taken."""
    levels = _levels(X)
    if not any(_is_dated(level) and level.nunique() > MIN_TIMES + 1 for level in levels):
        return ()
    unnamed = UNNAMED if UNNAMED not in X.columns else f"{UNNAMED} of the index"
    names = tuple(unnamed if level.name is None else str(level.name) for level in levels)
    return names if len({*names} - {*map(str, X.columns)}) == len(names) else ()


def with_index(X: Any, names: Sequence[str]) -> Any:
    """X with its index levels appended as the columns `names`, unless it has one of those."""
    if not names or len(levels := _levels(X)) != len(names) or any(n in X.columns for n in names):
        return X
    by_name = {level.name: level for level in levels}
    if set(by_name) == set(names):
        levels = [by_name[name] for name in names]
    cells = (level.to_timestamp() if hasattr(level, "to_timestamp") else level for level in levels)
    return X.assign(**dict(zip(names, cells, strict=True)))


def lacks_index(names: Sequence[str]) -> InputError:
    return InputError(
        f"The model took {', '.join(map(repr, names))} from the index of its training rows. Give "
        "that as the index of these too, or as a column. To ignore an index, fit with "
        "order_by=None."
    )
