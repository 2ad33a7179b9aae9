"""Turning an `alpha` with one value for each row into row weights and a single λ."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import narwhals as nw
import numpy as np

from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.errors import InputError
from rbfit.kernels import trend_degree
from rbfit.options import is_rows
from rbfit.tables import pairing
from rbfit.tables.hashing import row_hashes
from rbfit.tables.table import Table

MAX_UNSORTED_CANDIDATES = 12  # a longer list in no order is surely meant for rows
LEAST = {True: 1e-12, False: 1e-3}  # the floor on alpha over its median, by whether λ is fixed


def usual_noise(alpha: Any, n_rows: int | None) -> float | None:
    """The median positive `alpha` if there is one per row, or None if it lists candidates."""
    if not is_rows(alpha) or len(alpha) < 2:
        return None
    values = np.asarray(alpha, float)
    if len(values) == n_rows:
        return float(np.median(values[values > 0])) if values.any() else None
    is_sorted = (np.diff(values) > 0).all() or (np.diff(values) < 0).all()
    if len(values) > MAX_UNSORTED_CANDIDATES and not is_sorted:
        why = f"X has {n_rows:,}" if n_rows else "that is only for a regression on rows in memory"
        raise InputError(
            f"alpha has {len(values):,} values, as if for each row, but {why}. Pass its inverse "
            "as sample_weight, or sort a list of candidates."
        )
    return None


def with_usual_noise(config: Config, usual: float) -> Config:
    """The config with λ fixed at `usual` if σ is given or the kernel is a spline, whose amplitude
    is then 1, as in SciPy. Otherwise λ is tuned, as scikit-learn tunes its constant kernel."""
    is_fixed = bool(config.sigmas) or config.has_monomials or trend_degree(config.kernel) >= 0
    return replace(config, alphas=(usual,) if is_fixed else None, knows_noise=is_fixed)


def noise_weights(alpha: Any, usual: float, config: Config, n_rows: int) -> Array:
    if not is_rows(alpha) or len(alpha) != n_rows:
        raise InputError(
            f"The model has an alpha for each row. For these {n_rows:,}, give theirs first, with "
            "set_params(alpha=...)."
        )
    return usual / np.maximum(np.asarray(alpha, float), LEAST[config.knows_noise] * usual)


def is_paired_by_label(X: Any, alpha: Any) -> bool:
    """Whether `alpha` is a pandas series with the index of X. Raise if the index has the same
    labels in another order."""
    if not (nw.dependencies.is_pandas_series(alpha) and nw.dependencies.is_pandas_dataframe(X)):
        return False
    pairing.require_same_order(X, alpha, name="alpha")
    return bool(alpha.index.equals(X.index))


def order_of(table: Table) -> str:
    """A digest of the rows in their order."""
    return blake2b(row_hashes(table).tobytes(), digest_size=8).hexdigest()
