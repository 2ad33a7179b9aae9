"""How often the default's 90% intervals hold in a gap of the training rows, and outside them.

Each seed draws a function of one or two columns on the unit square, 30 to 300 rows, and noise of
0, 5% or 20% of the function's deviation. For a gap, the first column has no training row in a
stretch of 0.2 to 0.3. For the outside, it has none above 0.75.
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

import rbfit

NOISES = (0, 0.05, 0.2)


def waves(rng, n_columns):
    frequencies, phases = rng.normal(0, 7, (n_columns, 3)), rng.uniform(0, 7, 3)
    return lambda X: np.sin(X @ frequencies + phases).sum(axis=1)


def bumps(rng, n_columns):
    centres, heights = rng.random((8, 1, n_columns)), rng.normal(size=8)
    return lambda X: heights @ np.exp(-np.square((X - centres) / 0.2).sum(axis=2))


def rising(rng, n_columns):
    slopes, frequency = rng.uniform(1, 3, n_columns), rng.uniform(5, 15)
    return lambda X: (X @ slopes) ** 2 / 3 + np.sin(frequency * X[:, 0])


def kinked(rng, n_columns):
    places, slopes = rng.random((5, 1, n_columns)), rng.normal(size=5)
    return lambda X: slopes @ np.abs(X - places).sum(axis=2)


def trial(family, region, noise, seed):
    rng = np.random.default_rng(seed)
    n_columns, n_rows = 1 + seed % 2, int(30 * 10 ** rng.random())
    function, X = family(rng, n_columns), rng.random((3000, n_columns))
    y = function(X) + noise * function(X).std() * rng.normal(size=len(X))
    start = 0.75 if region == "outside" else rng.uniform(0.25, 0.5)
    hidden = (X[:, 0] > start) & (
        X[:, 0] < start + (1 if region == "outside" else rng.uniform(0.2, 0.3))
    )
    train = np.flatnonzero(~hidden)[:n_rows]
    with warnings.catch_warnings(action="ignore", category=rbfit.RBFitWarning):
        low, high = rbfit.RBFRegressor().fit(X[train], y[train]).predict_interval(X).T
    covered = (low <= y) & (y <= high)
    case = {"family": family.__name__, "region": region, "noise": noise}
    return case | {"there": covered[hidden].mean(), "elsewhere": covered[~hidden][n_rows:].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(6))
    cases = product(
        (waves, bumps, rising, kinked), ("gap", "outside"), NOISES, parser.parse_args().seeds
    )
    found = pd.DataFrame(trial(*case) for case in cases)
    print(__doc__)
    for heading in "noise", "family":
        print(found.pivot_table("there", "region", heading, margins=True).round(3), end="\n\n")
    print(f"Among the training rows, {found['elsewhere'].mean():.1%} of new rows are covered.")


if __name__ == "__main__":
    main()
