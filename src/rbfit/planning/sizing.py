"""How many prototypes and rows each kind of solve takes, within a memory budget."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite, isqrt
from typing import Any, Literal

from rbfit.errors import InputError
from rbfit.planning import choices, options
from rbfit.planning.method import Method
from rbfit.planning.stream import Stream
from rbfit.solvers.cells import overlap
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.preconditioner import Preconditioner
from rbfit.solvers.sketch import sketch_size
from rbfit.solvers.spaces import Primal
from rbfit.tables.codings import MOST_LEVELS
from rbfit.tables.columns import like_training
from rbfit.tables.projection import N_TOPICS
from rbfit.tables.table import Table

Route = Literal["dense", "iterative", "nystrom", "cells"]

SOLVER_SHARE = 0.8  # of the memory budget
MOST_DENSE_ROWS = 6000
MOST_PROJECTED_ROWS = 30_000
MOST_LEAST_SQUARES_PROTOTYPES = 16_000
CELL_ROWS = range(1000, 99, -100)
CELL_AREA_PER_ROW = 30  # balances making the preconditioner against the steps that it saves
USUAL_PRECONDITIONER_BYTES = 700e6
# By whether the method has a dual. Without one, a solve of the same size costs ten times as much.
MOST_ROWS_AS_PROTOTYPES = {True: 100_000, False: 3000}
PROTOTYPES_OF_A_LARGE_TABLE = {True: 4000, False: 3000}
TUNING_ROWS = {True: 3000, False: 2000}
MOST_SELECTED = 1000  # unasked, by a selection or as the candidates of a criterion
# For features that a solver holds in memory, when there is no budget.
USUAL_FEATURE_BYTES = 2e9
MOST_FEATURE_BYTES = 8e9
MOST_TUNING_ROWS = 20_000
FEWEST_PROTOTYPES = 10
FEWEST_LOCAL_ROWS = 200
MOST_ITERATED_WORK = 5e11  # rows squared, times columns
LOCAL_ROWS = (1200, 6000)
LOCAL_ROWS_PER_COLUMN = 8  # wide tables need more neighbours
MOST_ROWS_WITHOUT_PASSES = 20_000
# When rows are streamed, these parts of the budget leave a fifth to Python and its libraries.
SAMPLE_SHARE = 0.25
STREAMED_SOLVER_SHARE = 0.35
MODEL_SHARE = 0.15
LOADING_BUDGET = 16e9  # the least, without a budget, for a method that cannot stream
COPIES_OF_A_SAMPLE = 12
MOST_SAMPLED_ROWS = 100_000  # unless more would spare one machine from streaming its cells


@dataclass(frozen=True)
class Size:
    route: Route  # of the final solve
    n_prototypes: int  # of each term
    own_prototypes: Table | None
    every_row: bool  # is a prototype
    tuning_rows: int  # the most that a search's solves take
    dense_rows: int  # the most for a dense solve on every row
    cell_rows: int  # the size of the preconditioner beyond that
    local_rows: int  # the most in a local model's cell


def encoded_width(table: Table, most_levels: int = MOST_LEVELS) -> int:
    """About how many columns the encoder makes."""
    counts = (len(table.levels[column]) for column in table.categories)
    levels = sum(count for count in counts if count <= most_levels)
    return table.n_columns + levels + N_TOPICS * len(table.projected)


def sampling(settings: choices.Settings) -> Callable[[Table], int]:
    """How many rows of a stream like this table are held in memory. The function does not hold the
    settings, so it may go to a machine with another limit."""
    memory, streams = options.room(settings["memory_budget"]), choices.can_stream(settings)
    if settings["memory_budget"] is None and not streams:  # trying is better than refusing
        memory = max(memory, LOADING_BUDGET)
    stays_on_workers = streams and options.backend(settings["backend"]).address is not None
    is_capped = stays_on_workers or not choices.wants_every_row(settings)
    return partial(sampled_rows, MOST_SAMPLED_ROWS if is_capped else inf, memory)


def sampled_rows(most: float, memory: float, table: Table) -> int:
    bytes_of_a_row = 200 + 8 * COPIES_OF_A_SAMPLE * encoded_width(table)
    return int(min(most, max(1000, SAMPLE_SHARE * memory / bytes_of_a_row)))


def kept_share(size: Size, n_rows: float, width: int, n_members: int, memory: float) -> float:
    """The share of a cell's rows that may stay in the model as its prototypes."""
    room = MODEL_SHARE * memory
    needed = 8 * (width + 3) * n_members * n_rows * overlap(n_rows, size.local_rows or 1)
    return min(1.0, max(FEWEST_PROTOTYPES / LOCAL_ROWS[0], room / needed))


def passes_pay(method: Method, n_rows: int, count: int) -> bool:
    if method.is_ridge:
        return count >= 1000 and n_rows > 6 * count
    return method.takes_passes and n_rows > max(MOST_ROWS_WITHOUT_PASSES, 4 * count)


@dataclass(frozen=True)
class Capacity:
    """What a memory budget allows for this many rows."""

    n_rows: int  # in memory
    method: Method
    memory: float  # that the automatic choices keep within
    stream: Stream
    budget: float  # the user's, which alone refuses what they ask for

    def for_prototypes(self, asked: Any, selects: bool, may_cut: bool, table: Table) -> Size:
        """`may_cut` allows local models on cells."""
        n_rows, own, elsewhere = self.n_rows, None, self.stream.is_elsewhere
        if may_cut and self.needs_cells(width := encoded_width(table)):
            return self._size("cells", n_rows, local_rows=self.local_rows(width))
        if options.is_word(asked, "auto"):
            count = self.usual_count(selects)
        elif options.is_word(asked, "all"):
            count = round(n_rows * self.stream.growth)
        elif options.is_rows(asked):
            own = like_training(asked, table)
            count = len(own)
        else:
            count = options.prototype_count(asked)
            count = count if elsewhere else min(n_rows, count)
        dual = own is None and count == n_rows and self.method.has_dual and not elsewhere
        way_out = "leave prototypes at 'auto'" if elsewhere else "for 'all' with penalty='kernel'"
        self._as_budgeted.require(count, dual, "prototypes", f", or {way_out}")
        if dual:
            return self._size("dense" if n_rows <= self.dense_rows else "iterative", count)
        return self._size(self.primal_route(count), count if own else min(count, n_rows), own)

    def for_projection(self, name: str) -> Size:
        """For a kernel that grows. Only the dense solve projects its trend out."""
        allowed = self._as_budgeted.allowed
        most = min(MOST_PROJECTED_ROWS, isqrt(int(allowed / KernelRidge.bytes_needed(1))))
        if self.stream.is_elsewhere or self.n_rows > most:
            raise InputError(
                f"With every row as a prototype, {name} needs one dense solve in one process, of "
                f"at most {most:,} rows{' in this memory_budget' * (most < MOST_PROJECTED_ROWS)}. "
                "Give a count of prototypes, or use kernel='matern32', which takes any number."
            )
        return replace(self._size("dense", self.n_rows), dense_rows=most)

    def for_monomials(self, count: int) -> Size:
        way_out = ": lower the degree, or use kernel='gaussian'"
        self._as_budgeted.require(count, False, "monomials", way_out)
        route = self.primal_route(count) if self._needs_passes else "dense"
        size = replace(self._size(route, count), tuning_rows=self.tuning_rows(count, dual=False))
        return replace(size, n_prototypes=self.n_rows, every_row=False)

    @property
    def _as_budgeted(self) -> "Capacity":
        return replace(self, memory=self.budget)

    @property
    def _needs_passes(self) -> bool:
        """With few prototypes, that is how rows beyond memory are read, and workers share them."""
        on_cluster = self.stream.cluster is not None and self.method.takes_passes
        return self.stream.is_elsewhere or on_cluster

    def _size(
        self, route: Route, count: int, own: Table | None = None, local_rows: int = 0
    ) -> Size:
        every_row, dense = own is None and count == self.n_rows, self.dense_rows
        tuning = self.tuning_rows(count, every_row and self.method.has_dual)
        if local_rows:
            dense = min(dense, 2 * local_rows + 1000)
            tuning = min(tuning, dense)
        return Size(route, count, own, every_row, tuning, dense, self.cell_rows, local_rows)

    def needs_cells(self, width: int) -> bool:
        n = self.n_rows
        too_long = n > MOST_ROWS_AS_PROTOTYPES[True] or n * n * width > MOST_ITERATED_WORK
        too_large = self.bytes_needed(n, dual=True) > self.allowed
        wanted = self.stream.is_elsewhere or (n > self.dense_rows and too_long) or too_large
        return wanted and self.local_rows(width) >= FEWEST_LOCAL_ROWS

    def local_rows(self, width: int) -> int:
        wanted = min(max(LOCAL_ROWS[0], LOCAL_ROWS_PER_COLUMN * width), LOCAL_ROWS[1])
        return min(wanted, isqrt(int(self.allowed / LeastSquares.bytes_needed(1) / 2)))

    def primal_route(self, count: int) -> Route:
        method = self.method
        if self.stream.is_elsewhere and not method.takes_passes:
            penalty, loss = f"penalty={method.penalty!r}", f"loss={method.loss.name!r}"
            name = penalty if method.is_sparse else loss
            raise InputError(
                f"{name} with these prototypes needs every row in one process's memory. For "
                "streamed or distributed rows, use a smooth loss, such as the squared or logistic "
                "one, with a quadratic penalty."
            )
        passes = self._needs_passes or passes_pay(method, self.n_rows, count)
        return "nystrom" if passes else "dense"

    @property
    def share(self) -> float:
        return STREAMED_SOLVER_SHARE if self.stream.is_elsewhere else SOLVER_SHARE

    @property
    def allowed(self) -> float:
        return min(self.share * self.memory, 1e18)

    @property
    def dense_rows(self) -> int:
        return min(MOST_DENSE_ROWS, isqrt(int(self.allowed / KernelRidge.bytes_needed(1))))

    @property
    def cell_rows(self) -> int:
        room = min(self.allowed, USUAL_PRECONDITIONER_BYTES)
        fitting = (
            rows
            for rows in CELL_ROWS
            if Preconditioner.bytes_needed(self.n_rows, rows) <= room
            and rows**2 <= CELL_AREA_PER_ROW * self.n_rows
        )
        return max(fitting, default=CELL_ROWS[-1])

    def bytes_needed(self, count: int, dual: bool = False) -> int:
        if dual and count <= self.dense_rows:
            return KernelRidge.bytes_needed(count)
        if dual:
            return Preconditioner.bytes_needed(count, CELL_ROWS[-1])
        if self.method.is_ridge:
            return LeastSquares.bytes_needed(count)
        held = self.n_rows
        if self._needs_passes or passes_pay(self.method, held, count):
            held = min(held, sketch_size(0, count))
        return Primal.bytes_needed(held, count)

    def affordable(self, allowed: float) -> int:
        counts = range(1, MOST_LEAST_SQUARES_PROTOTYPES + 1)
        return bisect_right(counts, allowed, key=self.bytes_needed)

    def usual_count(self, selects: bool) -> int:
        count, dual = self.n_rows, self.method.has_dual
        if self.stream.is_elsewhere:
            count, dual = min(count, PROTOTYPES_OF_A_LARGE_TABLE[dual]), False
        if selects or self.method.criterion != "validation":  # which needs rows to spare
            count, dual = min(MOST_SELECTED, max(1, count // 2)), False
        too_many = count > MOST_ROWS_AS_PROTOTYPES[dual] and not self.stream.is_elsewhere
        if too_many or (dual and self.bytes_needed(count, dual) > self.allowed):
            count, dual = min(count, PROTOTYPES_OF_A_LARGE_TABLE[dual]), False
        if dual:
            return count
        most = self.affordable(min(self.allowed, USUAL_FEATURE_BYTES))
        return min(count, max(most, FEWEST_PROTOTYPES))

    def require(self, count: int, dual: bool, things: str, way_out: str) -> None:
        needed = self.bytes_needed(count, dual)
        if isfinite(self.memory) and needed > self.allowed:
            raise InputError(
                f"{count:,} {things} need a memory_budget of "
                f"{needed / self.share / 1e6:,.3f} MB, not {self.memory / 1e6:,.3f} MB. Raise "
                f"it, or use at most {self.affordable(self.allowed):,} {things}."
            )
        unbounded = self.method.is_ridge or isfinite(self.memory)
        most = self.affordable(self.allowed if unbounded else MOST_FEATURE_BYTES)
        if count > most and not dual:
            raise InputError(
                f"{count:,} {things} would need {needed // 10**9:,} GB. Ask for at most "
                f"{most:,}{way_out}."
            )

    def tuning_rows(self, count: int, dual: bool) -> int:
        """Few prototypes make a solve cheap, so the same time tunes on more rows."""
        rows = max(TUNING_ROWS[self.method.has_dual], TUNING_ROWS[False] ** 3 // (2 * count**2))
        return min(rows, self.dense_rows if dual else MOST_TUNING_ROWS)
