"""Prediction against KernelRidge.predict.

Both hold the same 4,000 prototypes, with sigma = 2 in 8 columns (scaled up with the typical
distance for laplace and for 100 columns) and alpha = 0.1. Each time is the best of 5 runs after a
first call. The difference is the largest over the rows, as a share of the target's deviation.
"""

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from timing import best_time

from rbfit import RBFRegressor

CASES = [
    ("gaussian", 8, 2.0, 50_000),
    ("laplace", 8, 2 * 8**0.5, 50_000),
    ("gaussian", 100, 2 * (100 / 8) ** 0.5, 50_000),
    ("gaussian", 8, 2.0, 1),
]


def compare(kernel, n_columns, sigma, n_rows):
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(4000, n_columns)), rng.normal(size=(n_rows, n_columns))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=4000)
    unprocessed = {"scale": "none", "trend": "none", "target_transform": "none"}
    ours = RBFRegressor(kernel=kernel, sigma=sigma, alpha=0.1, **unprocessed).fit(X, y)
    if kernel == "gaussian":
        peer = KernelRidge(kernel="rbf", gamma=1 / (2 * sigma**2), alpha=0.1).fit(X, y)
    else:
        peer = KernelRidge(kernel="laplacian", gamma=1 / sigma, alpha=0.1).fit(X, y)
    difference = np.abs(ours.predict(X_new) - peer.predict(X_new)).max() / y.std()
    calls = 1000 if n_rows == 1 else 1
    our_time, peer_time = (
        best_time(lambda model=model: [model.predict(X_new) for _ in range(calls)], 5)[0] / calls
        for model in (ours, peer)
    )
    print(
        f"| {kernel} | {n_columns} | {n_rows:,} | {1e3 * our_time:.3g} | {1e3 * peer_time:.4g} "
        f"| {peer_time / our_time:.1f}× | {difference:.0e} |"
    )


if __name__ == "__main__":
    print(__doc__)
    print("| kernel | columns | rows | rbfit, ms | KernelRidge, ms | speed-up | difference |")
    print("| --- " * 7 + "|")
    for case in CASES:
        compare(*case)
