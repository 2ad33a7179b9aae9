"""The search for segments in which the model does clearly worse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.assess import metrics
from rbfit.assess.segments import MAX_VALUES, Judged, Segment, column_in, covered
from rbfit.errors import silenced
from rbfit.estimators.base import RBFEstimator
from rbfit.report import wording
from rbfit.report.drawing import short
from rbfit.report.listing import Listing
from rbfit.tables.frames import Column
from rbfit.tables.table import Table
from rbfit.tables.text import readable

LEVEL = 0.9
MAX_COLUMNS = 30
MAX_LISTED = 8


@dataclass(frozen=True)
class Search:
    alert: str | None
    listings: list[Listing]

    @classmethod
    def of(
        cls,
        model: RBFEstimator,
        table: Table,
        y: Any,
        groups: Any,
        weights: Array,
        importances: Array,
        by: Column | None,
    ) -> "Search":
        """Along the most important columns, and the user's own segments."""
        metric = str(metrics.resolved("auto", model))
        with silenced():
            given = model.predict(table), covered(model, table, y, LEVEL)
        judged = Judged(y, *given, metric, LEVEL, groups, weights)
        used = sorted(model._encoder.used, key=lambda j: -importances[j])
        columns = {
            f"{short(table.name(j))}: ": column_in(table, j)
            for j in used[:MAX_COLUMNS]
            if _has_few_segments(table, j)
        }
        found = {
            name: judged.by(own).segments
            for name, own in (columns | ({"": by} if by else {})).items()
        }
        count = sum(map(len, found.values()))
        named = {
            name: [(f"{name}{short(str(key))}", own.among(count)) for key, own in each.items()]
            for name, each in found.items()
        }
        worse = [pair for each in named.values() for pair in each if pair[1].is_worse]
        worse.sort(key=lambda pair: pair[1].p_value)
        name, whole = wording.NAMES[metric], readable(judged.whole.error)
        header = ["segment", "rows", name, f"coverage at {LEVEL:.0%}", ""]
        reading = (
            f"On all test rows the {name} is {whole}. A segment is called worse only beyond what "
            f"chance would give among the {count:,} that were looked at."
        )

        def listing(title: str, pairs: list[tuple[str, Segment]]) -> list[Listing]:
            rows = [[key, *own.cells()] for key, own in pairs]
            return [Listing(title, reading, header, rows)] if rows else []

        listings = listing("Your segments", named.get("", []))
        listings += listing("Where it does worse", worse[:MAX_LISTED])
        if not worse:
            return cls(None, listings)
        key, own = worse[0]
        alert = f"In {own.rows:,} test rows ({key}), the {name} is {readable(own.error)}"
        return cls(f"{alert}, against {whole} in all.", listings)


def _has_few_segments(table: Table, column: int) -> bool:
    if column in table.projected:
        return False
    return column not in table.levels or len(np.unique(table.values[:, column])) <= MAX_VALUES
