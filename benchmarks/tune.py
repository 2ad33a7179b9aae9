"""Tuning a Gaussian against GridSearchCV(KernelRidge, cv=5) over 8 sigma by 12 alpha.

Both get the first 2,000 training rows of kin8nm, standardized, and are judged on its test rows.
rbfit's time is the best of 3 runs. The peer runs once as written, and once with n_jobs=-1.
"""

from functools import partial

import numpy as np
import tables
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from timing import best_time

from rbfit import RBFRegressor, evaluate

if __name__ == "__main__":
    print(__doc__)
    split = tables.split("kin8nm")
    X, y = split.X_train.to_numpy()[:2000], split.y_train[:2000]
    X, X_test = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, split.X_test.to_numpy()))
    y, y_test = ((values - y.mean()) / y.std() for values in (y, split.y_test))
    grid = {"gamma": 1 / (2 * np.geomspace(0.5, 16, 8) ** 2), "alpha": np.geomspace(1e-5, 10, 12)}
    peer = partial(GridSearchCV, KernelRidge(kernel="rbf"), grid, cv=5)

    print("| | seconds | over rbfit's | test RMSE, standardized |\n" + "| --- " * 4 + "|")
    our_time = None
    for name, model, repeats in [
        ("rbfit", RBFRegressor(kernel="gaussian", widths="shared"), 3),
        ("GridSearchCV", peer(), 1),
        ("GridSearchCV(n_jobs=-1)", peer(n_jobs=-1), 1),
    ]:
        seconds, _ = best_time(partial(model.fit, X, y), repeats)
        our_time = our_time or seconds
        error = evaluate(model, X_test, y_test).error
        print(f"| {name} | {seconds:.2f} | {seconds / our_time:.1f}× | {error:.4f} |", flush=True)
