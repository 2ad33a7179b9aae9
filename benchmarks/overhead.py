"""What a fit costs beside its kernels, and how well it uses a second core.

A Gaussian with 8 prototypes is fitted to a million rows of Friedman's function, beside
`StandardScaler.fit_transform`. Then the default is fitted with one thread and with two. Each time
is the best of three.
"""

from functools import partial

import synthetic
import tables
from sklearn.preprocessing import StandardScaler
from timing import best_time

from rbfit import RBFRegressor


def few_prototypes(n_columns):
    X, y = synthetic.friedman(1_000_000, n_columns=n_columns)
    model = RBFRegressor(kernel="gaussian", prototypes=8, sigma=n_columns**0.5, alpha=1e-3)
    ours = best_time(partial(model.fit, X, y), 3)[0]
    peer = best_time(partial(StandardScaler().fit_transform, X), 3)[0]
    print(f"{n_columns} columns: {ours:.2f} s, the scaler {peer:.2f} s: {ours / peer:.1f}×")


def cores(name):
    split = tables.split(name)
    fits = (partial(RBFRegressor(n_jobs=n).fit, split.X_train, split.y_train) for n in (1, 2))
    one, two = (best_time(fit, 3)[0] for fit in fits)
    print(f"{name}: {one:.2f} s on one core, {two:.2f} s on two: {one / two:.2f}×")


if __name__ == "__main__":
    print(__doc__)
    for n_columns in (10, 100):
        few_prototypes(n_columns)
    for name in ("concrete", "california_housing"):
        cores(name)
