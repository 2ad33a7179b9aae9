"""Friedman's first function: uniform columns, of which five matter, and unit noise."""

import numpy as np


def friedman(n, seed=0, n_columns=10):
    rng = np.random.default_rng(seed)
    X = rng.random((n, n_columns))
    a, b, c, d, e = X[:, :5].T
    return X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=n)
