"""Counts, amounts and wild targets: the losses, the floor at 0, and quantiles."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import HuberRegressor, TweedieRegressor
from sklearn.metrics.pairwise import rbf_kernel

import rbfit
from rbfit import InputError, RBFitWarning, RBFRegressor, Tweedie
from rbfit.model.targets import LogLink

PLAIN = {"scale": "none", "target_transform": "none"}
POWERS = [("poisson", 1), (Tweedie(1.5), 1.5), ("gamma", 2), (Tweedie(3), 3)]


def rate(X):
    return np.exp(1.5 * np.tanh(X[:, 0]) + np.sin(X[:, 1]))


def amounts(rng, means, power):
    if power >= 2:
        return rng.gamma(5, means / 5)
    return rng.poisson(means) * (1 if power == 1 else rng.gamma(4, 0.25, len(means)))


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


@pytest.mark.parametrize(("loss", "power"), POWERS)
def test_a_linear_model_equals_scikit_learns(loss, power, rng):
    X, weights = rng.normal(size=(300, 3)), rng.uniform(0.5, 2, 300)
    y = 40 * amounts(rng, rate(X), power)
    ours = RBFRegressor(kernel="linear", loss=loss, alpha=3, **PLAIN).fit(X, y, weights)
    peer = TweedieRegressor(power=power, alpha=3 / weights.sum(), tol=1e-12, max_iter=1000)
    peer.fit(X, y, weights)
    assert_allclose(ours.predict(X), peer.predict(X), rtol=1e-4)
    assert_allclose(
        np.r_[ours.coef_, ours.intercept_], np.r_[peer.coef_, peer.intercept_], atol=1e-4
    )


def test_a_linear_huber_model_equals_scikit_learns(rng):
    X, weights = rng.normal(size=(300, 3)), rng.uniform(0.5, 2, 300)
    X[200:] = X[200:].round()  # replicates, which must not be averaged
    y = X @ [1, 2, 0] + rng.standard_t(1.5, 300)
    peer = HuberRegressor(epsilon=1.345, alpha=5, tol=1e-10, max_iter=1000).fit(X, y, weights)
    ours = RBFRegressor(kernel="linear", loss="huber", alpha=5 * peer.scale_, **PLAIN)
    assert_allclose(ours.fit(X, y, weights).predict(X), peer.predict(X), atol=1e-3)


@pytest.mark.parametrize(("loss", "power"), POWERS)
def test_a_kernel_model_is_stationary(loss, power, rng):
    X = rng.normal(size=(80, 2))
    y = amounts(rng, rate(X), power)
    model = RBFRegressor(kernel="gaussian", sigma=1, alpha=2, loss=loss, trend="none", **PLAIN)
    means = model.fit(X, y).predict(X)
    weights = (y - means) * means ** (1 - power) / 2
    assert_allclose(np.log(means), rbf_kernel(X, gamma=0.5) @ weights, atol=1e-4)


@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_streamed_rows_give_the_model_of_rows_in_memory(loss, rng, capsys):
    X = rng.normal(size=(4000, 2))
    y = rng.poisson(rate(X)) + 0.1 * rng.random(4000)
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
    model = RBFRegressor(kernel="linear", alpha=1, loss=loss)
    whole = model.fit(frame, "y").predict(frame)
    model.set_params(memory_budget="1MB", verbose=True).fit(frame.lazy(), "y")
    assert "Nyström" in capsys.readouterr().err  # the route of streamed rows
    assert rmse(model.predict(frame), whole) < 0.01 * whole.std()


@pytest.mark.slow
def test_the_default_takes_a_log_link_for_counts_and_all_else_still_works(rng, tmp_path):
    X, new = rng.normal(size=(2, 800, 3))
    model = RBFRegressor().fit(X, y := rng.poisson(rate(X)))
    assert isinstance(model._model.link, LogLink)
    predicted, deviations = model.predict(new, return_std=True)
    assert rmse(predicted, rate(new)) < 0.25 * rate(new).std()
    assert 0.5 < rmse(predicted, rate(new)) / rmse(deviations, 0) < 2
    low, high = model.predict_interval(many := rng.normal(size=(4000, 3))).T
    assert low.min() == 0
    assert 0.85 < np.mean((low <= (fresh := rng.poisson(rate(many)))) & (fresh <= high)) < 0.96

    model.save(tmp_path / "m")
    assert_array_equal(rbfit.load(tmp_path / "m").predict(new), predicted)
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": new})[0]
    assert_allclose(exported[:, 0], predicted, rtol=1e-6)
    assert_allclose(rbfit.refit(model, X, y).predict(new), predicted, rtol=0.05)
    assert rmse(rbfit.compress(model, X, y, 20).predict(new), predicted) < 0.15 * predicted.std()
    assert rbfit.diagnose(model, X, y).verdict == "good"
    with pytest.warns(RBFitWarning, match="log link"):
        rbfit.bias_variance(model, X, rate(X), noise_variance=1)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["gamma", Tweedie(1.5)])
def test_the_blend_fits_several_amounts_in_any_unit(loss, rng):
    X, new = rng.normal(size=(2, 250, 2))
    y = np.c_[1e6 * amounts(rng, rate(X), 2), 1e-3 * amounts(rng, rate(-X), 2)]
    predicted = RBFRegressor(loss=loss).fit(X, y).predict(new)
    assert rmse(np.log(predicted), np.log(np.c_[1e6 * rate(new), 1e-3 * rate(-new)])) < 0.2


@pytest.mark.slow
def test_wild_targets_do_not_drag_the_blend_under_hubers_loss(rng):
    X, new = rng.uniform(-2, 2, (2, 300, 2))
    y = np.log(rate(X)) + 0.1 * rng.normal(size=300)
    y[::10] += 1e5 * rng.exponential(size=30)
    model = RBFRegressor(loss="huber").fit(X, y)
    assert rmse(model.predict(new), np.log(rate(new))) < 0.1
    assert np.median(np.diff(model.predict_interval(new, 0.8))) < 1
    assert rmse(rbfit.refit(model, X, y).predict(new), model.predict(new)) < 0.02
    assert rbfit.diagnose(model, X, y).verdict == "good"


@pytest.mark.parametrize("kernel", ["auto", "gaussian", "linear"])
def test_a_target_that_piles_up_at_zero_gets_nothing_negative(kernel, rng, tmp_path):
    X, new = rng.normal(size=(2, 150, 2))
    y = np.maximum(X[:, 0] + 0.3 * rng.normal(size=150), 0)
    model = RBFRegressor(kernel=kernel, loss="squared").fit(X, y)
    for found in (model.predict(new), model.predict_interval(new), model.predict_quantiles(new)):
        assert found.min() == 0
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": new})[0].min() == 0
    with pytest.warns(rbfit.RBFitWarning, match="disagree"):
        assert rbfit.refit(model, X, y - 0.01 * (X[:, 1] > 0)).predict(new).min() < 0


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -1], "0 or more"),
        ({"loss": "poisson"}, [0, 0], "all are 0"),
        ({"loss": "gamma"}, [1, 0], "above 0.*Tweedie"),
        ({"loss": "gamma", "target_transform": "log"}, [1, 2], "log link of its own"),
    ],
)
def test_a_target_that_does_not_suit_the_loss_is_refused(parameters, y, message):
    with pytest.raises(InputError, match=message):
        RBFRegressor(**parameters).fit(np.arange(20)[:, None], y * 10)


def test_refit_refuses_such_a_target_too():
    X = np.arange(20.0)[:, None]
    model = RBFRegressor(kernel="linear", loss="poisson").fit(X, X[:, 0])
    with pytest.raises(InputError, match="0 or more"):
        rbfit.refit(model, X, X[:, 0] - 1)


@pytest.mark.slow
@pytest.mark.parametrize("transform", ["standard", rbfit.ExpTarget(-0.05)])
def test_quantiles_follow_errors_that_are_skewed_and_uneven(transform, rng):
    X, levels = rng.uniform(0, 3, (21_500, 2)), np.array([0.9, 0.1, 0.5])
    y = np.sin(2 * X[:, 0]) + (0.2 + X[:, 1]) * rng.exponential(size=len(X))
    model = RBFRegressor(kernel="gaussian", target_transform=transform).fit(X[:1500], y[:1500])
    found = model.predict_quantiles(X[1500:], levels)
    assert_allclose(np.mean(y[1500:, None] <= found, axis=0), levels, atol=0.03)
    truth = np.sin(2 * X[1500:, :1]) - (0.2 + X[1500:, 1:]) * np.log(1 - levels)
    offsets = np.quantile(y[1500:] - (means := model.predict(X[1500:])), levels)
    assert rmse(found, truth) < 0.7 * rmse(means[:, None] + offsets, truth)
    assert np.all(np.diff(found[:, [1, 2, 0]]) >= 0)


def test_quantiles_of_counts_are_whole_and_those_of_claims_reach_zero(rng):
    X = rng.normal(size=(600, 2))
    model = RBFRegressor(kernel="linear", loss="poisson")
    assert not (model.fit(X, rng.poisson(rate(X))).predict_quantiles(X) % 1).any()
    claims = (rng.random(600) < 0.3) * rng.gamma(2, rate(X))
    low, high = model.fit(X, claims).predict_quantiles(X, [0.5, 0.9]).T
    assert not low.any()
    assert high.min() > 0


def test_quantiles_are_checked(rng):
    X = rng.normal(size=(50, 2))
    model = RBFRegressor(kernel="linear").fit(X, X + rng.normal(size=(50, 2)))
    assert model.predict_quantiles(X, 0.5).shape == (50, 2, 1)
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_quantiles(X, [10, 90])
    with pytest.warns(RBFitWarning, match="too few"):
        model.predict_quantiles(X, [0.999])


def test_a_deviance_can_be_the_scoring_of_counts_with_zeros(rng):
    X = rng.normal(size=(200, 2))
    model = RBFRegressor(kernel="gaussian", loss="poisson", scoring="neg_mean_poisson_deviance")
    assert rmse(model.fit(X, rng.poisson(rate(X))).predict(X), rate(X)) < 0.3 * rate(X).std()
