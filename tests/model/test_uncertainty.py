import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import wave

import rbfit
from rbfit import ExpTarget, InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.model.uncertainty import Conformal


def covered(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def test_the_threshold_is_the_conformal_rank():
    conformal = Conformal(np.arange(1.0, 20)[:, None])
    assert [conformal.threshold(level)[0] for level in (0.5, 0.9, 0.91, 0.95)] == [10, 18, 19, 19]
    with pytest.warns(RBFitWarning, match="too few"):
        assert conformal.threshold(0.96) == np.inf


@pytest.mark.slow
def test_intervals_cover_and_are_wider_where_the_model_errs(rng):
    X = rng.normal(size=(6000, 3))
    noisy = X[:, 0] > 0
    y = X[:, 0] + np.sin(2 * X[:, 1]) + np.where(noisy, 0.8, 0.1) * rng.normal(size=6000)
    model = RBFRegressor().fit(X[:1000], y[:1000])
    X, y, noisy = X[1000:], y[1000:], noisy[1000:]
    for level in (0.5, 0.9):
        assert_allclose(covered(model.predict_interval(X, level), y).mean(), level, atol=0.04)
    widths = np.diff(model.predict_interval(X))
    assert widths[noisy].mean() > 2.5 * widths[~noisy].mean()


@pytest.mark.parametrize("transform", ["standard", "log", ExpTarget(-0.2)])
def test_intervals_of_many_targets_are_in_the_users_units(transform):
    X, y = wave(3000, noise=0.3)
    Y = np.c_[np.exp(y), 50 + X[:, 1] + y]
    model = RBFRegressor(kernel="matern32", target_transform=transform).fit(X[:500], Y[:500])
    ends = model.predict_interval(X[500:])
    assert ends.shape == (2500, 2, 2)
    assert_allclose(covered(ends, Y[500:]).mean(axis=0), 0.9, atol=0.05)


def test_sets_cover_hold_the_label_and_grow_with_the_level():
    X, y = wave(4000, noise=0.5)
    labels = np.digitize(y, [-0.5, 0.5])
    model = RBFClassifier(kernel="matern32").fit(X[:700], labels[:700])
    X, labels, rows = X[700:], labels[700:], np.arange(3300)
    sets = model.predict_set(X, 0.9)
    assert_allclose(sets[rows, labels].mean(), 0.9, atol=0.035)
    assert sets[rows, model.predict(X)].all()
    assert_array_equal(model.predict_set(X, 0.99) | sets, model.predict_set(X, 0.99))


@pytest.mark.slow
def test_novelty_is_even_for_ordinary_rows_and_one_for_strange_ones():
    X, y = wave(1300)
    model = RBFRegressor().fit(X[:300], y[:300])
    assert_allclose(np.quantile(model.novelty(X[300:]), [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.1)
    assert_array_equal(model.novelty([[0, 30, 0], [1e200, 0, 0]]), 1)
    assert_array_equal(model.novelty(X[:5]), 0)
    with pytest.raises(InputError, match="level"):
        model.predict_interval(X, 90)


@pytest.mark.slow
@pytest.mark.parametrize("parameters", [{}, {"target_transform": "standard"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_positive_skewed_target_gets_nothing_negative(seed, parameters, tmp_path):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(570, 3))
    y = 300 * np.exp(0.6 * X[:, 0] + rng.normal(size=570))
    RBFRegressor(**parameters).fit(X[:70], y[:70]).save(tmp_path / "m")
    model = rbfit.load(tmp_path / "m")
    low, high = model.predict_interval(X[70:]).T
    assert min(low.min(), model.predict_quantiles(3 * X, [0.05, 0.5]).min()) >= 0
    assert np.mean((low <= y[70:]) & (y[70:] <= high)) > 0.78
