"""Tuning a Gaussian against GridSearchCV(KernelRidge, cv=5) over 8 sigma by 12 alpha.

Both get 2,000 training rows of kin8nm, standardized, and are judged on its test rows. Each of five
seeds draws other rows. rbfit's time is the best of 3 runs. The peer runs once as written, and once
with n_jobs=-1.
"""

from functools import partial

import numpy as np
import tables
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from timing import best_time

from rbfit import RBFRegressor, evaluate

GRID = {"gamma": 1 / (2 * np.geomspace(0.5, 16, 8) ** 2), "alpha": np.geomspace(1e-5, 10, 12)}


def compare(seed):
    split = tables.split("kin8nm", seed)
    X, y = split.X_train.to_numpy()[:2000], split.y_train[:2000]
    X, X_test = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, split.X_test.to_numpy()))
    y, y_test = ((values - y.mean()) / y.std() for values in (y, split.y_test))
    ours = RBFRegressor(kernel="gaussian", widths="shared")
    peers = [GridSearchCV(KernelRidge(kernel="rbf"), GRID, cv=5, n_jobs=n) for n in (None, -1)]
    seconds = best_time(partial(ours.fit, X, y), 3)[0]
    ratios = [best_time(partial(peer.fit, X, y), 1)[0] / seconds for peer in peers]
    own, other = (evaluate(model, X_test, y_test).error for model in (ours, peers[0]))
    return seconds, *ratios, own / other


if __name__ == "__main__":
    print(__doc__)
    print("| seed | seconds | speed-up | over n_jobs=-1 | error ratio |\n" + "| --- " * 5 + "|")
    line, results = "| {} | {:.2f} | {:.1f}× | {:.1f}× | {:.4f} |", []
    for seed in range(5):
        results.append(compare(seed))
        print(line.format(seed, *results[-1]), flush=True)
    print(line.format("median", *np.median(results, axis=0)))
