"""How many prototypes and rows each kind of solve takes, within a memory budget."""

from bisect import bisect_right
from dataclasses import dataclass
from math import isfinite, isqrt
from typing import Any

from rbfit.errors import InputError
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.preconditioner import Preconditioner
from rbfit.solvers.spaces import Primal
from rbfit.tables.frames import as_table
from rbfit.tables.table import Table
from rbfit.tuning import options
from rbfit.tuning.method import Method

SOLVER_SHARE = 0.8  # of the memory budget
MOST_DENSE_ROWS = 6000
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


@dataclass(frozen=True)
class Size:
    n_prototypes: int
    own_prototypes: Table | None
    every_row: bool
    tuning_rows: int
    dense_rows: int
    cell_rows: int


def of_prototypes(asked: Any, selects: bool, n_rows: int, method: Method, memory: float) -> Size:
    room, own = _Room(n_rows, method, memory), None
    if options.is_word(asked, "auto"):
        count = room.usual_count(selects)
    elif options.is_word(asked, "all"):
        count = n_rows
    elif options.is_rows(asked):
        own = as_table(asked)
        count = len(own)
    else:
        count = min(n_rows, options.prototype_count(asked))
    every_row = own is None and count == n_rows
    dual = every_row and method.has_dual
    room.require(count, dual, "prototypes", ", or for 'all' with penalty='kernel'")
    tuning_rows = room.tuning_rows(count, dual)
    return Size(count, own, every_row, tuning_rows, room.dense_rows, room.cell_rows)


def of_monomials(count: int, n_rows: int, method: Method, memory: float) -> Size:
    room = _Room(n_rows, method, memory)
    room.require(count, False, "monomials", ": lower the degree, or use kernel='gaussian'")
    return Size(
        n_rows, None, False, room.tuning_rows(count, False), room.dense_rows, room.cell_rows
    )


@dataclass(frozen=True)
class _Room:
    n_rows: int
    method: Method
    memory: float

    @property
    def allowed(self) -> float:
        return min(SOLVER_SHARE * self.memory, 1e18)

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
        return Primal.bytes_needed(self.n_rows, count)

    def affordable(self, allowed: float) -> int:
        counts = range(1, MOST_LEAST_SQUARES_PROTOTYPES + 1)
        return bisect_right(counts, allowed, key=self.bytes_needed)

    def usual_count(self, selects: bool) -> int:
        count, dual = self.n_rows, self.method.has_dual
        if selects or self.method.criterion != "validation":  # which needs rows to spare
            count, dual = min(MOST_SELECTED, max(1, count // 2)), False
        if count > MOST_ROWS_AS_PROTOTYPES[dual] or self.bytes_needed(count, dual) > self.allowed:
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
                f"{needed / SOLVER_SHARE / 1e6:,.3f} MB, not {self.memory / 1e6:,.3f} MB. Raise "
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
