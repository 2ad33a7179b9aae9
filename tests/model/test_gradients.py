"""`gradient` against finite differences, and `widths_`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import blobs, wave

import rbfit
from rbfit import RBFClassifier, RBFRegressor
from rbfit.kernels import KERNELS
from rbfit.model.terms import Additive

GIVEN = {"sigma": 1.5, "alpha": 0.01}


def differences(function, X, step=1e-6):
    steps = step * np.eye(X.shape[1])
    return np.stack([(function(X + h) - function(X - h)) / (2 * step) for h in steps], axis=-1)


def assert_agrees(model, X, function=None):
    expected = differences(function or model.predict, X)
    assert_allclose(model.gradient(X), expected, atol=2e-5 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel(name):
    X, y = wave(130)
    settings = {"alpha": 0.01} if name in ("linear", "polynomial") else GIVEN
    model = RBFRegressor(kernel=name, **settings).fit(X[:100] * [1, 5, 0.2], np.c_[y, y**2][:100])
    assert model.gradient(X[100:]).shape == (30, 2, 3)
    assert_agrees(model, 0.5 * X[100:] * [1, 5, 0.2])


@pytest.mark.parametrize("distance", ["l1", "l2", "linf"])
def test_a_radial(distance):
    X, y = wave(130)
    kernel = rbfit.Radial(lambda r: 1 / (1 + r**2), distance)
    assert_agrees(RBFRegressor(kernel=kernel, **GIVEN).fit(X[:100], y[:100]), 0.5 * X[100:])


@pytest.mark.parametrize(
    "settings",
    [
        {"trend": "linear", **GIVEN},
        {"trend": "quadratic", **GIVEN},
        {"scale": "rank", **GIVEN},
        {"widths": "full"},
        {"target_transform": "log", **GIVEN},
        {"target_transform": rbfit.ExpTarget(-0.3), **GIVEN},
        {"penalty": "l1", "sigma": 1.5, "alpha": 1},
        {"prototypes": 20, **GIVEN},
        {"backend": "torch:cpu", **GIVEN},
    ],
    ids=str,
)
def test_through_scaling_trend_and_link(settings):
    X, y = wave(130)
    model = RBFRegressor(kernel="matern52", **settings).fit(X[:100], y[:100] + 5)
    assert_agrees(model, 0.5 * X[100:])


@pytest.mark.parametrize(
    ("route", "n", "d"),
    [("iterative", 900, 3), ("iterative", 900, 40), ("local", 2100, 3), ("nystrom", 6100, 3)],
)
def test_every_route(route, n, d, fit_by):
    X, y = wave(n + 200, d=d)
    model = RBFRegressor(kernel="matern32", scale="rank", sigma=3, alpha=0.1)
    assert_agrees(fit_by(route, model, X[:n], y[:n]), 0.7 * X[n:])


def test_the_default_with_its_additive_pairs(rng):
    X = rng.uniform(-1, 1, (500, 4))
    y = np.abs(X[:, 0]) + 2 * X[:, 1] * X[:, 2] + X[:, 3] + 0.5 * rng.normal(size=500)
    model = RBFRegressor().fit(X[:450], y[:450])
    assert any(
        isinstance(t, Additive) and t.splines.pairs.size for t in model._model.ensemble.terms
    )
    assert_agrees(model, 0.9 * X[450:])


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_give_the_slopes_of_their_logits(classes):
    X, y = blobs(120, classes)
    model = RBFClassifier(loss="logistic", **GIVEN).fit(X[:100], y[:100])
    assert_agrees(model, 0.5 * X[100:], model.decision_function)


def test_a_frame_gets_nan_where_there_is_no_number(rng, run):
    frame = pd.DataFrame(
        {
            "kind": rng.choice(["a", "b"], 200),
            "metres": rng.uniform(0, 1000, 200),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 200, 200), "D"),
            "load": np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200)),
        }
    )
    y = 0.003 * frame["metres"] + frame["kind"].eq("a")
    model = RBFRegressor(kernel="gaussian", trend="linear", sigma=2, alpha=1).fit(frame, y)
    found = model.gradient(frame[frame.columns[::-1]])
    assert np.isnan(found[:, [0, 2]]).all()
    assert_allclose(found[:, 1], 0.003)
    assert (np.isnan(found[:, 3]) == frame["load"].isna()).all()

    assert np.isnan(model.widths_[0, 0])
    assert_allclose(model.widths_[0, 1], width := 2 * frame["metres"].std(ddof=0))
    model.save("m.rbfit")
    assert f"metres: number; width {width:.3g}" in run("inspect m.rbfit").out


def test_widths_follow_the_users_units():
    X, y = wave(150)
    model, other = (RBFRegressor().fit(X * units, y) for units in (1, [1000, 1, 1]))
    assert model.widths_.shape == (len(model.sigma_), 3)
    assert_allclose(other.widths_, model.widths_ * [1000, 1, 1], rtol=0.2)
    assert np.isnan(RBFRegressor(kernel="linear").fit(X, y).widths_).all()
