"""The parameters and attributes that the regressor and the classifier share."""

from dataclasses import dataclass
from typing import Any, TypeVar

from rbfit.kernels import Polynomial, Radial
from rbfit.solvers.criteria import L0

Kind = TypeVar("Kind", bound=type)


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """Both estimators take these, by keyword. The first value of each is its default.

    Parameters
    ----------
    kernel : str, Polynomial or Radial
        The similarity k(x, c) of a row to a prototype. "auto" blends a smooth kernel, a rough
        one and, where they help, a very smooth one, a kernel on levels, an additive model and
        boosted trees. Otherwise "gaussian", "laplace", "exponential", "matern32", "matern52",
        "thin_plate_spline", "cubic", "quintic", "multiquadric", "inverse_multiquadric",
        "inverse_quadratic", "box", "linear" or "polynomial".
    sigma : str, float or list of float
        "auto", or the kernel's width in scaled columns, or candidates for it. With learned
        widths it is their geometric mean.
    alpha : str, float or list of float
        "auto", or the strength λ of the penalty, or candidates for it. A given λ is never rescaled.
        With 0, the model passes through its training rows. A regression also takes one value for
        each row: the variance of its noise, as in scikit-learn, or SciPy's `smoothing`.
    widths : str
        "auto", "shared", "per_column" or "full" (a learned metric). "auto" learns them, but is
        "shared" with a given `sigma`, a `Radial`, `cv="loo"` or under 20 rows.
    penalty : str or L0
        "auto" ("kernel" where the kernel can take it, else "l2"), "kernel" (wᵀKw), "l2" (‖w‖²),
        "l1" (‖w‖₁) or "l0" (a count). With the last two, prototypes of zero weight leave the
        model, or columns do for `kernel="linear"`. "l0" needs the squared loss.
    prototypes : str, int or table
        The centres cⱼ: "auto", "all" rows, a count, or your own rows in the columns and units of X.
    selection : str
        How a count of prototypes is chosen: "auto" ("random"), "random", "kmeans", "pivoted"
        (randomly pivoted Cholesky) or "greedy" (orthogonal least squares).
    trend : str
        What is added to the kernels, unpenalized: "auto" ("constant", or what a spline needs),
        "none", "constant", "linear" or "quadratic". The last two let the model extrapolate.
    scale : str
        How numbers are scaled: "auto" ("standard" for a named kernel), "standard", "rank" or
        "none".
    order_by : str, int or None
        The column of dates or numbers that gives each row's time, by name or position. Rows past
        the training times get a forecast, validated forward. "auto" finds a date; None has none.
    monotonic_cst : mapping, list or None
        None, or 1 for a column along which the prediction may never fall and −1 where it may never
        rise: by name, or one value for each column, with 0 for the free ones. It holds for any row.
        Of two classes, it is about the probability of the positive one.
    offset : str, int or None
        None, or a column that is no input, and is added to the score: to the prediction, to its
        logarithm under a log link or transform, or to the logit of the positive class.
    coordinates : str, pair or None
        The columns of a longitude and a latitude, in degrees, which are then one place on the
        Earth. "auto" goes by their names and ranges, unless `sigma` or `scale` is given or the
        kernel is a polynomial. None takes them for plain numbers.
    periods : mapping or None
        None, or the period of each cyclic column, as in {"wind_direction": 360, "hour": 24}.
    search : str
        How σ and λ are found: "auto" (the learned values, or a local search), "grid" (your lists,
        or 8 σ × 12 λ), "random", "pruned", "coordinate", "anneal", "genetic" or "bayes".
    cv : str, int, splitter or list
        How they are validated: "auto" (leave-one-out where it has a closed form and widths are
        shared; otherwise folds), "loo" (refused without a closed form), a count of folds, a
        scikit-learn splitter, or (train, test) positions. For a hold-out, pass `ShuffleSplit(1)`.
    scoring : str or callable
        What validation judges by: "auto" (the loss), "zero_one", or a scikit-learn scorer or its
        name.
    time_budget : float or None
        None, or seconds. Ever better models are fitted, and the last to finish is kept.
    memory_budget : float, str or None
        None (the machine's or the container's memory), bytes, or a size such as "2GB". It bounds
        kernel matrices and their tiles, and for streamed rows the whole process.
    precision : str
        Of kernel products: "auto" (single where rounding is shown to be harmless), "single" or
        "double".
    backend : str
        Where the work is done: "cpu", "cuda", "torch:DEVICE", "dask" or "dask:ADDRESS".
    n_jobs : int or None
        None (all cores, or `OMP_NUM_THREADS`), or a count of threads; −1 is all cores.
    random_state : int, generator or None
        0, or another seed for the samples and the folds, so that a fit repeats.
    verbose : bool
        False, or True to show progress on standard error: a bar with the time left, or in a
        log plain lines.

    Attributes
    ----------
    sigma_ : array of shape (kernels,)
        Each kernel's width; NaN where it has none.
    alpha_ : array of shape (kernels,)
        Each kernel's λ; NaN where it has none.
    n_prototypes_ : int
        The total over the kernels.
    cv_results_ : dict
        `params`, `param_kernel`, `param_sigma`, `param_alpha`, `mean_test_score` and
        `rank_test_score` for each point tried. The score is minus the mean squared error of the
        target, of the ±1 scores for classes, or of standardized targets where there are several.
        With another loss it is minus the deviance, a capped squared error or the calibrated log
        loss, and with `scoring` that score.
        The best one is optimistic: for a test error, use `rbfit.evaluate`.
    """

    kernel: str | Radial | Polynomial = "auto"
    sigma: Any = "auto"
    alpha: Any = "auto"
    widths: str = "auto"
    penalty: str | L0 = "auto"
    prototypes: Any = "auto"
    selection: str = "auto"
    trend: str = "auto"
    scale: str = "auto"
    order_by: str | int | None = "auto"
    monotonic_cst: Any = None
    offset: str | int | None = None
    coordinates: Any = "auto"
    periods: Any = None
    search: str = "auto"
    cv: Any = "auto"
    scoring: Any = "auto"
    time_budget: float | None = None
    memory_budget: float | str | None = None
    precision: str = "auto"
    backend: str = "cpu"
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: bool = False


def with_shared_help(kind: Kind) -> Kind:
    """Puts the shared parameters and attributes into an estimator's own docstring."""
    if kind.__doc__ and Parameters.__doc__:
        shared = Parameters.__doc__.partition("----------\n")[2].rstrip(" ")
        body, heading, examples = kind.__doc__.rpartition("Examples\n")
        indent = body[body.rindex("\n") :]
        kind.__doc__ = body.rstrip() + "\n" + shared + indent + heading + examples
    return kind
