"""The search for segments in which the model does clearly worse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.assess import metrics
from rbfit.assess.diagnosis import figure
from rbfit.assess.segments import MAX_VALUES, Judged, Segment, column_in, covered
from rbfit.errors import silenced
from rbfit.estimators.base import RBFEstimator
from rbfit.report import wording
from rbfit.report.drawing import short
from rbfit.report.listing import Listing
from rbfit.tables.frames import Column
from rbfit.tables.table import Table

LEVEL = 0.9
MAX_COLUMNS = 30
MAX_NUMBERS = 12  # a column with more distinct numbers is cut into ranges
MAX_LISTED = 8


@dataclass(frozen=True)
class Search:
    alert: str | None
    listings: list[Listing]
    undercovers: bool = False  # whether coverage in the alert's segment is clearly below LEVEL

    @classmethod
    def of(
        cls,
        model: RBFEstimator,
        table: Table,
        y: Any,
        groups: Any,
        weights: Array,
        columns: list[int],
        by: Column | None,
    ) -> "Search":
        """Test the segments of `columns`, which come most important first, and those of `by`."""
        metric = str(metrics.resolved("auto", model))
        with silenced():
            outputs = model.predict(table), covered(model, table, y, LEVEL)
        judged = Judged(y, *outputs, metric, LEVEL, groups, weights)
        by_column = {
            f"{short(table.name(j))}: ": judged.by(column_in(table, j), MAX_NUMBERS).segments
            for j in columns[:MAX_COLUMNS]
            if _has_few_segments(table, j)
        }
        if by:
            by_column[""] = judged.by(by).segments
        count = sum(map(len, by_column.values()))
        named = {
            name: [(f"{name}{short(str(key))}", part.among(count)) for key, part in parts.items()]
            for name, parts in by_column.items()
        }
        worse = [pair for group in named.values() for pair in group if pair[1].is_worse]
        worse.sort(key=lambda pair: pair[1].p_value)
        name, is_share = wording.NAMES[metric], metric == "zero_one"
        whole = figure(judged.whole.error, is_share)
        header = ["segment", "rows", name, f"coverage at {LEVEL:.0%}", ""]
        reading = (
            f"On all test rows the {name} is {whole}. A segment is called worse only beyond what "
            f"chance would give among the {count:,} that were looked at."
        )

        def listing(title: str, pairs: list[tuple[str, Segment]]) -> list[Listing]:
            rows = [[key, *part.cells()] for key, part in pairs]
            return [Listing(title, reading, header, rows)] if rows else []

        listings = listing("Your segments", named.get("", []))
        listings += listing("Where it does worse", worse[:MAX_LISTED])
        if not worse:
            return cls(None, listings)
        key, worst = worse[0]
        assert worst.coverage is not None
        kind, undercovers = "sets" if is_share else "intervals", worst.coverage.high < LEVEL
        alert = (
            f"In {worst.rows:,} test rows ({key}), the {name} is {figure(worst.error, is_share)}, "
            f"against {whole} in all. The {LEVEL:.0%} {kind} cover {'only ' * undercovers}"
            f"{worst.coverage.error:.0%} of them."
        )
        return cls(alert, listings, undercovers)


def _has_few_segments(table: Table, column: int) -> bool:
    if column in table.projected:
        return False
    return column not in table.levels or len(np.unique(table.values[:, column])) <= MAX_VALUES
