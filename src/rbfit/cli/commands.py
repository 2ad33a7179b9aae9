"""The commands and their flags. Each imports its work when it runs, so that help is quick."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from rbfit import __version__
from rbfit.errors import InputError

app = App(
    name="rbfit",
    help="Fit a tuned radial-basis-function model to a table.",
    version=__version__,
    help_format="plaintext",
    help_formatter="plain",
    default_parameter=Parameter(negative=(), consume_multiple=True),
)

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    """The estimators' parameters.

    Parameters
    ----------
    kernel
        auto, gaussian, laplace, exponential, matern32 or matern52.
    sigma
        The kernel's width: auto, a number or several candidates.
    alpha
        The penalty's strength: auto, a number or several candidates.
    widths
        auto, shared, per_column or full.
    penalty
        auto, kernel or l2.
    prototypes
        auto, all or a count.
    trend
        auto, none, constant or linear.
    scale
        auto, standard, rank or none.
    target_transform
        For regression: auto, standard, log, none, or exp:TAU.
    loss
        For classification: auto or squared.
    class_weight
        For classification: balanced.
    search
        auto or grid.
    cv
        auto, loo or a count of folds.
    time_budget
        Seconds for each fit. With --output there are two.
    memory_budget
        Bytes, or a size such as 2GB.
    precision
        auto, single or double.
    n_jobs
        Threads. All cores if not given.
    random_state
        Seeds the samples and splits. 0 if not given.
    """

    kernel: str | None = None
    sigma: list[str] | None = None
    alpha: list[str] | None = None
    widths: str | None = None
    penalty: str | None = None
    prototypes: int | str | None = None
    trend: str | None = None
    scale: str | None = None
    target_transform: str | None = None
    loss: str | None = None
    class_weight: str | None = None
    search: str | None = None
    cv: int | str | None = None
    time_budget: float | None = None
    memory_budget: str | None = None
    precision: str | None = None
    n_jobs: int | None = None
    random_state: int | None = None

    def given(self) -> dict[str, Any]:
        flags = {name: value for name, value in asdict(self).items() if value is not None}
        for name in {"sigma", "alpha"} & set(flags):
            words = ",".join(flags[name])
            try:
                flags[name] = words if words == "auto" else [float(w) for w in words.split(",")]
            except ValueError:
                raise InputError(f"--{name} takes auto or numbers, not {words!r}.") from None
        if (transform := flags.get("target_transform", "")).startswith("exp:"):
            from rbfit.model.targets import ExpTarget

            try:
                flags["target_transform"] = ExpTarget(float(transform.removeprefix("exp:")))
            except ValueError:
                raise InputError(f"{transform!r} needs a number other than 0 after exp:") from None
        return flags


@app.command(sort_key=0)
def demo() -> None:
    """Fit and measure a model on a real table that scikit-learn ships."""
    from rbfit.cli import fitting

    fitting.demo()


@app.command(sort_key=1)
def fit(
    data: Path,
    /,
    *,
    target: str,
    output: Output = None,
    drop: list[str] | None = None,
    weight: str | None = None,
    task: Literal["regression", "classification"] | None = None,
    json: bool = False,
    verbose: Annotated[bool, Parameter(negative="--no-verbose")] = True,
    flags: ModelFlags | None = None,
) -> None:
    """Tune a model, measure it on held-out rows, and save a refit on all rows.

    Parameters
    ----------
    data
        A CSV file, plain or gzipped, or a Parquet file.
    target
        The column to predict.
    output
        Where to save the model. Without it, the model is only measured.
    drop
        Columns to leave out.
    weight
        A column of row weights.
    task
        If not given, a target of text or of two values is classified.
    json
        Print the result as one JSON object.
    verbose
        Show progress.
    """
    from rbfit.cli import fitting
    from rbfit.cli.datasets import training_data

    parameters = {"verbose": verbose, **(flags or ModelFlags()).given()}
    dataset = training_data(data, target, drop or [], weight, task)
    fitting.fit(dataset, parameters, output, json)


@app.command(sort_key=2)
def predict(
    model: Path, data: Path, /, *, output: Output = None, interval: float | None = None
) -> None:
    """Write one prediction for each row, as CSV.

    Parameters
    ----------
    model
        A model file.
    data
        A table with the model's columns, in any order.
    output
        A file to write, in place of standard output.
    interval
        A level such as 0.9. Adds the columns low and high, or for classes the column set.
    """
    from rbfit.cli import using

    using.predict(model, data, output, interval)


@app.command(sort_key=3)
def evaluate(model: Path, data: Path, /, *, target: str | None = None, json: bool = False) -> None:
    """Measure a model's error on rows that it has not seen.

    Parameters
    ----------
    model
        A model file.
    data
        A table with the model's columns and its target.
    target
        The target's column, if it is not named as in training.
    json
        Print the result as one JSON object.
    """
    from rbfit.cli import using

    using.evaluate(model, data, target, json)


@app.command(sort_key=4)
def inspect(model: Path, /) -> None:
    """Describe a model file.

    Parameters
    ----------
    model
        A model file.
    """
    from rbfit.cli import describing

    describing.inspect(model)
