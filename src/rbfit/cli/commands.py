"""The commands and their flags. Each imports its work when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from rbfit import __version__
from rbfit.cli.flags import ClassFlags, ColumnFlags, Count, FileFlags, ModelFlags

app = App(
    name="rbfit",
    help="Fit a tuned radial-basis-function model to a table.",
    version=__version__,
    help_format="plaintext",
    help_formatter="plain",
    default_parameter=Parameter(negative=(), consume_multiple=True),
)

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]  # - is standard input
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
NeededOutput = Annotated[Path, Parameter(name=["--output", "-o"])]


@app.command(sort_key=0)
def demo() -> None:
    """Fit and measure a model on a real table that scikit-learn ships."""
    from rbfit.cli import fitting

    fitting.demo()


@app.command(sort_key=1)
def fit(
    data: Data,
    /,
    *,
    target: str,
    output: Output = None,
    report: Path | None = None,
    costs: tuple[float, float] | None = None,
    test: Path | None = None,
    group: str | None = None,
    order_by: str | None = None,
    weight: str | None = None,
    task: Literal["regression", "classification"] | None = None,
    metric: str = "auto",
    json: bool = False,
    verbose: Annotated[bool, Parameter(negative="--no-verbose")] = True,
    file: ColumnFlags | None = None,
    flags: ModelFlags | None = None,
) -> None:
    """Tune a model, measure it on held-out rows, and save a refit on all rows.

    Parameters
    ----------
    data
        Delimited text, Excel, JSON Lines, Arrow, ARFF, LIBSVM, Parquet or a folder of it; - for
        standard input.
    target
        The column to predict. Without a header, its position from 1.
    output
        Where to save the model. Without it, the model is only measured.
    report
        An HTML file to write, on how good the model is and why.
    costs
        With two classes, the cost of a false alarm and that of a miss, for the report's thresholds.
    test
        A file of test rows, in place of a held-out fifth. They are never trained on.
    group
        A column that marks rows which belong together, such as one patient's.
    order_by
        The column of dates or numbers that gives the time, or none. If not given, a date is found.
        The latest rows are held out, and later rows get a forecast.
    weight
        A column of row weights.
    task
        If not given, a target of text or of two values is classified.
    metric
        What to measure: rmse, mse, mae, mape, r2, poisson_deviance or gamma_deviance; for classes
        zero_one, accuracy, f1, log_loss, brier, roc_auc or average_precision. auto is rmse, or for
        classes zero_one (the error rate). A deviance is also used as the loss.
    json
        Print the result as one JSON object.
    verbose
        Show progress.
    """
    from rbfit.cli import fitting
    from rbfit.cli.datasets import Roles
    from rbfit.cli.output import made_from

    made_from(data, test)
    parameters = {"verbose": verbose, **(flags or ModelFlags()).given()}
    files = fitting.Files(file or ColumnFlags(), output, report, test, costs)
    roles = Roles(target, weight, group, order_by)
    fitting.fit_file(data, files, roles, task, parameters, metric, json)


@app.command(sort_key=2)
def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Output = None,
    interval: float | None = None,
    std: bool = False,
    quantiles: list[float] | None = None,
    proba: bool = False,
    explain: Count = None,
    keep: list[str] | None = None,
    rule: ClassFlags | None = None,
    file: FileFlags | None = None,
) -> None:
    """Write one prediction for each row, as CSV.

    Parameters
    ----------
    model
        A model file.
    data
        A table with the model's columns, in any order.
    output
        A file to write, in place of standard output. One named .parquet is Parquet.
    interval
        A level such as 0.9. Adds the columns low and high, or for classes the column set.
    std
        Add the column std: the standard deviation of the fitted function, without the noise.
    quantiles
        Levels such as 0.1 0.9. Adds the columns q_0.1 and q_0.9.
    proba
        Add each class's probability, as the columns p_LABEL.
    explain
        A count k. Adds the columns reason_1 to reason_k: what moved a row's prediction the most, or
        what pushed it toward the label that it got.
    keep
        Columns of the data to write beside the predictions.
    """
    from rbfit.cli import predicting
    from rbfit.cli.output import made_from
    from rbfit.cli.results import Wanted

    made_from(model, data)
    wanted = Wanted(interval, std, quantiles, proba, explain)
    predicting.predict(model, data, file or FileFlags(), output, wanted, rule or ClassFlags(), keep)


@app.command(sort_key=3)
def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    metric: str = "auto",
    method: Literal["auto", "t"] = "auto",
    by: str | None = None,
    json: bool = False,
    rule: ClassFlags | None = None,
    file: FileFlags | None = None,
) -> None:
    """Measure a model's error on rows that it has not seen.

    Parameters
    ----------
    model
        A model file.
    data
        A table with the model's columns and its target.
    target
        The target's column, if it is not named as in training.
    metric
        What to measure: rmse, mse, mae, mape, r2, poisson_deviance or gamma_deviance; for classes
        zero_one, accuracy, f1, log_loss, brier, roc_auc or average_precision. auto is rmse, or for
        classes zero_one (the error rate).
    method
        How the interval is computed. auto allows for skewed errors, and t is Student's t interval.
    by
        A column whose values or ranges are segments, each to be measured on its own.
    json
        Print the result as one JSON object.
    """
    from rbfit.cli import evaluating

    flags = file or FileFlags(), rule or ClassFlags()
    evaluating.evaluate(model, data, *flags, target, by, metric, method, json)


@app.command(sort_key=4)
def compare(
    first: Path,
    second: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    metric: str = "auto",
    json: bool = False,
    rule: ClassFlags | None = None,
    file: FileFlags | None = None,
) -> None:
    """Say whether one model is better than another, on rows that neither has seen.

    Parameters
    ----------
    first
        A model file.
    second
        Another model file.
    data
        A file with both models' columns and their target.
    target
        The target's column, if it is not named as in training.
    metric
        What to measure, as for evaluate.
    json
        Print the result as one JSON object.
    """
    from rbfit.cli import evaluating

    flags = file or FileFlags(), rule or ClassFlags()
    evaluating.compare([first, second], data, *flags, target, metric, json)


@app.command(sort_key=5)
def report(
    model: Path,
    data: Data,
    /,
    *,
    output: NeededOutput,
    train: Path | None = None,
    target: str | None = None,
    by: str | None = None,
    costs: tuple[float, float] | None = None,
    rule: ClassFlags | None = None,
    file: FileFlags | None = None,
) -> None:
    """Write an HTML page on how good a saved model is, and why.

    Parameters
    ----------
    model
        A model file.
    data
        Rows that it has not seen, with their target.
    output
        The HTML file to write.
    train
        The table that it was fitted on, which the verdict and the baselines need.
    target
        The target's column, if it is not named as in training.
    by
        A column whose values or ranges are segments, each to be measured on its own.
    costs
        With two classes, the cost of a false alarm and that of a miss, for the report's thresholds.
    """
    from rbfit.cli import evaluating
    from rbfit.cli.output import made_from

    made_from(model, data, train)
    flags = file or FileFlags(), rule or ClassFlags()
    evaluating.report(model, data, *flags, output, target, train, by, costs)


@app.command(sort_key=6)
def drift(model: Path, data: Data, /, *, json: bool = False, file: FileFlags | None = None) -> None:
    """Say which columns have moved since training, and how far the predictions have.

    Parameters
    ----------
    model
        A model file.
    data
        A table with the model's columns. It needs no target.
    json
        Print the result as one JSON object.
    """
    from rbfit.cli import upkeep

    upkeep.drift(model, data, file or FileFlags(), json)


@app.command(sort_key=7)
def refit(
    model: Path,
    data: Data,
    /,
    *more: Path,
    output: NeededOutput,
    target: str | None = None,
    file: FileFlags | None = None,
) -> None:
    """Score a model on new rows, and solve it again with them, without tuning.

    Parameters
    ----------
    model
        A model file, which stays as it is.
    data
        The rows to fit, old and new, with their target.
    more
        Further files of such rows.
    output
        Where to save the new model.
    target
        The target's column, if it is not named as in training.
    """
    from rbfit.cli import upkeep
    from rbfit.cli.output import made_from

    made_from(model, data, *more)
    upkeep.refit(model, [data, *more], file or FileFlags(), output, target)


@app.command(sort_key=8)
def inspect(model: Path, /, *, json: bool = False) -> None:
    """Describe a model file.

    Parameters
    ----------
    model
        A model file.
    json
        Print the result as one JSON object.
    """
    from rbfit.cli import describing

    describing.inspect(model, json)


@app.command(sort_key=9)
def compress(
    model: Path,
    data: Data,
    /,
    *,
    output: NeededOutput,
    prototypes: Count = 300,
    test: Path | None = None,
    target: str | None = None,
    file: FileFlags | None = None,
) -> None:
    """Make a smaller model that imitates a fitted one, and say what accuracy that cost.

    Parameters
    ----------
    model
        A model file.
    data
        The table that it was fitted on.
    output
        Where to save the smaller model.
    prototypes
        The most prototypes that the smaller model may have.
    test
        Rows that the model never saw, to measure the cost on.
    target
        The target's column, if it is not named as in training.
    """
    from rbfit.cli import shrinking
    from rbfit.cli.output import made_from

    made_from(model, data, test)
    shrinking.compress(model, data, file or FileFlags(), prototypes or 0, output, test, target)


@app.command(sort_key=10)
def export(model: Path, /, *, output: NeededOutput) -> None:
    """Write a model as ONNX, preprocessing included.

    Parameters
    ----------
    model
        A model file.
    output
        The ONNX file to write.
    """
    from rbfit.cli import shrinking
    from rbfit.cli.output import made_from

    made_from(model)
    shrinking.export(model, output)
