"""The members of the default model, and their priors. docs/default-model.md has the reasons."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rbfit.kernels import KERNELS, Kernel, Matching
from rbfit.members.additive import AdditiveMember
from rbfit.members.boxes import BoxesMember
from rbfit.members.column_member import ColumnMember
from rbfit.planning.member import MatchingMember, Member, WideMember
from rbfit.tables.scaling import SCALINGS, softened, standard, unscaled
from rbfit.widths.learned_kernel import Priors

# With fewer rows, bends, a full metric and a leave-one-out criterion all fit the noise.
MANY_ROWS = 1500
VERY_MANY_ROWS = 100_000  # which show the last gains of a descent, and dwarf its cost
MOST_COLUMNS_TO_MIX = 200
LOOSE, TIGHT = 0.5, 0.25  # prior deviations: a factor of 1.6 or 1.3 between widths is usual
VERY_LOOSE = 1.5  # a simulator often has inputs that hardly matter
FEWEST_WIDE_COLUMNS = 25
SLIGHT_BENDS = 0.3
LEAST_ALPHA_OF_CLASSES = 0.02
ROUNDS_ON_CELLS = 3  # each round's metric cuts cells that show a finer structure to the next


@dataclass(frozen=True)
class Situation:
    """What the members' priors depend on."""

    n_rows: int  # distinct ones
    n_columns: int  # encoded ones
    classifies: bool
    is_local: bool  # whether the route is cells
    widths: str  # the user's, or "auto"
    scale: str | None  # the user's
    growth: float = 1.0  # all the rows, over those in memory

    @property
    def has_many_rows(self) -> bool:
        return self.n_rows >= MANY_ROWS

    @property
    def bends(self) -> bool:
        """Whether the slopes along each number are learned. Classes need more rows for that."""
        return self.has_many_rows and (self.is_local or not self.classifies)

    @property
    def prior_sd(self) -> float:
        return LOOSE if self.has_many_rows else TIGHT

    @property
    def least_alpha(self) -> float:
        """A narrow kernel can stand in for the noise of classes. A λ near 0 then gains nothing,
        and costs an iteration ten times the steps."""
        return LEAST_ALPHA_OF_CLASSES if self.classifies else Priors.least_alpha

    def criteria(self, first: str | None = None) -> tuple[str, ...]:
        """For the round on random blocks, and for those on cells of neighbours."""
        leave_one_out = "log_loss" if self.classifies else "squared_error"
        usual = leave_one_out if self.has_many_rows else "likelihood"
        first = first or usual
        if not self.is_local:
            return first, usual
        return first, *[usual if self.classifies else first] * ROUNDS_ON_CELLS

    def applied_to(self, member: Member) -> Member:
        """The user's `scale` and `widths` come before the member's own."""
        if member.priors and self.n_rows * self.growth > VERY_MANY_ROWS:
            member = replace(member, priors=replace(member.priors, thorough=True))
        if self.scale is not None:
            priors = member.priors and replace(member.priors, bend_sd=0.0)
            member = replace(member, scaling=SCALINGS[self.scale], priors=priors)
        return replace(member, priors=None) if self.widths == "shared" else member


def smooth(situation: Situation) -> Member:
    """For smooth targets, and directions that mix columns."""
    many, sd = situation.has_many_rows, situation.prior_sd
    may_mix = situation.widths == "auto" and many and situation.n_columns <= MOST_COLUMNS_TO_MIX
    mixing_sd = sd * (may_mix or situation.widths == "full")
    priors = Priors(sd, SLIGHT_BENDS * situation.bends, mixing_sd, situation.criteria())
    return Member(KERNELS["matern32"], softened(0.5), priors)


def rough(situation: Situation) -> Member:
    """For steps, and effects that add up. Its L1 distance makes it a product over the columns,
    and its broad part all but a sum."""
    criteria = situation.criteria("likelihood")
    if situation.classifies and not situation.is_local:  # which suits noisy classes better
        criteria = ("likelihood",) * len(criteria)
    priors = Priors(LOOSE, LOOSE * situation.bends, criteria=criteria, two_scales=True)
    priors = replace(priors, least_alpha=situation.least_alpha)
    return Member(KERNELS["laplace"], softened(0.7), priors)


def very_smooth(situation: Situation) -> Member:
    """For targets with little or no noise. Its kernel and its scaling have every derivative."""
    if situation.n_columns >= max(FEWEST_WIDE_COLUMNS, situation.n_rows / 2):
        return WideMember(KERNELS["gaussian"], standard, Priors(0.0, noiseless=True))
    priors = Priors(VERY_LOOSE, two_scales=True, noiseless=True)
    return Member(KERNELS["inverse_multiquadric"], standard, priors)


def named(kernel: Kernel, situation: Situation) -> Member:
    """The user's kernel, on standardized columns."""
    mixing_sd = situation.prior_sd * (situation.widths == "full")
    return Member(kernel, standard, Priors(LOOSE, 0.0, mixing_sd, situation.criteria()))


MEMBERS: dict[str, Callable[[Situation], Member]] = {"smooth": smooth, "rough": rough}

# Each with the fewest rows that it takes.
COLUMN_MEMBERS: dict[str, tuple[ColumnMember, int]] = {
    "additive": (AdditiveMember(most_pairs=12), 30),
    "boxes": (BoxesMember(depth=6, rate=0.1, n_trees=600), 150),
}
MOST_OUTPUTS = 32  # for those
MATCHING = MatchingMember(Matching(rate=1.0), unscaled, alpha=1.5, distance=5.0)
MOST_MATCHED_ROWS = 50_000


def suits_matching(level_counts: list[int], most_levels: int, n_rows: int) -> bool:
    """Where one of several categories is coded by its mean target, no other member can see which
    levels go together."""
    return len(level_counts) > 1 and max(level_counts) > most_levels and n_rows <= MOST_MATCHED_ROWS


@dataclass(frozen=True)
class Lineup:
    members: tuple[Member, ...]
    quickest: Member  # for a first model against the clock
    for_trials: Member  # to compare transforms of the target by
    column_members: tuple[ColumnMember, ...] = ()
    hopeful: Member | None = None  # which joins only if a trial favours it

    @property
    def needs_signatures(self) -> bool:
        return any(isinstance(member, MatchingMember) for member in self.members)

    def completed(self, n_units: int, n_outputs: int, matches: bool) -> "Lineup":
        """With the members that join only where σ, λ, the trend and the loss are left to us."""
        others = [member for member, fewest in COLUMN_MEMBERS.values() if n_units >= fewest]
        return replace(
            self,
            members=self.members + (MATCHING,) * matches,
            column_members=tuple(others) if n_outputs <= MOST_OUTPUTS else (),
        )

    @classmethod
    def alone(cls, member: Member) -> "Lineup":
        return cls((member,), member, member)

    @classmethod
    def of(cls, kernel: Kernel | None, blends: bool, situation: Situation) -> "Lineup":
        own = situation.applied_to(
            smooth(situation) if kernel is None else named(kernel, situation)
        )
        if not blends:
            return cls.alone(own)
        members = tuple(situation.applied_to(member(situation)) for member in MEMBERS.values())
        return cls(members, own, situation.applied_to(rough(situation)))
