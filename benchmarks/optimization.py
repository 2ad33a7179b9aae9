"""Expected improvement on the default model, for Branin's function, whose minimum is 0.397887.

Each seed starts from a Latin hypercube of 10 points. Each of 30 steps fits the default afresh, and
evaluates the best of 5,000 uniform candidates and 1,000 near the best point so far.
"""

import warnings

import numpy as np
from scipy.stats import norm
from simulator_functions import branin
from simulators import RANGES, design

import rbfit

MINIMUM = 0.397887


def regret(seed):
    (X, y, *_), (low, high) = design(branin, 10, seed), RANGES[branin]
    rng = np.random.default_rng(seed)
    for _ in range(30):
        near = np.clip(X[y.argmin()] + rng.normal(0, 0.3, (1000, 2)), low, high)
        candidates = np.r_[rng.uniform(low, high, (5000, 2)), near]
        mean, std = rbfit.RBFRegressor().fit(X, y).predict(candidates, return_std=True)
        z = (y.min() - mean) / np.maximum(std, 1e-12)
        best = candidates[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]
        X, y = np.r_[X, [best]], np.r_[y, branin(*best)]
    return y.min() - MINIMUM


if __name__ == "__main__":
    print(__doc__)
    warnings.simplefilter("ignore", rbfit.RBFitWarning)
    regrets = np.array([regret(seed) for seed in range(10)])
    print(f"above the minimum: {regrets.round(5)}\nwithin 0.03: {np.sum(regrets <= 0.03)} of 10")
