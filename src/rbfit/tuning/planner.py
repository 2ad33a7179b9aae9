"""The user's settings to a plan. This is the only place where "auto" is resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.kernels import KERNELS, Kernel, Radial
from rbfit.model.targets import TARGET_TRANSFORMS
from rbfit.model.trend import TRENDS
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.tables.frames import as_table
from rbfit.tables.scaling import SCALINGS
from rbfit.tables.table import Table
from rbfit.tuning import options
from rbfit.tuning.searches import SEARCHES, Search, local
from rbfit.tuning.tasks import Classification, Regression, Task

LARGEST_FACTORIZATION = 16_000
FACTORIZATION_SHARE = 0.8  # of the memory budget
# By penalty. For l2, a solve of the same size costs about ten times as much.
MOST_ROWS_AS_PROTOTYPES = {"kernel": 8000, "l2": 3000}
PROTOTYPES_OF_A_LARGE_TABLE = {"kernel": 4000, "l2": 3000}
TUNING_ROWS = {"kernel": 3000, "l2": 2000}
MOST_TUNING_ROWS = 20_000
FEWEST_PROTOTYPES = 10
GROUP_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    task: Task
    kernel: Kernel
    scale: str
    trend: str
    penalty: str
    n_prototypes: int
    own_prototypes: Table | None
    sigmas: tuple[float, ...] | None  # None: any value
    alphas: tuple[float, ...] | None
    search: Search
    cv: Any
    tuning_rows: int
    precision: str | None  # None: the fastest that the fitted weights allow
    resources: Resources
    seed: int


def make_plan(
    settings: Mapping[str, Any], n_rows: int, labels: Any = None, grouped: bool = False
) -> Plan:
    """`settings` are an estimator's parameters, and `n_rows` counts distinct rows."""

    def chosen(name: str, choices: Any) -> str | None:
        value = options.choice(name, settings[name], ["auto", *choices])
        return None if value == "auto" else value

    task: Task
    if labels is None:
        task = Regression(chosen("target_transform", TARGET_TRANSFORMS) or "standard")
    else:
        task = Classification(labels, with_offset=chosen("loss", ["squared"]) is None)
    kernel = settings["kernel"]
    if not isinstance(kernel, Radial):
        kernel = KERNELS[chosen("kernel", KERNELS) or "matern32"]
    chosen("widths", ["shared"])

    penalty = chosen("penalty", ["kernel", "l2"]) or (
        "kernel" if kernel.positive_definite else "l2"
    )
    if penalty == "kernel" and not kernel.positive_definite:
        raise InputError(
            "penalty='kernel' needs a positive definite kernel. Use penalty='l2', or "
            "Radial(..., positive_definite=True) if yours is."
        )
    precision = chosen("precision", ["single", "double"])
    if isinstance(kernel, Radial):
        if precision == "single":
            raise InputError("precision='single' needs a built-in kernel, not a Radial.")
        precision = "double"

    resources = plan_resources(settings)
    n_prototypes, own = _prototypes(settings["prototypes"], n_rows, penalty, resources)
    search = chosen("search", SEARCHES)
    return Plan(
        task=task,
        kernel=kernel,
        scale=chosen("scale", SCALINGS) or "standard",
        trend=chosen("trend", TRENDS) or "constant",
        penalty=penalty,
        n_prototypes=n_prototypes,
        own_prototypes=own,
        sigmas=options.candidates("sigma", settings["sigma"]),
        alphas=options.candidates("alpha", settings["alpha"]),
        search=SEARCHES[search] if search else local.search,
        cv=_cv(settings["cv"], grouped),
        tuning_rows=_tuning_rows(n_prototypes, penalty),
        precision=precision,
        resources=resources,
        seed=options.seed(settings["random_state"]),
    )


def plan_resources(settings: Mapping[str, Any]) -> Resources:
    return Resources(options.threads(settings["n_jobs"]), options.memory(settings["memory_budget"]))


def _prototypes(
    asked: Any, n_rows: int, penalty: str, resources: Resources
) -> tuple[int, Table | None]:
    allowed = FACTORIZATION_SHARE * resources.memory
    affordable = isqrt(int(min(allowed / LeastSquares.bytes_needed(1), LARGEST_FACTORIZATION**2)))
    own = None

    def bytes_needed(count: int) -> int:
        every_row = own is None and count == n_rows and penalty == "kernel"
        return (KernelRidge if every_row else LeastSquares).bytes_needed(count)

    if options.is_word(asked, "auto"):
        count = n_rows
        if count > MOST_ROWS_AS_PROTOTYPES[penalty] or bytes_needed(count) > allowed:
            count = min(PROTOTYPES_OF_A_LARGE_TABLE[penalty], affordable)
            count = min(n_rows, max(count, FEWEST_PROTOTYPES))
    elif options.is_word(asked, "all"):
        count = n_rows
    elif not options.is_rows(asked):
        count = min(n_rows, options.prototype_count(asked))
    else:
        own = as_table(asked)
        count = len(own)

    if bytes_needed(count) > allowed:
        raise InputError(
            f"{count:,} prototypes need a memory_budget of "
            f"{bytes_needed(count) / FACTORIZATION_SHARE / 1e6:,.3f} MB, and it is "
            f"{resources.memory / 1e6:,.3f} MB. Raise it, or use at most {affordable:,} prototypes."
        )
    if count > LARGEST_FACTORIZATION:
        raise InputError(
            f"{count:,} prototypes would need {bytes_needed(count) / 1e9:,.1f} GB, and a dense "
            f"solve takes at most {LARGEST_FACTORIZATION:,}. Ask for fewer, or for 'auto'."
        )
    return count, own


def _tuning_rows(n_prototypes: int, penalty: str) -> int:
    """Few prototypes make a solve cheap, so the same time tunes on more rows."""
    affordable = TUNING_ROWS["l2"] ** 3 // (2 * n_prototypes**2)
    return min(MOST_TUNING_ROWS, max(TUNING_ROWS[penalty], affordable))


def _cv(cv: Any, grouped: bool) -> Any:
    if options.is_word(cv, "auto"):
        return GROUP_FOLDS if grouped else "loo"
    if options.is_word(cv, "loo"):
        if grouped:
            raise InputError(
                "cv='loo' would validate a row on the rest of its group. With groups, use "
                "cv='auto', a count or a splitter such as LeaveOneGroupOut()."
            )
        return cv
    is_splits = not isinstance(cv, str) and (hasattr(cv, "split") or np.iterable(cv))
    if not is_splits and not (options.is_count(cv) and cv >= 2):
        raise InputError(
            f"cv must be 'auto', 'loo', a count from 2, a splitter or a list of splits, not {cv!r}."
        )
    return cv
