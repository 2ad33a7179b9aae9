"""Prediction from the default model, against default CatBoost, and at 100 columns against BLAS.

Both models are fitted on california_housing, and given its test rows as a pandas frame. Each time
is the best of 15 means of 10 calls, or for one row of 200.

The wide model has 2,000 Gaussian prototypes. Its 50,000 rows are also multiplied by 2,000 others in
single precision, into an array that exists, in blocks of whichever height is quickest.
"""

from functools import partial

import numpy as np
import tables
from contenders import fit_catboost
from synthetic import friedman
from timing import best_time

from rbfit import RBFRegressor


def milliseconds(predict, X):
    calls = 200 if len(X) == 1 else 10
    return 1e3 * best_time(lambda: [predict(X) for _ in range(calls)], 15)[0] / calls


def against_catboost():
    split = tables.split("california_housing")
    ours = RBFRegressor().fit(split.X_train, split.y_train)
    peer = fit_catboost(split.task, split.X_train, split.y_train)
    for X in (split.X_test, split.X_test[:1]):
        own, other = (milliseconds(model.predict, X) for model in (ours, peer))
        print(f"{len(X):,} row(s): {own:.3g} ms, CatBoost {other:.3g} ms: {own / other:.2f}×")


def multiply(rows, centres, out):
    for start in range(0, len(rows), len(out)):
        np.matmul(rows[start : start + len(out)], centres, out)


def against_the_product():
    X, y = friedman(50_000, n_columns=100)
    model = RBFRegressor(kernel="gaussian", prototypes=2000, sigma=11, alpha=0.15).fit(X, y)
    rows, centres = X.astype(np.float32), X[:2000].T.astype(np.float32)
    outs = (np.empty((height, 2000), np.float32) for height in (500, 2000, 50_000))
    bare = min(best_time(partial(multiply, rows, centres, out), 7)[0] for out in outs)
    own = best_time(partial(model.predict, X), 15)[0]
    print(f"100 columns: {own:.3f} s, the product {bare:.3f} s: {bare / own:.0%} of its speed")


if __name__ == "__main__":
    print(__doc__)
    against_catboost()
    against_the_product()
