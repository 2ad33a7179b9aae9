"""Everything about a fit that is decided before it starts."""

from dataclasses import dataclass
from math import nan
from typing import Any

from rbfit.compute.resources import Resources
from rbfit.kernels import Monomials
from rbfit.tables.codings import Unused
from rbfit.tables.table import Table
from rbfit.tuning.method import Method
from rbfit.tuning.recipes import Recipe
from rbfit.tuning.scoring import Scorer
from rbfit.tuning.searches.space import Point, Search
from rbfit.tuning.stream import Stream
from rbfit.tuning.tasks import Task


@dataclass(frozen=True)
class Plan:
    task: Task
    rival_task: Task | None  # another transform of the target, taken if a trial favours it
    scorer: Scorer | None
    unused: dict[int, Unused]
    most_levels: int  # of a category that gets a column for each
    recipes: tuple[Recipe, ...]
    trend: str
    method: Method
    route: str
    stream: Stream
    every_row: bool  # is a prototype
    n_prototypes: int  # of each term
    own_prototypes: Table | None
    selection: str
    sigmas: tuple[float, ...] | None  # None: any value
    alphas: tuple[float, ...] | None
    search: Search
    cv: Any  # "loo", a Folds, or the user's splitter or splits
    tuning_rows: int  # the most that a search's solves take
    dense_rows: int  # the most for a dense solve on every row
    cell_rows: int  # the size of the preconditioner beyond that
    local_rows: int  # the most in a local model's cell
    kept_share: float  # of those, as prototypes
    rechecks: bool  # whether λ is checked again on all rows
    bounded: bool  # whether a noisy target's predictions stay near its training range
    precision: str | None  # None: the fastest that the fitted weights allow
    resources: Resources
    seed: int

    @property
    def has_monomials(self) -> bool:
        return isinstance(self.recipes[0].kernel, Monomials)

    @property
    def constant_competes(self) -> bool:
        """A constant is the limit of a large λ, so it competes where λ is left to us."""
        return self.alphas is None and self.trend != "none"

    def named(self, point: Point) -> dict[str, float]:
        """A σ or λ that the model does not have is NaN."""
        sigma, alpha = point
        return {
            "sigma": nan if self.has_monomials else sigma,
            "alpha": alpha if self.method.has_alpha else nan,
        }
