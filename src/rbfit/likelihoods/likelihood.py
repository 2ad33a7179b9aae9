"""How targets relate to scores: what members fit, and how their predictions are judged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import Loss
from rbfit.model.fitted import Link
from rbfit.model.targets import ExpTarget, Identity, Target
from rbfit.tables.offsets import OffsetColumn
from rbfit.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Rows with predictions of `Likelihood.truth` by fits that did not see them."""

    rows: Rows
    predicted: Array  # one row for each distinct row

    @property
    def by_observation(self) -> Array:
        return self.predicted[self.rows.owner]

    def mean_square(self, errors: Array) -> float:
        return float(np.average(np.square(errors).mean(axis=1), weights=self.rows.weight))


class Options(Protocol):
    """The part of a `Config` that a likelihood reads."""

    @property
    def target_transform(self) -> str | ExpTarget | None: ...
    @property
    def offsets(self) -> dict[str, str | int]: ...
    @property
    def extrapolates(self) -> bool: ...
    @property
    def has_auto_loss(self) -> bool: ...
    @property
    def has_chosen_loss(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """An entry of `LIKELIHOODS`. `for_rows` or `for_link` completes it for one table.

    Members fit the target net of the user's offsets, which are added back to measure errors.
    """

    loss: Loss  # which kernels minimize
    offsets: tuple[OffsetColumn, ...] = field(default=(), kw_only=True)
    transform: Identity = field(default=Identity(), kw_only=True)  # of a regression's target

    classifies: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False  # whether every step of a fit must resist outliers
    is_bounded: ClassVar[bool] = True  # whether y's range is the true one, so may bound scores
    has_log_link: ClassVar[bool] = False
    fits_mean: ClassVar[bool] = True  # of `truth`, and not its median or its mean's logarithm

    # Setting it up.

    def refusal(self, options: Options) -> str | None:
        """An error message if it is incompatible with these options, else None."""
        return None

    @abstractmethod
    def for_rows(self, options: Options, rows: Rows, ends: Array, labels: Array | None) -> Self:
        """Complete it for training rows. `ends` are the (2, t) extreme targets of all the data."""

    @abstractmethod
    def for_link(self, options: Options, link: Any, ends: Array | None = None) -> Self:
        """Restore it from a fitted model's link, widened to include targets within `ends`. Raises
        `Outgrown` if the link cannot represent them."""

    # What members fit.

    @property
    def natural_loss(self) -> Loss:
        """The loss that the additive model and the trees minimize."""
        return self.loss

    @property
    def direction(self) -> int:
        """1 if `truth` rises with the target, and −1 if it falls."""
        return self.transform.direction

    @property
    def is_logarithmic(self) -> bool:
        """Whether the scores are logarithms of the predictions."""
        return self.transform.is_logarithm

    @abstractmethod
    def truth(self, rows: Rows) -> Array:
        """(N, t) the working target of each observation."""

    @abstractmethod
    def target(self, rows: Rows) -> Target:
        """The centre and the unit in which solvers are given `truth`."""

    def weighted(self, rows: Rows) -> Rows:
        """The rows, with the weights that the loss gives to `truth`."""
        return rows

    def offset(self, rows: Rows) -> Array | float:
        """(n, 1) the sum of the user's offsets at each input."""
        return sum((column(rows.table.values) for column in self.offsets), 0.0)

    def repeated_offset(self, rows: Rows) -> Array | float:
        return np.asarray(self.offset(rows))[rows.owner] if self.offsets else 0.0

    def solver_offset(self, rows: Rows) -> Array | None:
        """The offset, if it cannot be taken out of `truth` and the solver must add it."""
        return None

    def strata(self, rows: Rows) -> Array | None:
        """(N,) labels by which to stratify the folds, or None."""
        return None

    def with_logarithm(self, rows: Rows, capped: bool = True) -> "Likelihood":
        """The likelihood for a fit to the logarithm of a positive target."""
        return self

    def of_values(self) -> "Likelihood":
        """The likelihood for a member that fits the raw targets, with no link and no offset."""
        return self

    def floor(self, options: Options, rows: Rows, least: Array) -> Array | None:
        """(t,) each target's least prediction, or −∞. `least` are the least training targets."""
        return None

    # Judging held-out predictions.

    def constant(self, rows: Rows) -> Array:
        """(t,) the best prediction that ignores the inputs."""
        return self.loss.constant(self.truth(rows), self.weighted(rows).weight)

    def constant_for(self, rows: Rows) -> OutOfFold:
        return OutOfFold(rows, np.tile(self.constant(rows), (len(rows), 1)))

    def left_out_constant(self, rows: Rows, part: Rows) -> Array:
        """The leave-one-out `constant` of `rows`, for each row of `part`, a subset of them."""
        if not self.fits_mean:  # there is no closed form, and one row moves it little
            return np.tile(self.constant(rows), (len(part), 1))
        mean, weight = self.constant(rows), part.total_weight[:, None]
        rest = np.maximum(rows.weight.sum() - weight, 1e-9 * weight)
        return mean - weight / rest * (part.mean(self.truth(part)) - mean)

    @abstractmethod
    def predictions(self, validated: OutOfFold) -> Array:
        """For each observation: values in the user's units, or a position among the labels."""

    @abstractmethod
    def error(self, validated: OutOfFold) -> float:
        """What the tuning of one member minimizes."""

    def blend_error(self, validated: OutOfFold) -> float:
        """What members and their blends are compared by."""
        return self.error(validated)

    @abstractmethod
    def costs(self, validated: OutOfFold) -> Array:
        """(N,) each observation's loss, for a paired test between models."""

    def constant_costs(self, constant: OutOfFold) -> Array:
        return self.costs(constant)

    @abstractmethod
    def mixture_losses(self, members: Sequence[OutOfFold], mixtures: Array) -> tuple[Array, Array]:
        """For each weighting of the members in `mixtures`, the mean negative log likelihood up to a
        constant; and for each member, the factor that makes its scores comparable."""

    @abstractmethod
    def replay(self, validated: OutOfFold) -> tuple[Any, Array]:
        """For a scikit-learn scorer: an estimator that gives these predictions, and y."""

    @abstractmethod
    def perfect_replay(self, rows: Rows) -> tuple[Any, Array]:
        """As `replay`, of predictions that make no mistake."""

    @abstractmethod
    def residuals(self, rows: Rows) -> Callable[[Array], Array]:
        """A function from a link's outputs to (N, t) residuals, whose squares judge a blend."""

    @abstractmethod
    def metric(self, least: float | None = None) -> str:
        """The name of the metric that is nearest to the loss, for targets from `least` up."""

    # Calibration.

    @abstractmethod
    def link(self, target: Target, validated: OutOfFold) -> Link:
        """The link from scores to predictions, calibrated on these held-out predictions."""

    def errors(self, link: Target, rows: Rows, scores: Array) -> Array:
        """(N, t) a regression's held-out errors, which set its intervals and quantiles."""
        return link.errors(rows.y, scores)

    def winsorized(self, errors: Array, weights: Array) -> Array:
        """Held-out errors with any outliers capped, for fitting the model of their size."""
        return errors

    def pseudo_targets(self, observed: Array, weights: Array, fitted: Callable[[], Array]) -> Array:
        """Targets with which a ridge gives about the fitted scores, for the posterior."""
        return observed

    @property
    def corrects_mean(self) -> bool:
        """Whether it predicts the mean of y from a fit to the logarithm, by smearing."""
        return self.is_logarithmic and self.fits_mean

    @property
    def keeps_total(self) -> bool:
        """Whether the predictions of the training rows must add up to their targets."""
        return False
