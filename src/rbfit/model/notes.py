"""What is known of a model beyond its predictions."""

from dataclasses import dataclass

from rbfit.model.training_hashes import Seen
from rbfit.tables.readings import NUMBER, Reading


@dataclass(frozen=True)
class TrainingFile:
    """The names of the columns with a role, and how the command line read the file of training."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    header: tuple[str, ...] = ()
    is_named: bool = False  # or else the header is only the columns' numbers
    encoding: str | None = None
    target_reading: Reading = NUMBER
    units: tuple[str, ...] = ()  # the words in its rows of units

    @property
    def target_text(self) -> str:
        """Its name, and the unit in which it is predicted."""
        reading = self.target_reading
        unit = "days since 1970-01-01" if reading.kind == "date" else reading.unit
        return repr(self.target) + f" (in {unit})" * bool(unit)


@dataclass(frozen=True)
class HeldOutError:
    """The fields of an `Evaluation`."""

    metric: str
    error: float
    low: float
    high: float
    level: float
    rows: int


@dataclass(frozen=True)
class CompressionCost:
    prototypes_before: int
    error_before: float
    error_after: float
    metric: str
    rows: int
    measured_on: str


@dataclass(frozen=True, eq=False)
class Notes:
    seen: Seen
    target_shape: tuple[int, ...] = ()  # of one row of a regression's y
    has_skill: bool | None = None  # None if the file that it came from did not say
    file: TrainingFile = TrainingFile()
    held_out: HeldOutError | None = None
    is_refitted: bool = False  # on the held-out rows too, after that error was measured
    compression: CompressionCost | None = None
    usual_noise: float | None = None  # if `alpha` has a value for each row: that of the weight 1
    noise_order: str | None = None  # and a digest of the rows that those values were for
    is_weighted: bool = False
    is_grouped: bool = False
    index: tuple[str, ...] = ()  # the last columns, if they came from a pandas index
