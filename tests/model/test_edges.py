"""Intervals, quantiles and deviations at a target's floor, and far outside the data."""

import numpy as np
import pytest

from rbfit import RBFRegressor, Tweedie, write_report


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "size"), [("auto", 1), ("poisson", 1), (Tweedie(1.5), 37.5)])
def test_an_interval_holds_zero_where_zero_is_likely(loss, size):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(4600, 2))
    mean = 0.3 * np.exp(0.3 * X[:, 0])
    y = size * rng.poisson(mean)
    low, high = RBFRegressor(loss=loss).fit(X[:600], y[:600]).predict_interval(X[600:]).T
    assert np.mean(low[np.exp(-mean[600:]) > 0.5] > 0) < 0.01
    assert np.mean((low <= y[600:]) & (y[600:] <= high)) > 0.88


def test_a_rare_event_has_zero_in_every_interval(rng):
    X = rng.normal(size=(2600, 2))
    y = rng.poisson(0.04 * np.exp(0.3 * X[:, 0]))
    model = RBFRegressor(kernel="linear").fit(X[:600], y[:600])
    assert np.mean(model.predict_interval(X[600:])[:, 0] > 0) < 0.01


def test_a_large_count_keeps_its_lower_bound_among_many_zeros(rng):
    x = rng.uniform(-3, 4, (200, 1))
    model = RBFRegressor(kernel="linear", loss="poisson").fit(x, rng.poisson(np.exp(x[:, 0])))
    small, large = model.predict_interval([[-1.0], [3.9]])[:, 0]
    assert small == 0
    assert 25 < large < 49


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters", [{"target_transform": "log"}, {"loss": "gamma"}, {"loss": Tweedie(1.99)}]
)
def test_a_bound_that_rules_nothing_out_is_infinite(rng, parameters):
    x = rng.uniform(0, 5, (100, 1))
    model = RBFRegressor(**parameters).fit(x, np.exp(1 + 0.6 * x[:, 0] + rng.normal(0, 0.01, 100)))
    new = [[2.5], [50], [500], [1e6], [-1e6]]
    values, deviations = model.predict(new, return_std=True)
    ends, quantiles = model.predict_interval(new), model.predict_quantiles(new, [0.1, 0.5, 0.9])
    for upper in (ends[:, 1], deviations, quantiles[:, 2]):
        assert upper[0] < 13
        assert np.all(np.isposinf(upper) | (upper < 1e9))
    assert np.all((ends[:, 0] <= values) & (values <= ends[:, 1]))
    assert np.all(np.c_[values, ends[:, 0], quantiles[:, :2]] < 1e9)
    assert np.all(quantiles[:, :-1] <= quantiles[:, 1:])
    assert not np.isnan(model.predict(new, return_cov=True)[1]).any()


@pytest.mark.slow
def test_a_log_model_is_reported_on_targets_that_have_no_logarithm(rng, tmp_path):
    X = np.linspace(0, 3, 60)[:, None]
    y = np.exp(np.sin(X[:, 0]) + 0.05 * rng.normal(size=60))
    model = RBFRegressor(kernel="gaussian", target_transform="log").fit(X, y)
    write_report(model, X + 0.01, np.r_[0, -1, y[2:]], tmp_path / "r.html")  # NumPy must not warn
    assert "logarithm of" in (tmp_path / "r.html").read_text()
