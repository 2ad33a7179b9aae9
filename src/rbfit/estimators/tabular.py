"""A scikit-learn estimator that takes tables."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from rbfit.errors import InputError
from rbfit.tables.encoder import Encoder
from rbfit.tables.table import Table


class TableEstimator(BaseEstimator):
    """Takes arrays and frames, with text and gaps."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _remember_columns(self, encoder: Encoder, n_of_index: int = 0) -> None:
        self._encoder = encoder
        self.n_features_in_ = encoder.n_sparse_columns or len(encoder.codings) - n_of_index
        self.__dict__.pop("feature_names_in_", None)
        if encoder.names is not None and not encoder.n_sparse_columns:
            self.feature_names_in_ = np.array(encoder.names[: self.n_features_in_], dtype=object)

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _require_columns(self, action: str, error: type[Exception] = InputError) -> None:
        self._require_fit()
        self._encoder.require_columns(action, error)

    def _table(self, X: Any) -> Table:
        self._require_fit()
        table = self._encoder.table(X)
        if not self._encoder.matches(table):
            raise InputError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table
