"""Exposures and offsets."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from onnx_runs import in_onnx
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance

import rbfit
from rbfit import InputError, RBFClassifier, RBFRegressor
from rbfit.losses.tweedie import deviances


def policies(n=600, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    X["years"] = scale * np.exp(rng.uniform(-2, 2.5, n))
    mean = X["years"] / scale * np.exp(np.sin(2 * X["a"]) + 0.3 * X["b"])
    return X, rng.poisson(mean), mean


def scored(n=600, seed=0):
    """An earlier model, which missed the effect of `a`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "old"])
    logits = 2 * X["old"] - 1 + 1.5 * np.sin(2 * X["a"])
    return X.assign(old=2 * X["old"]), logits, rng


def glm(X, cost):
    Z = np.c_[np.ones(len(X)), X[["a", "b"]]]
    return Z @ minimize(lambda w: cost(Z @ w), np.zeros(3), tol=1e-10).x


@pytest.mark.parametrize("power", [1, 1.5])
def test_a_linear_kernel_is_the_glm(power):
    X, y, _ = policies(200)
    model = RBFRegressor(kernel="linear", alpha=1e-8, exposure="years", loss=rbfit.Tweedie(power))
    means = X["years"] * np.exp(
        glm(X, lambda z: deviances(y, X["years"] * np.exp(z), power).mean())
    )
    assert_allclose(model.fit(X, y).predict(X), means * y.sum() / means.sum(), rtol=1e-4)


def test_a_linear_kernel_finds_the_logistic_regression_beside_an_offset():
    X, logits, rng = scored(300)
    y = rng.logistic(size=300) < logits
    model = RBFClassifier(kernel="linear", alpha=1e-8, offset="old", loss="logistic").fit(X, y)
    expected = glm(X, lambda z: log_loss(y, expit(z + X["old"])))
    fitted = (model.decision_function(X) - X["old"]) / model._classes.temperature
    assert_allclose(fitted, expected, atol=1e-4)


@pytest.mark.parametrize("given", [{"kernel": "laplace"}, {"loss": "huber", "kernel": "gaussian"}])
def test_an_offset_is_a_fit_to_what_it_leaves(given):
    X, y, _ = scored(100)
    X["old"] = 1e4 + 300 * X["old"]
    model = RBFRegressor(offset="old", **given).fit(X, y + X["old"])
    plain = RBFRegressor(**given).fit(X[["a", "b"]], y)
    assert_allclose(model.predict(X) - X["old"], plain.predict(X), atol=0.02)
    deviations = (own.predict(X, return_std=True)[1] for own in (model, plain))
    assert_allclose(*deviations, rtol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1.0, 1e5, 1e-4])
def test_the_default_with_an_exposure(scale, tmp_path):
    (X, y, _), (new, truth, mean) = policies(scale=scale), policies(3000, 1, scale)
    model = RBFRegressor(exposure="years").fit(X, y)
    predicted = model.predict(new)
    assert mean_poisson_deviance(truth, predicted) < 1.1 * mean_poisson_deviance(truth, mean)
    assert_allclose(model.predict(X).sum(), y.sum(), rtol=1e-6)
    assert_allclose(model.predict(new.assign(years=1e4 * new["years"])), 1e4 * predicted, rtol=1e-9)
    assert_allclose(model.predict(new[:2].assign(years=0)), 0, atol=1e-200)
    (low, high), upper = model.predict_interval(new).T, model.predict_quantiles(new, [0.9])[:, 0]
    for part in np.array_split(np.argsort(new["years"].to_numpy()), 3):
        assert 0.79 < np.mean(((low <= truth) & (truth <= high))[part]) < 0.98
        assert np.mean((truth < upper)[part]) < 0.93
        assert np.mean((truth <= upper)[part]) > 0.86
    assert_allclose(model.gradient(new)[:, 2], predicted / new["years"])
    assert model.feature_importances_[2] == 0
    model.save(tmp_path / "m")
    assert_allclose(rbfit.load(tmp_path / "m").predict(new), predicted)
    assert_allclose(in_onnx(model, new, tmp_path)[0][:, 0], predicted, rtol=1e-3)
    again = rbfit.refit(model, new, truth)
    assert_allclose(again.predict(new).sum(), truth.sum(), rtol=1e-6)
    why = rbfit.explain(model, new[:3])
    assert_allclose(why.base + why.contributions.sum(axis=1), predicted[:3], rtol=1e-6)
    assert rbfit.diagnose(model, X, y).verdict


@pytest.mark.slow
def test_the_poisson_loss_gives_back_the_total():
    X, y, _ = policies()
    assert_allclose(RBFRegressor(loss="poisson").fit(X, y).predict(X).sum(), y.sum(), rtol=1e-6)


@pytest.mark.slow
def test_the_default_corrects_a_model_of_classes(every_member, tmp_path):
    (X, logits, rng), (new, truth, _) = scored(1000), scored(2000, seed=1)
    model = RBFClassifier(offset="old").fit(X, rng.logistic(size=1000) < logits)
    found = model.decision_function(new)
    assert np.abs(expit(found) - expit(truth)).mean() < 0.05
    assert_allclose(model.decision_function(new.assign(old=new["old"] + 30)), found + 30)
    assert_allclose(in_onnx(model, new, tmp_path)[1][:, 1], expit(found), atol=1e-3)
    labels = (rng.logistic(size=2000) < truth).astype(int)
    assert 0.86 < model.predict_set(new)[np.arange(2000), labels].mean() < 0.95
    why = rbfit.explain(model, new[:50])
    assert np.ptp(why.contributions[:, 2] - new["old"][:50]) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"prototypes": 50}])
def test_streams(given, small_memory, small_experts):
    (X, y, _), (new, truth, mean) = policies(3000), policies(seed=1)
    X.loc[y == 0, "years"] *= np.arange(np.sum(y == 0)) % 50 > 0
    model = RBFRegressor(exposure="years", **given).fit(pl.from_pandas(X.assign(y=y)).lazy(), "y")
    assert_allclose(model.predict(X).sum(), y.sum(), rtol=1e-6)
    assert mean_poisson_deviance(truth, model.predict(new)) < 1.1 * mean_poisson_deviance(
        truth, mean
    )
    (X, logits, rng), (new, truth, _) = scored(3000), scored(seed=1)
    rows = pl.from_pandas(X.assign(y=rng.logistic(size=3000) < logits)).lazy()
    model = RBFClassifier(offset="old", **given).fit(rows, "y")
    assert np.abs(model.predict_proba(new)[:, 1] - expit(truth)).mean() < 0.05


@pytest.mark.slow
def test_predictions_that_stay_on_dask():
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    X, y, _ = policies(60)
    expected = (model := RBFRegressor(kernel="linear", exposure="years").fit(X, y)).predict(X)
    with distributed.Client(
        host="127.0.0.1", processes=False, protocol="tcp", dashboard_address=None
    ):
        found = model.set_params(backend="dask").predict(dd.from_pandas(X, npartitions=2))
        assert_allclose(found.compute(), expected)


@pytest.mark.slow
def test_all_of_it_at_once_with_dates_and_subjects():
    X, y, mean = policies()
    X = X.assign(old=0.3 * X.pop("b"), day=pd.date_range("2020", periods=600), user_id=X.index % 60)
    given = {"exposure": "years", "offset": "old", "monotonic_cst": {"user_id": 1}}
    model = RBFRegressor(**given).fit(X[:500], y[:500])
    assert np.abs(np.log(model.predict(X[500:]) / mean[500:])).mean() < 0.2
    low, high = model.predict_interval(X[500:]).T
    assert np.mean((low <= y[500:]) & (y[500:] <= high)) > 0.8
    assert 0.7 < model._model.subjects.usual_error / np.std((y - mean)[:500]) < 1.5


def test_an_exposure_alone_gives_the_mean_rate():
    X, y, _ = policies(200)
    model = RBFRegressor(exposure=0).fit(X[["years"]].to_numpy(), y)
    assert_allclose(model.predict([[2.0]]), 2 * y.sum() / X["years"].sum(), rtol=1e-6)


def test_rows_without_exposure_change_nothing():
    X, y, _ = policies(100)
    more, model = pd.concat([X, X[:9].assign(years=0)]), RBFRegressor(kernel="linear", exposure=2)
    assert_allclose(model.fit(more, np.r_[y, [0] * 9]).predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "is negative in 1 row"), (np.nan, "1 gap"), (0, "is 0 and the")]
)
def test_bad_exposures(value, message):
    X, y, _ = policies(60)
    model = RBFRegressor(kernel="linear", exposure="years").fit(X, y)
    X.loc[y.argmax(), "years"] = value
    for call in [lambda: rbfit.refit(model, X, y), *[lambda: model.predict(X)] * (value != 0)]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(InputError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RBFRegressor(exposure="years", loss="huber"), "needs a log link"),
        (RBFRegressor(exposure="days"), "no such column"),
        (RBFRegressor(exposure=np.ones(60)), "name or position"),
        (RBFRegressor(offset="a", target_transform=rbfit.ExpTarget()), "takes no offset"),
        (RBFClassifier(offset="a", loss="hinge"), "is a logit"),
        (RBFClassifier(offset="a"), "two classes"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(policies(60)[0], np.arange(60) % 3)


@pytest.mark.slow
def test_the_command_line_compares_with_a_constant_rate(run):
    X, y, _ = policies()
    X.assign(claims=y).to_csv("data", index=False)
    found = json.loads(run("fit data --target claims --exposure Years -o m --json --report r").out)
    rate = np.std(y - X["years"] * y.sum() / X["years"].sum())
    assert found["test"]["error"] < 0.7 * rate < found["baseline"]["error"] < 1.25 * rate < y.std()
    assert "years: exposure" in run("inspect m").out
    assert "cannot keep the model's exposure" in run("compress m data -o small", code=2).err
