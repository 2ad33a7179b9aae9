"""Made-up tables with a time, and ways to judge a model on them."""

import warnings

import numpy as np
import pandas as pd


def said(work, *given, **named):
    """The result, and the text of all warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = work(*given, **named)
    return result, " ".join(str(warning.message) for warning in caught)


def rmse(model, rows):
    return np.sqrt(np.mean(np.square(said(model.predict, rows)[0] - rows["y"])))


def covered(model, rows):
    low, high = said(model.predict_interval, rows)[0].T
    return np.mean((low <= rows["y"]) & (rows["y"] <= high))


def daily(n, slope, seed=0):
    """A trend, a week and a price, with noise of 3."""
    rng, t = np.random.default_rng(seed), np.arange(n)
    rows = pd.DataFrame({"date": pd.date_range("2022", periods=n), "price": rng.uniform(8, 12, n)})
    week = 8 * np.sin(2 * np.pi * t / 7)
    return rows.assign(y=100 + slope * t + week - 2 * rows["price"] + rng.normal(0, 3, n))


def sales(n=72, seed=0):
    """Months with a trend and a season, and noise of 10."""
    k, noise = np.arange(n), np.random.default_rng(seed).normal(0, 10, n)
    y = 1000 + 5 * k + 100 * np.sin(np.pi * k / 6) + noise
    return pd.DataFrame({"date": pd.date_range("2018", periods=n, freq="MS"), "y": y})


def weekly_shops(levels, n_weeks):
    """Without a target. `t` counts the weeks."""
    t, shop = np.divmod(np.arange(n_weeks * len(levels)), len(levels))
    dates = pd.date_range("2022-01-03", periods=n_weeks, freq="7D")
    rows = pd.DataFrame({"date": dates[t], "shop": [f"s{k}" for k in shop]})
    return rows, t, np.array(levels, float)[shop]
