"""Over random mixes of features: a refit is as good as a fit, and no one cell decides a model.

Set RBFIT_SEEDS to run more mixes than the usual few.
"""

import json
import os

import numpy as np
import pandas as pd
import pytest
from histories import daily, said, sales, weekly_shops
from scipy.special import softmax
from sklearn.base import clone

import rbfit
from rbfit import RBFClassifier, RBFRegressor

pytestmark = pytest.mark.slow
SEEDS = range(int(os.environ.get("RBFIT_SEEDS", 16)))
CHANGES = ["corrected", "one class", "new level", "shift"]
OLD, NEW, TEST = 300, 80, 1500


class Mix:
    """A task, a loss and some features, with tables that have them."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.change = CHANGES[seed % 4]
        self.loss = rng.choice(["auto", "huber", "poisson", "gamma", "classes", "logistic"])
        self.n_classes = rng.choice([2, 2, 3]) if self.loss in ("classes", "logistic") else 0
        names = ["weights", "groups", "dates", "exposure", "constraint"]
        self.has = {name for name in names if rng.random() < 0.4}
        self.has -= {"exposure"} if self.loss not in ("poisson", "gamma") else set()
        self.has -= {"constraint"} if self.n_classes > 2 else set()
        self.named = {"sample_weight": "w"} if "weights" in self.has else {}
        self.named |= {"groups": "who"} if "groups" in self.has else {}

    def __str__(self):
        return f"{self.change}: {self.loss}, {self.n_classes} classes, {sorted(self.has)}"

    def estimator(self):
        given = {"monotonic_cst": {"a": 1}} if "constraint" in self.has else {}
        if self.n_classes:
            return RBFClassifier(loss=self.loss.replace("classes", "auto"), **given)
        exposure = "years" if "exposure" in self.has else None
        return RBFRegressor(loss=str(self.loss), exposure=exposure, **given)

    def rows(self, n, days, is_new):
        rng, is_new = self.rng, np.broadcast_to(is_new, n)
        rows = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
        kind = rng.integers(3, size=n)
        kind = np.where(is_new & (self.change == "new level"), 3 + kind % 2, kind)
        rows["kind"] = np.array(list("pqrst"))[kind]
        effects = np.array([0, 0.6, -0.5, 1.2, -1])[kind]
        signal = np.tanh(rows["a"]) + np.sin(2 * rows["b"]) / 2 + effects
        signal = signal.to_numpy() + 0.8 * (is_new & (self.change == "shift"))
        if "dates" in self.has:
            rows["date"] = pd.Timestamp("2022") + pd.to_timedelta(days, "D")
        if "weights" in self.has:
            rows["w"] = rng.choice([0.5, 1, 2], n)
        if "groups" in self.has:
            rows["who"] = rng.integers(10**9) + np.arange(n) // 4
            signal += rng.normal(0, 0.2, n)[np.arange(n) // 4]
        if "exposure" in self.has:
            rows["years"] = rng.uniform(0.5, 2, n)
            signal += np.log(rows["years"])
        return rows.assign(y=self._targets(np.asarray(signal)))

    def _targets(self, signal):
        if self.n_classes:
            chances = softmax(1.5 * np.outer(signal, np.arange(self.n_classes)), axis=1)
            return (self.rng.random((len(signal), 1)) > chances.cumsum(axis=1)).sum(axis=1)
        if self.loss == "poisson":
            return self.rng.poisson(5 * np.exp(signal))
        if self.loss == "gamma":
            return self.rng.gamma(8, np.exp(signal))
        return signal + self.rng.normal(0, 0.3, len(signal))

    def tables(self):
        """Those of the fit and of the refit, and test rows like the next ones to come."""
        first, later = self.rows(OLD, np.arange(OLD), False), np.arange(OLD, OLD + NEW)
        if "dates" in self.has:
            test = self.rows(TEST, OLD + NEW + np.arange(TEST) % 20, True)
        else:
            test = self.rows(TEST, None, self.rng.random(TEST) < NEW / (OLD + NEW))
        second = pd.concat([first, self.rows(NEW, later, True)], ignore_index=True)
        if self.change == "corrected":
            wrong = first.index[first["y"] > first["y"].quantile(0.3)][:25]
            first.loc[wrong, "y"] = first["y"].min()
        elif self.change == "one class":  # or for a regression, only the lower half
            most = 0 if self.n_classes else second["y"].median()
            second = second[(second.index < OLD) | (second["y"] <= most)]
        return first, second, test


def qualities(model, test):
    """The error, the mean prediction in deviations of the target, and the coverage."""
    y = test["y"].to_numpy()
    if isinstance(model, RBFClassifier):
        chances, truth = model.predict_proba(test), np.eye(len(model.classes_))[y]
        covered = model.predict_set(test)[truth > 0]
        return (
            np.sqrt(np.square(chances - truth).mean()),
            chances[:, 0].mean() / 0.5,
            covered.mean(),
        )
    predicted, (low, high) = model.predict(test), model.predict_interval(test).T
    error = np.sqrt(np.square(predicted - y).mean())
    return error, predicted.mean() / y.std(), np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_refit_is_about_as_good_as_a_new_fit(seed):
    mix = Mix(seed)
    first, second, test = mix.tables()
    old = said(mix.estimator().fit, first, "y", **mix.named)[0]
    models = said(rbfit.refit, old, second, "y"), said(clone(old).fit, second, "y", **mix.named)
    (error, mean, coverage), fresh = (said(qualities, model, test)[0] for model, _ in models)
    print(mix, error / fresh[0], mean - fresh[1], coverage, fresh[2], "tunes again" in models[0][1])
    assert error < 1.15 * fresh[0]
    assert mean == pytest.approx(fresh[1], abs=0.2)
    assert min(fresh[2], 0.9) - 0.08 < coverage < max(fresh[2], 0.9) + 0.08


def history(kind, seed):
    """The rows, how many of them train, and the deviation of their noise."""
    if kind == "months":
        return sales(72, seed), 60, 10
    if kind == "days":
        return daily(230, 0.2, seed), 200, 3
    if kind == "undated":
        rows = daily(230, 0, seed)
        return rows.assign(date=rows["date"].dt.day_name()), 200, 3
    rows, t, level = weekly_shops([50, 80, 120, 200], 58)
    rng = np.random.default_rng(seed)
    rows["price"] = rng.uniform(8, 12, len(t))
    return rows.assign(y=level + t / 2 - 2 * rows["price"] + rng.normal(0, 2, len(t))), 200, 2


def mistyped(cell, rng):
    if isinstance(cell, str):
        return rng.choice([None, "s0", "s3", "Monday", "other"])
    if isinstance(cell, pd.Timestamp):
        return rng.choice([None, *(cell + pd.DateOffset(years=k) for k in (-100, -1, 1, 9))])
    return cell * rng.choice([np.nan, 0, -1, 0.1, 0.5, 0.9, 1.2, 2, 10, 1000])


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cell_moves_the_error_or_the_forecast_far_in_silence(seed, run):
    rng = np.random.default_rng(seed)
    rows, count, noise = history(["months", "days", "shops", "undated"][seed % 4], seed)
    train, future = rows[:count].copy(), rows[count:]

    def outcome():
        train.to_csv("data", index=False)
        result = run("fit data --target y --json --no-verbose -o m")
        forecast = said(rbfit.load("m").predict, future)[0]
        return json.loads(result.out)["test"]["error"], forecast, set(result.err.splitlines())

    error, forecast, usual = outcome()
    row, column = rng.choice([count - 1, *rng.integers(count, size=2)]), rng.choice(train.columns)
    before, train.loc[row, column] = train.loc[row, column], mistyped(train.loc[row, column], rng)
    new_error, new_forecast, messages = outcome()
    moved = np.sqrt(np.square(new_forecast - forecast).mean()) / noise
    marks = [repr(str(column)), f"Row {row + 2} ", str(rows["date"][row])[:10], "in one row"]
    is_named = any(mark in line for line in messages - usual for mark in marks)
    print(row, column, before, train.loc[row, column], new_error / error, moved, is_named)
    assert is_named or (1 / 1.6 < new_error / error < 1.6 and moved < 1)
