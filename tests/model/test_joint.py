"""Covariances, draws, a noise for each row, and targets with gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import rbfit
from rbfit import InputError, RBFRegressor
from rbfit.model import joint

FIXED = {"kernel": "matern32", "sigma": 0.3, "scale": "none", "trend": "none"}
pytestmark = pytest.mark.filterwarnings("ignore:Column .* is unlike training")


def wave(X):
    return np.sin(5 * X[:, 0]) + np.cos(3 * X[:, 0] * X[:, 1]) + X[:, 1]


def points(n, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return (X := rng.random((n, 2))), wave(X) + noise * rng.normal(size=n)


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def test_the_covariance_is_a_gaussian_processs():
    (X, y), (new, _) = points(40), points(30, seed=1)
    model = RBFRegressor(alpha=0.05, target_transform="none", **FIXED).fit(X, y)
    amplitude = y @ np.linalg.solve(Matern(0.3)(X) + 0.05 * np.eye(40), y) / 40
    kernel = ConstantKernel(amplitude) * Matern(0.3)
    peer = GaussianProcessRegressor(kernel, alpha=0.05 * amplitude, optimizer=None).fit(X, y)
    for own, theirs in zip(*(m.predict(new, return_cov=True) for m in (model, peer)), strict=True):
        assert_allclose(own, theirs, atol=1e-9)


def test_a_splines_covariance_is_that_of_universal_kriging():
    (X, y), (new, _) = points(30), points(8, seed=1)
    model = RBFRegressor(kernel="cubic", sigma=1, alpha=0.01, scale="none").fit(X, y)
    both = np.r_[X, new]
    K, T = np.linalg.norm(both[:, None] - both, axis=2) ** 3, np.c_[np.ones(38), both]
    system = np.block([[K[:30, :30] + 0.01 * np.eye(30), T[:30]], [T[:30].T, np.zeros((3, 3))]])
    cross = np.c_[K[30:, :30], T[30:]]
    expected = K[30:, 30:] - cross @ np.linalg.solve(system, cross.T)
    found = model.predict(new, return_cov=True)[1]
    assert_allclose(found / found[0, 0], expected / expected[0, 0], atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "noise", "given"),
    [
        (200, 0.3, {}),
        (40, 0, {}),
        (1500, 0.1, {"kernel": "matern32", "memory_budget": "12MB"}),
        (60, 0.1, {"kernel": "polynomial"}),
        (60, 0.1, {"kernel": "thin_plate_spline"}),
        (60, 0.1, {"kernel": "box"}),
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_draws_have_the_covariance(n, noise, given, is_large, monkeypatch):
    if is_large:
        for name, value in {"MAX_EXACT_ROWS": 0, "PIVOTS": 150, "PARTITION_ROWS": 120}.items():
            monkeypatch.setattr(joint, name, value)
    model = RBFRegressor(**given).fit(*points(n, noise)).set_params(memory_budget=None)
    new = 1.4 * points(400, seed=1)[0] - 0.2
    (values, found), deviations = (model.predict(new, return_cov=True), model.predict(new, True)[1])
    assert_allclose(np.diag(found), deviations**2, rtol=1e-12)
    correlations = found / np.outer(deviations, deviations)
    sizes = np.linalg.eigvalsh(correlations)
    assert sizes[0] > -(1e-9 if noise else 0.01) * sizes[-1]  # without noise, rounding shows
    draws = (model.sample_y(new, 3000) - values[:, None]) / deviations[:, None]
    assert np.abs(draws.mean(axis=1)).max() < 0.09
    misses = draws @ draws.T / 3000 - correlations
    assert np.abs(np.diag(misses)).max() < 0.12
    assert np.sqrt(np.mean(misses**2)) < 0.03


def test_shapes_seeds_and_limits():
    X, y = points(30)
    model = RBFRegressor(kernel="laplace").fit(X, np.c_[y, 100 * y])
    found = model.predict(X[:4], return_cov=True)[1]
    assert_allclose(found[..., 1], 1e4 * found[..., 0], rtol=1e-6)
    draws = model.sample_y(X[[0, 1, 0]], 5, random_state=3)
    assert draws.shape == (3, 2, 5)
    assert_allclose(draws[0], draws[2], rtol=1e-10)
    assert_allclose(draws[:2], model.sample_y(X[[1, 0]], 5, random_state=3)[::-1])
    assert not np.allclose(draws, model.sample_y(X[[0, 1, 0]], 5, random_state=4))
    assert model.sample_y(X[:1]).shape == (1, 2, 1)
    with pytest.raises(InputError, match=r"1,000,000 rows would take 16,000\.00 GB"):
        model.predict(np.full((10**6, 2), 0.5), return_cov=True)
    with pytest.raises(InputError, match="not for both"):
        model.predict(X, True, return_cov=True)
    with pytest.raises(InputError, match="n_samples"):
        model.sample_y(X, 0)


def test_draws_at_the_rows_of_an_interpolant_and_of_a_log_target():
    X, y = points(20)
    draws = RBFRegressor(alpha=0, **FIXED).fit(X, y).sample_y(X, 3)
    assert_allclose(draws, np.tile(y, (3, 1)).T, atol=1e-5)
    model = RBFRegressor(kernel="laplace", target_transform="log").fit(X, np.exp(3 * y))
    assert model.sample_y(X + 0.3, 200).min() > 0


def test_a_noise_for_each_row_is_scikit_learns_and_scipys(rng, tmp_path):
    (X, y), (new, _) = points(40), points(9, seed=1)
    alpha = rng.uniform(0, 0.3, 40) * (np.arange(40) > 2)
    model = RBFRegressor(alpha=alpha, target_transform="none", **FIXED).fit(X, y)
    peer = GaussianProcessRegressor(Matern(0.3), alpha=alpha, optimizer=None).fit(X, y)
    model.save(tmp_path / "m")
    for each in (model, rbfit.refit(rbfit.load(tmp_path / "m"), X, y)):
        for own, theirs in zip(
            *(m.predict(new, return_cov=True) for m in (each, peer)), strict=True
        ):
            assert_allclose(own, theirs, atol=1e-7)
    with pytest.raises(InputError, match="For these 30, give theirs first"):
        rbfit.refit(model, X[:30], y[:30])
    with pytest.raises(InputError, match="as if for each row, but X has 30"):
        model.fit(X[:30], y[:30])
    spline = RBFRegressor(kernel="thin_plate_spline", alpha=alpha, sigma=1, scale="none").fit(X, y)
    assert_allclose(spline.predict(new), RBFInterpolator(X, y, smoothing=alpha)(new), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1000])
def test_the_default_heeds_a_known_noise(unit):
    deviations = np.where(np.arange(200) % 3, 2, 0.02)
    (X, y), (new, truth) = points(200, deviations), points(300, 0, seed=1)
    model = RBFRegressor(alpha=(unit * deviations) ** 2).fit(X, unit * y)
    assert rmse(model.predict(new) / unit, truth) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("factor", [2, -0.01])
def test_a_sparse_target_borrows(factor):
    def related(X, y):
        return np.c_[y + np.sin(9 * X[:, 1]), factor * (y + np.sin(9 * X[:, 1]) + X[:, 0])]

    X, y = points(200, 0)
    Y = related(X, y) + np.random.default_rng(1).normal(0, 0.03, (200, 2)) * [1, factor]
    Y[20:, 1] = np.nan
    new, truth = points(500, 0, seed=2)
    truth, model = related(new, truth), RBFRegressor().fit(X, Y)
    values, deviations = model.predict(new, return_std=True)
    alone = RBFRegressor().fit(X[:20], Y[:20, 1])
    assert rmse(values[:, 1], truth[:, 1]) < 0.5 * rmse(alone.predict(new), truth[:, 1])
    assert rmse(values[:, 0], truth[:, 0]) < 0.03
    assert np.mean(np.abs(values - truth) < 1.645 * deviations, axis=0).min() > 0.7
    assert rmse(rbfit.refit(model, X, Y).predict(new)[:, 1], values[:, 1]) < abs(0.02 * factor)


@pytest.mark.slow
def test_intervals_of_a_filled_target_hold_its_noise(rng):
    (X, y), (new, truth) = points(400), points(2000, seed=1)
    Y = np.c_[y, np.where(np.arange(400) < 100, X[:, 0] + rng.normal(size=400), np.nan)]
    low, high = RBFRegressor().fit(X, Y).predict_interval(new).T
    truth = np.array([truth, new[:, 0] + rng.normal(size=2000)])
    assert_allclose(np.mean((low <= truth) & (truth <= high), axis=1), 0.9, atol=0.07)


def test_with_a_given_kernel_each_target_is_fitted_on_its_own_rows(rng):
    X, y = points(60)
    Y = pd.DataFrame({"a": y, "b": y**2, "c": -y}).mask(rng.random((60, 3)) < 0.4)
    model = RBFRegressor(alpha=0.1, target_transform="none", **FIXED)
    found = model.fit(X, Y.astype("Float64")).predict(X)
    for own, (_, target) in zip(found.T, Y.items(), strict=True):
        assert_allclose(own, model.fit(X[target.notna()], target.dropna()).predict(X), atol=1e-7)
    with pytest.raises(InputError, match="Target 2 of y has nothing but gaps"):
        model.fit(X, Y.assign(b=np.nan))
    with pytest.raises(InputError, match="holds a gap"):
        model.fit(X, Y["a"])
