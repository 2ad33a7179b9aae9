"""With groups, every stated error holds for rows of new groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import rmse

import rbfit
from rbfit import RBFRegressor
from rbfit.planning import sizing
from rbfit.solvers import recheck


def subjects(count, seed, size=8):
    """Near-copies of each subject, whose own effect no column holds."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    X = rng.normal(size=(count, 3))[groups] + 0.01 * rng.normal(size=(count * size, 3))
    y = 2 * X[:, 0] + rng.normal(size=count)[groups] + 0.05 * rng.normal(size=count * size)
    return X, y, groups


def coverage(model):
    X, y, _ = subjects(1000, seed=99, size=1)
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def fitted(seed, **parameters):
    X, y, groups = subjects(40, seed)
    return RBFRegressor(**parameters).fit(X, y, groups=groups), X, y, groups


@pytest.mark.slow
def test_intervals_cover_new_groups():
    assert 0.85 < np.mean([coverage(fitted(seed)[0]) for seed in range(6)]) < 0.95


@pytest.mark.slow
def test_a_compressed_model_is_honest_about_new_groups():
    X_new, y_new, _ = subjects(1000, seed=99, size=1)
    stated, true, covered = [], [], []
    for seed in range(3):
        model, X, y, groups = fitted(seed, kernel="matern32", widths="shared", sigma=5)
        small = rbfit.compress(model, X, y, 10, groups=groups)
        stated.append(small.compression_["error_after"])
        true.append(rmse(small.predict(X_new), y_new))
        covered.append(coverage(small))
    assert_allclose(np.mean(stated), np.mean(true), rtol=0.2)
    assert 0.84 < np.mean(covered) < 0.96


@pytest.mark.slow
def test_the_command_line_compresses_with_the_stored_columns(run, rng):
    for name, seed in [("data", 0), ("test", 1)]:
        X, y, groups = subjects(40, seed)
        frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, who=groups, w=1 + 9 * (y > 1))
        frame.to_csv(f"{name}.csv", index=False)
    run("fit data.csv --target y --group who --weight w --kernel gaussian --sigma 3 -o m")
    run("compress m data.csv --prototypes 5 -o small")
    assert rbfit.load("small").compression_["error_after"] > 0.7
    run("compress m data.csv --prototypes 5 -o small --test test.csv")
    small = rbfit.load("small")
    expected = np.sqrt(np.average((small.predict(frame) - y) ** 2, weights=frame["w"]))
    assert_allclose(small.compression_["error_after"], expected)
    frame.drop(columns="who").to_csv("bare.csv", index=False)
    assert "lacks the groups' column 'who'" in run("compress m bare.csv --prototypes 5 -o s").err


def test_a_category_that_names_the_group_does_not_leak_its_target():
    X, y, groups = subjects(100, seed=0, size=4)
    frame = pd.DataFrame(X).add_prefix("x").assign(who=[f"p{group}" for group in groups])
    model = RBFRegressor(kernel="linear", alpha=1e-3).fit(frame, y, groups=groups)
    assert_allclose(model.coef_[0], 2, atol=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("route", ["nystrom", "local"])
def test_a_recheck_holds_out_whole_groups(request, monkeypatch, route, streamed):
    if streamed:
        request.getfixturevalue("small_memory")
    monkeypatch.setattr(sizing, "nystrom_pays", lambda _, n_rows, __: n_rows > 2200)
    monkeypatch.setattr(sizing, "LOCAL_ROWS", (400, 400))
    monkeypatch.setattr(sizing, "MAX_DENSE_ROWS", 600)
    monkeypatch.setattr(sizing, "MAX_ITERATED_WORK", 0)
    walk, checked = recheck.walk, []

    def watched(error_at, alpha, step):
        checked.append(error_at(1e-4 * alpha) / error_at(alpha))
        return walk(error_at, alpha, step)

    monkeypatch.setattr(recheck, "walk", watched)
    X, y, groups = subjects(300, seed=0)
    frame = pl.DataFrame(X, schema=list("abc")).with_columns(y=y, who=groups)
    model = RBFRegressor(
        kernel="laplace", sigma=3, prototypes=400 if route == "nystrom" else "auto"
    )
    model.fit(frame.lazy(), "y", groups="who")
    # With a group's other rows in the fit, a far smaller λ would look many times better.
    assert min(checked) > 0.9
