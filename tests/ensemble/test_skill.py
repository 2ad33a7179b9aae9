"""A model that is no better than a constant says so, and no prediction is wild."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse, wave
from sklearn.metrics import roc_auc_score

import rbfit
from rbfit import RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.ensemble.skill import Skill


def useless(model, X, y, **given):
    with pytest.warns(RBFitWarning, match="no validated skill"):
        return model.fit(X, y, **given)


@pytest.mark.parametrize("kernel", ["auto", "linear", "gaussian"])
def test_noise_gets_a_warning_and_about_its_mean(rng, kernel):
    X, y = rng.normal(size=(150, 4)), rng.normal(size=150)
    model = useless(RBFRegressor(kernel=kernel), X, y)
    assert rmse(model.predict(rng.normal(size=(500, 4))), y.mean()) < 0.1
    found = rbfit.diagnose(model, X, y)
    assert str(found).startswith("no skill: The model has no validated skill")


def test_random_classes_get_their_shares(rng):
    X, y = rng.normal(size=(300, 4)), rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    probabilities = useless(RBFClassifier(), X, y).predict_proba(rng.normal(size=(500, 4)))
    assert rmse(probabilities, np.bincount(y) / 300) < 0.04


def test_a_given_alpha_is_kept_and_warned_of(rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    model = useless(RBFRegressor(kernel="laplace", sigma=1, alpha=1e-9), X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)


def test_a_distrusted_model_keeps_its_order_and_its_own_smoother(monkeypatch):
    monkeypatch.setattr(Skill, "of", lambda *_: Skill(ratio=1.1, evidence=-3))
    X, y = wave(100)
    assert roc_auc_score(y > 0, useless(RBFClassifier(), X, y > 0).decision_function(X)) > 0.9
    model = useless(RBFRegressor(kernel="gaussian"), X, y)
    assert np.ptp(model.predict(X)) < 0.02 * np.ptp(y)
    assert_allclose(rbfit.bias_variance(model, X, y, 1.0).bias, model.predict(X) - y, atol=1e-6)


@pytest.mark.slow
def test_rare_large_counts_are_no_worse_than_their_mean():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(10_200, 5))
        happens = rng.random(len(X)) < 0.06 * np.exp(0.2 * X[:, 0])
        y = happens * np.ceil(rng.lognormal(2.5, 1.2, len(X)))
        predicted = RBFRegressor().fit(X[:200], y[:200]).predict(X[200:])
        ratios.append(rmse(predicted, y[200:]) / rmse(y[:200].mean(), y[200:]))
    assert max(ratios) < 1.03
    assert np.mean(ratios) < 1.005


@pytest.mark.slow
def test_the_command_line_and_the_report_say_it_first(run, rng):
    pd.DataFrame(rng.normal(size=(150, 3)), columns=list("aby")).to_csv("noise.csv", index=False)
    said = run("fit noise.csv --target y -o m --report r.html")
    assert said.out.startswith("The model has no validated skill")
    assert run("inspect m").out.startswith("The model has no validated skill")
    assert not json.loads(run("fit noise.csv --target y --json").out)["has_skill"]
    page = Path("r.html").read_text(encoding="utf-8")
    assert page[page.index('<div class="box') :].startswith('<div class="box useless">')
    assert 'class="box good"' not in page


@pytest.mark.slow
@pytest.mark.parametrize("bends", [False, True])
def test_the_report_says_when_a_linear_model_does_as_well(rng, tmp_path, bends):
    X = rng.normal(size=(600, 2))
    y = X @ [1, 2] + bends * np.abs(X[:, 0]) + 0.3 * rng.normal(size=600)
    model = RBFRegressor(kernel="matern32").fit(X[:150], y[:150])
    rbfit.write_report(model, X[150:], y[150:], tmp_path / "r.html")
    assert ("linear model does as well" in (tmp_path / "r.html").read_text("utf-8")) != bends


@pytest.mark.parametrize("parameters", [{"trend": "linear"}, {"kernel": "polynomial"}, {}])
def test_a_prediction_lies_inside_its_interval(rng, parameters):
    X = rng.uniform(0, 1, (100, 1))
    y = np.exp(2 * X[:, 0] + 0.05 * rng.normal(size=100))
    model = RBFRegressor(target_transform="log", **parameters).fit(X, y)
    far = np.linspace(-5, 5, 41)[:, None]
    for level in (0.01, 0.9):
        low, high = model.predict_interval(far, level).T
        assert np.all((low <= model.predict(far)) & (model.predict(far) <= high))
    if "trend" in parameters:
        assert_allclose(np.log(model.predict([[4]])), 8, rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_noiseless_log_target_is_unbiased(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (25, 3))
    y = np.exp(3 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + np.sin(3 * X[:, 1]))
    model = RBFRegressor(target_transform="log").fit(X, y)
    assert_allclose(model.predict(X).sum(), y.sum(), rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("transform", ["standard", "log"])
def test_a_row_that_is_extreme_in_every_column(rng, tmp_path, transform):
    X = rng.normal(size=(300, 8))
    y = 20 + X.sum(axis=1) + 0.5 * rng.normal(size=300)
    y = np.exp(y / 3) if transform == "log" else y
    extreme = np.array([X.min(axis=0), X.max(axis=0)])
    model = RBFRegressor(target_transform=transform).fit(X, y)
    low, high = predicted = model.predict(extreme)
    assert y.min() - 0.15 * np.ptp(y) < low < np.quantile(y, 0.05)
    assert np.quantile(y, 0.95) < high < y.max() + 0.15 * np.ptp(y)
    model.save(tmp_path / "m")
    assert_array_equal(rbfit.load(tmp_path / "m").predict(extreme), predicted)
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": extreme})
    assert_allclose(exported[:, 0], predicted, rtol=1e-6)
    sloped = model.set_params(trend="linear").fit(X, y).predict(extreme)
    assert sloped[1] > y.max() + 0.3 * np.ptp(y)
