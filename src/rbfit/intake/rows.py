"""The user's table to the rows that are fitted and validated."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.errors import InputError
from rbfit.intake import free_text, order
from rbfit.intake.known import known_columns
from rbfit.losses.huber import HuberLoss
from rbfit.planning.plan import Columns
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.tables.codings import Unused, level_counts
from rbfit.tables.encoder import Encoder, announced, unusable_columns, with_wrapped
from rbfit.tables.offsets import exposed_weights
from rbfit.tables.pooling import pooled_rows
from rbfit.tables.rows import Rows
from rbfit.tables.sentinels import warn_of_sentinels
from rbfit.tables.table import Table

MAX_COUNTED_ROWS = 1e6


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The rows in memory, in the user's order."""

    table: Table
    y: Array  # (n, t) targets, or (n, 1) positions among the labels
    weights: Array  # with the class weights
    groups: Array | None = None
    labels: Array | None = None
    stream: Stream = IN_MEMORY

    def rows_for(self, encoder: Encoder) -> Rows:
        """With the columns of a fitted model."""
        table = encoder.aligned(encoder.wrapped(self.table))
        weights = exposed_weights(encoder.offsets, table, self.y, self.weights)
        return pooled_rows(table, self.y, weights, self.groups)


def prepared(config: Config, data: TrainingData) -> tuple[Rows, Columns]:
    """With warnings about the columns."""
    known = known_columns(config, data.table, 0 if data.labels is None else len(data.labels))
    weights = exposed_weights(known.offsets, data.table, data.y, data.weights)
    if not weights.any():
        raise InputError("No row has both an exposure and a weight above 0.")
    given = with_wrapped(data.table, known.angles), data.y, weights, data.groups
    asked = None if config.order_by == "auto" else order.time_column(config.order_by, data.table)
    named = {*known.columns, *[asked] * (asked is not None)}
    rows, unused = usable_rows(*given, config.counts_weights, data.stream.is_out_of_core, named)
    warn_of_sentinels(rows, classifies=data.labels is not None)
    time = order.time_column("auto", rows.table) if config.order_by == "auto" else asked
    series = () if time is None else order.series_columns(rows, time, known.columns)
    columns = replace(Columns.of(rows, unused), time=time, series=series, **vars(known))
    if data.groups is None and config.has_own_folds:
        units = data.table.take(rows.position[np.unique(rows.unit, return_index=True)[1]])
        columns = replace(columns, subject=order.subject_column(units, series, frozenset(unused)))
    # Text, sparse rows and large categories are coded by the targets of other folds. Each
    # replicate then needs a row of its own, so that its fellows are among them.
    is_large = max(level_counts(rows.table), default=0) > columns.max_levels
    if (rows.table.projected or is_large) and rows.is_replicated:
        rows = rows.by_unit()
    if isinstance(config.method.loss, HuberLoss):  # a mean of replicates is not robust
        rows = rows.by_record()
    return rows, columns


def usable_rows(
    table: Table,
    y: Array,
    weights: Array,
    groups: Array | None,
    counted: bool = False,
    is_streamed: bool = False,
    named: Container[int | None] = (),
) -> tuple[Rows, dict[int, Unused]]:
    """The merged rows, and the columns that are left out.

    With `counted`, a whole weight stands for that many observations, in validation too. A column
    that a parameter has `named` stays, even if it looks like an ID.
    """
    source = np.arange(len(table))
    if counted and weights.sum() <= MAX_COUNTED_ROWS and not (weights % 1).any():
        source = np.repeat(source, weights.astype(np.intp))
        table, y, weights = table.take(source), y[source], np.ones(len(source))
        groups = None if groups is None else groups[source]
    rows = Rows.merge(table, y, weights, groups)
    doubtful = unusable_columns(rows.by_record().table, pooled=rows)
    doubtful = {j: reason for j, reason in doubtful.items() if j not in named}
    unused = announced(table, free_text.sorted_out(rows.by_unit(), doubtful, is_streamed))
    if words := set(doubtful) - set(unused):
        table = free_text.with_words(table, words)
    if doubtful:  # rows that differed only in an ID have equal inputs
        blanked = table.values.copy()
        blanked[:, list(unused)] = np.nan
        rows = Rows.merge(table := replace(table, values=blanked), y, weights, groups)
    rows = pooled_rows(table, y, weights, groups, rows)
    return replace(rows, position=source[rows.position]), unused
