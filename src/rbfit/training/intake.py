"""The user's table to the rows that are fitted and validated."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.codings import MOST_LEVELS, Unused, level_counts
from rbfit.tables.encoder import MOST_REPLICATED_LEVELS, announced, unusable_columns
from rbfit.tables.pooling import pooled_rows
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table
from rbfit.training import free_text

MOST_LEVEL_CELLS = 5e6  # distinct rows times levels
MOST_COUNTED_ROWS = 1e6


def usable_rows(
    table: Table,
    y: Array,
    weights: Array,
    groups: Array | None,
    counted: bool = False,
    is_streamed: bool = False,
) -> tuple[Rows, dict[int, Unused]]:
    """The merged rows, and the columns that are left out.

    With `counted`, a whole weight stands for that many observations, in validation too.
    """
    source = np.arange(len(table))
    if counted and weights.sum() <= MOST_COUNTED_ROWS and not (weights % 1).any():
        source = np.repeat(source, weights.astype(np.intp))
        table, y, weights = table.take(source), y[source], np.ones(len(source))
        groups = None if groups is None else groups[source]
    rows = Rows.merge(table, y, weights, groups)
    doubtful = unusable_columns(rows.by_record().table, pools=True)
    unused = announced(table, free_text.sorted_out(rows.by_unit(), doubtful, is_streamed))
    if words := set(doubtful) - set(unused):
        table = free_text.with_words(table, words)
    if doubtful:  # rows that differed only in an ID have equal inputs
        blanked = table.values.copy()
        blanked[:, list(unused)] = np.nan
        rows = Rows.merge(table := replace(table, values=blanked), y, weights, groups)
    rows = pooled_rows(table, y, weights, groups, rows)
    return replace(rows, position=source[rows.position]), unused


def most_levels(rows: Rows) -> int:
    """How many levels of a category get a column each.

    A mean target cannot tell which cell of a table a row is in. That matters where inputs recur,
    and there the distinct rows are few enough for more columns.
    """
    wanted = sum(count for count in level_counts(rows.table) if count <= MOST_REPLICATED_LEVELS)
    affordable = len(rows) * wanted <= MOST_LEVEL_CELLS
    return MOST_REPLICATED_LEVELS if rows.is_replicated and affordable else MOST_LEVELS


def ready_to_code(rows: Rows, most: int) -> Rows:
    """Text, sparse rows and a category with more than `most` levels are coded by the targets of
    other folds. Each replicate then needs a row of its own, so that its fellows are among them."""
    by_target = rows.table.projected or max(level_counts(rows.table), default=0) > most
    return rows.by_unit() if by_target and rows.is_replicated else rows
