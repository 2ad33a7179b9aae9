"""The regressor."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator
from rbfit.kernels import Polynomial, Radial
from rbfit.model.targets import ExpTarget
from rbfit.solvers.criteria import L0
from rbfit.tables import vectors
from rbfit.tables.columns import as_table
from rbfit.tables.frames import without_named
from rbfit.tuning import options
from rbfit.tuning.arrival import arrived


class RBFRegressor(RegressorMixin, RBFEstimator):
    """f(x) = Σⱼ wⱼ·k(x, cⱼ) + trend(x), minimizing Σᵢ sᵢ·(f(xᵢ) − yᵢ)² + alpha·penalty(w).

    Parameters
    ----------
    kernel : "auto", "gaussian", "laplace", "exponential", "matern32", "matern52", "box",
        "linear", "polynomial", Polynomial or Radial.
        "auto" is a blend of a smooth kernel and a rough one.
    sigma, alpha : "auto", a number, or a list of candidates
        The kernel's width in scaled columns, and the strength of the penalty.
    widths : "auto", "shared", "per_column" or "full" (a learned metric)
    penalty : "auto", "kernel" (wᵀKw), "l2" (‖w‖²), "l1" (‖w‖₁), "l0" or L0
    prototypes : "auto", "all", a count, or rows like those of X
    selection : "auto", "random", "kmeans", "pivoted" or "greedy": how a count is chosen
    trend : "auto", "none", "constant" or "linear"
    scale : "auto", "standard", "rank" or "none"
    target_transform : "auto", "standard", "log", "none" or ExpTarget
    search : "auto", "grid", "random", "pruned", "coordinate", "anneal", "genetic" or "bayes"
    cv : "auto", "loo", a count of folds, a scikit-learn splitter or a list of splits
    scoring : "auto", or a scikit-learn scorer or its name
    time_budget : None, or seconds
    memory_budget : None, bytes, or a size such as "2GB"
    precision : "auto", "single" or "double"
    backend : "cpu", "cuda", "torch:DEVICE", "dask" or "dask:ADDRESS"
    n_jobs : threads; None for all cores
    random_state : seeds the samples and the folds
    verbose : print progress to standard error

    Attributes
    ----------
    sigma_, alpha_ : arrays of shape (n_terms,)
    n_prototypes_ : int
    feature_importances_ : array with one share for each column of X
    coef_, intercept_ : for kernel="linear", in the units of X and y
    cv_results_ : dict
        Every point that the search tried. Its best score is optimistic: use `rbfit.evaluate`.
    """

    def __init__(
        self,
        *,
        kernel: str | Radial | Polynomial = "auto",
        sigma: Any = "auto",
        alpha: Any = "auto",
        widths: str = "auto",
        penalty: str | L0 = "auto",
        prototypes: Any = "auto",
        selection: str = "auto",
        trend: str = "auto",
        scale: str = "auto",
        target_transform: str | ExpTarget = "auto",
        search: str = "auto",
        cv: Any = "auto",
        scoring: Any = "auto",
        time_budget: float | None = None,
        memory_budget: float | str | None = None,
        precision: str = "auto",
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.alpha = alpha
        self.widths = widths
        self.penalty = penalty
        self.prototypes = prototypes
        self.selection = selection
        self.trend = trend
        self.scale = scale
        self.target_transform = target_transform
        self.search = search
        self.cv = cv
        self.scoring = scoring
        self.time_budget = time_budget
        self.memory_budget = memory_budget
        self.precision = precision
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """y is (n,) or (n, targets). Rows of one group are never validated on each other."""
        with arrived(vars(self), X, (y, sample_weight, groups), classifies=False) as given:
            X, y, sample_weight, groups, stream = given
            table = as_table(X)
            targets = vectors.numeric_targets(y, len(table))
            weights = vectors.row_weights(sample_weight, len(table))
            self._fit(table, targets.reshape(len(table), -1), weights, groups, None, stream)
        self._notes["target_shape"] = targets.shape[1:]
        return self

    def _coded(self, y: Any, n_rows: int) -> Array:
        targets = vectors.numeric_targets(y, n_rows).reshape(n_rows, -1)
        if targets.shape[1] != (n_targets := len(self._model.trend.intercept)):
            raise InputError(f"The model has {n_targets} target(s), and y {targets.shape[1]}.")
        return targets

    def _by_output(self, values: Array) -> Any:
        return values if self._notes["target_shape"] else values[0]

    def predict(self, X: Any) -> Array:
        """Shaped as y was in `fit`."""
        scores = self._scores(X)
        return self._model.link.values(scores).reshape(-1, *self._notes["target_shape"])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². `y` and the weights may be names of columns of X."""
        return super().score(*without_named(X, y, sample_weight))

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Conformal intervals that hold about `level` of new targets: (n, 2) or (n, targets, 2)."""
        level = options.level(level)
        ends = self._by_pieces(X, lambda table, r: self._model.intervals(table, level, r))
        return ends.reshape(-1, *self._notes["target_shape"], 2)
