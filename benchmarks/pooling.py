"""What pooling rare levels costs on Amazon_employee_access: 1 − AUC.

The splits are those of business.py, with 6,000 rows to train on. The last has three quarters of
all the rows.
"""

import warnings
from unittest.mock import patch

import business
import numpy as np
import pandas as pd
import tables

import rbfit
from rbfit.tables import pooling
from rbfit.tables.pooling import MANY_LEVELS

NAME = "Amazon_employee_access"


def splits():
    for seed in range(5):
        yield f"seed {seed}", business.split(NAME, seed)
    X = pd.read_csv(business.FOLDER / f"{NAME}.csv.gz")
    y = np.unique(X.pop(business.listing("index.csv").loc[NAME, "target"]), return_inverse=True)[1]
    yield "all rows", tables.shuffled_split("classification", X, y, seed=0)


def measured(split, many_levels):
    with patch.object(pooling, "MANY_LEVELS", many_levels):
        model = rbfit.RBFClassifier().fit(split.X_train, split.y_train)
    n_levels = sum(len(getattr(coding, "levels", ())) for coding in model._encoder.codings)
    return business.error(split, model.predict_proba(split.X_test)), n_levels


if __name__ == "__main__":
    warnings.simplefilter("ignore", rbfit.RBFitWarning)
    print(__doc__, "\n| split | pooled | not pooled | ratio | levels stored | of |")
    print("| --- " * 6 + "|")
    for name, split in splits():
        (error, stored), (before, every) = measured(split, MANY_LEVELS), measured(split, np.inf)
        errors = f"{error:.4f} | {before:.4f} | {error / before:.3f}"
        print(f"| {name} | {errors} | {stored:,} | {every:,} |", flush=True)
