"""Everything about a fit that is decided before it starts."""

from dataclasses import dataclass, replace
from math import nan
from typing import Any

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels import Monomials
from rbfit.planning import sizing
from rbfit.planning.default_model import Lineup
from rbfit.planning.member import Member
from rbfit.planning.method import Method
from rbfit.planning.scoring import Scorer
from rbfit.planning.stream import IN_MEMORY, Stream
from rbfit.planning.tasks import Task
from rbfit.searches import learned, local
from rbfit.searches.space import Point, Search
from rbfit.tables.codings import Unused


@dataclass(frozen=True)
class Plan(sizing.Size):
    task: Task
    rival_task: Task | None  # another transform of the target, taken if a trial favours it
    scorer: Scorer | None
    unused: dict[int, Unused]
    most_levels: int  # of a category that gets a column for each
    lineup: Lineup
    trend: str
    method: Method
    stream: Stream
    selection: str
    sigmas: tuple[float, ...] | None  # None: any value
    alphas: tuple[float, ...] | None
    search: Search
    cv: Any  # "loo", a Folds, or the user's splitter or splits
    kept_share: float  # of a local model's rows, as prototypes
    rechecks: bool  # whether λ is checked again on all rows
    may_try_log: bool  # whatever the target's skew
    floor: Array | None  # (t,) of the predictions
    bounded: bool  # whether a noisy target's predictions stay near its training range
    precision: str | None  # None: the fastest that the fitted weights allow
    resources: Resources
    seed: int

    @property
    def members(self) -> tuple[Member, ...]:
        return self.lineup.members

    @property
    def learns_widths(self) -> bool:
        return any(member.priors for member in self.members)

    @property
    def has_monomials(self) -> bool:
        return any(isinstance(member.kernel, Monomials) for member in self.members)

    def detached(self, resources: Resources) -> "Plan":
        """For solves in another process, which has no stream and judges nothing."""
        return replace(self, resources=resources, stream=IN_MEMORY, cv=None, scorer=None)

    def search_for(self, member: Member) -> Search:
        """Only a descent leaves values that need no search."""
        if member.is_noiseless and not self.alphas:  # a search would not reach so small a λ again
            return learned.search
        trusts_learning = self.search in (learned.search, learned.search_alpha)
        return local.search if trusts_learning and member.needs_search else self.search

    def route_at(self, n_rows: float, final: bool, leave_one_out: bool = False) -> sizing.Route:
        """The route of one solve. A trial on a part of the rows may be small enough to be dense."""
        is_large = n_rows > self.dense_rows
        if self.route == "cells" and (final or is_large):
            return "cells"
        is_shared = self.stream.cluster is not None and self.route == "nystrom"
        if final and (self.stream.is_elsewhere or is_shared):
            return "nystrom"
        if self.route == "nystrom" and not (leave_one_out or self.has_monomials):
            count = min(self.n_prototypes, int(n_rows))
            return "nystrom" if sizing.passes_pay(self.method, int(n_rows), count) else "dense"
        return "iterative" if self.route == "iterative" and is_large else "dense"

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
