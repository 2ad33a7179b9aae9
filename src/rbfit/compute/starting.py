"""When to wait for the compiler: tenths of a second on a new machine, and less with its cache.

Work is counted as kernel values times their columns. NumPy takes about a nanosecond for each.
"""

import sys
from dataclasses import replace

from rbfit.compute.resources import Resources

COLUMNS_OF_A_PROFILE = 8  # that cost as much as it does
MAX_WORK_OF_A_SMALL_FIT = 2e7  # in one kernel matrix
MAX_PREDICTED_WORK = 2e8  # about what loading the routines costs
WORK_OF_A_CALL = 5e4  # Python's overhead, so that many single rows count too

_predicted = 0.0


def work(n_values: float, n_columns: int) -> float:
    return n_values * (n_columns + COLUMNS_OF_A_PROFILE)


def for_fitting(resources: Resources, amount: float) -> Resources:
    """Chooses between NumPy and routines by the amount of work alone, so that a fit repeats."""
    return replace(resources, compiles=amount > MAX_WORK_OF_A_SMALL_FIT)


def for_predicting(resources: Resources, amount: float) -> Resources:
    """NumPy predicts until the process has lost that much time, or has the routines anyway."""
    global _predicted
    if not resources.compiles or "llvmlite.binding" in sys.modules:
        return resources
    _predicted += amount + WORK_OF_A_CALL
    return replace(resources, compiles=_predicted > MAX_PREDICTED_WORK)
