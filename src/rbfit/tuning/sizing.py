"""How many prototypes and rows each kind of solve takes, within a memory budget."""

from dataclasses import dataclass
from math import isqrt
from typing import Any

from rbfit.errors import InputError
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.preconditioner import Preconditioner
from rbfit.tables.frames import as_table
from rbfit.tables.table import Table
from rbfit.tuning import options

SOLVER_SHARE = 0.8  # of the memory budget
MOST_DENSE_ROWS = 6000
MOST_LEAST_SQUARES_PROTOTYPES = 16_000
CELL_ROWS = range(1000, 99, -100)
CELL_AREA_PER_ROW = 30  # balances making the preconditioner against the steps that it saves
USUAL_PRECONDITIONER_BYTES = 700e6
# By penalty. For l2, a solve of the same size costs about ten times as much.
MOST_ROWS_AS_PROTOTYPES = {"kernel": 100_000, "l2": 3000}
PROTOTYPES_OF_A_LARGE_TABLE = {"kernel": 4000, "l2": 3000}
TUNING_ROWS = {"kernel": 3000, "l2": 2000}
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


def size(asked: Any, n_rows: int, penalty: str, memory: float) -> Size:
    allowed = min(SOLVER_SHARE * memory, 1e18)
    affordable = isqrt(int(allowed / LeastSquares.bytes_needed(1)))
    dense_rows = min(MOST_DENSE_ROWS, isqrt(int(allowed / KernelRidge.bytes_needed(1))))
    own = None

    def is_kernel_ridge(count: int) -> bool:
        return own is None and count == n_rows and penalty == "kernel"

    def bytes_needed(count: int) -> int:
        if not is_kernel_ridge(count):
            return LeastSquares.bytes_needed(count)
        iterative = Preconditioner.bytes_needed(count, CELL_ROWS[-1])
        return KernelRidge.bytes_needed(count) if count <= dense_rows else iterative

    if options.is_word(asked, "auto"):
        count = n_rows
        if count > MOST_ROWS_AS_PROTOTYPES[penalty] or bytes_needed(count) > allowed:
            count = min(PROTOTYPES_OF_A_LARGE_TABLE[penalty], affordable)
            count = min(n_rows, max(count, FEWEST_PROTOTYPES))
    elif options.is_word(asked, "all"):
        count = n_rows
    elif options.is_rows(asked):
        own = as_table(asked)
        count = len(own)
    else:
        count = min(n_rows, options.prototype_count(asked))

    if bytes_needed(count) > allowed:
        raise InputError(
            f"{count:,} prototypes need a memory_budget of "
            f"{bytes_needed(count) / SOLVER_SHARE / 1e6:,.3f} MB, not {memory / 1e6:,.3f} MB. "
            f"Raise it, or use at most {affordable:,} prototypes."
        )
    if count > MOST_LEAST_SQUARES_PROTOTYPES and not is_kernel_ridge(count):
        raise InputError(
            f"{count:,} prototypes would need {bytes_needed(count) / 1e9:,.1f} GB. Ask for at most "
            f"{MOST_LEAST_SQUARES_PROTOTYPES:,}, or for 'all' with penalty='kernel'."
        )

    # Few prototypes make a solve cheap, so the same time tunes on more rows.
    tuning_rows = max(TUNING_ROWS[penalty], TUNING_ROWS["l2"] ** 3 // (2 * count**2))
    tuning_rows = min(tuning_rows, dense_rows if is_kernel_ridge(count) else MOST_TUNING_ROWS)
    room = min(allowed, USUAL_PRECONDITIONER_BYTES)
    fitting = [
        rows
        for rows in CELL_ROWS
        if Preconditioner.bytes_needed(n_rows, rows) <= room
        and rows**2 <= CELL_AREA_PER_ROW * n_rows
    ]
    every_row = own is None and count == n_rows
    return Size(count, own, every_row, tuning_rows, dense_rows, max(fitting, default=CELL_ROWS[-1]))
