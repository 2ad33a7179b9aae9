import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import UNPROCESSED, blobs, wave
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import rbfit
from rbfit import L0, InputError, Polynomial, RBFClassifier, RBFFeatures, RBFRegressor


def test_box_features_and_their_ridge(rng):
    X, y = rng.integers(0, 30, (50, 2)) / 10, rng.normal(size=50)
    Z = np.round(cdist(X, X, "chebyshev"), 9) <= 0.7
    assert_array_equal(RBFFeatures(kernel="box", sigma=0.7).fit_transform(X), Z)
    model = RBFRegressor(kernel="box", sigma=0.7, alpha=0.5, prototypes=X, **UNPROCESSED).fit(X, y)
    assert_allclose(model.predict(X), Ridge(0.5, fit_intercept=False).fit(Z, y).predict(Z))


@pytest.mark.parametrize("n_columns", [4, 150])
def test_linear_is_ridge_with_coefficients_in_the_users_units(n_columns, rng):
    X, y = wave(50, n_columns)
    X, y, weights = 30 * X + 7, 5 * y - 100, rng.uniform(0.5, 2, 50)
    model = RBFRegressor(kernel="linear", alpha=3, scale="none").fit(X, y, weights)
    peer = Ridge(3).fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-7)
    assert model.intercept_ == pytest.approx(peer.intercept_)
    tuned = RBFRegressor(kernel="linear").fit(X, np.c_[y, -y])
    assert_allclose(X @ tuned.coef_.T + tuned.intercept_, tuned.predict(X))
    assert np.isnan(tuned.sigma_).all()
    assert tuned.n_prototypes_ == 0


def test_only_a_linear_model_has_coefficients():
    X, y = blobs(40)
    assert RBFClassifier(kernel="linear").fit(X, y).coef_.shape == (1, 3)
    assert not hasattr(RBFClassifier(kernel="gaussian").fit(X, y), "coef_")


def test_polynomial_equals_ridge_on_scikit_learns_monomials():
    X, y = wave(80)
    model = RBFRegressor(kernel=Polynomial(degree=4), alpha=0.3).fit(X, y)
    peer = make_pipeline(StandardScaler(), PolynomialFeatures(4), Ridge(0.3)).fit(X, y)
    assert_allclose(model.predict(X + 1), peer.predict(X + 1), atol=1e-7)
    Z = RBFFeatures(kernel=Polynomial(degree=3)).fit_transform(X)
    assert_allclose(Z, PolynomialFeatures(3).fit_transform(X))
    assert_allclose(RBFFeatures(kernel="linear").fit_transform(X), X @ X.T)


def test_the_degree_is_tuned(rng):
    X = rng.uniform(-2, 2, (200, 3))
    y = X[:, 0] ** 2 * X[:, 1] - X[:, 2] + 0.1 * rng.normal(size=200)
    results = RBFRegressor(kernel="polynomial").fit(X, y).cv_results_
    assert results["param_degree"][results["rank_test_score"].argmin()] == 3


def test_a_huge_polynomial_is_counted_and_refused():
    X, y = wave(30, d=100)
    for model in (RBFRegressor, RBFFeatures):
        with pytest.raises(InputError, match="46,897,636,623,981 monomials"):
            model(kernel=Polynomial(degree=10)).fit(X, y)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "box"])
def test_far_from_the_data_only_the_trend_remains_but_a_polynomial_diverges(name, rng):
    X = rng.uniform(-3, 3, (120, 1))
    y = 2 * X[:, 0] + 1 + np.cos(4 * X[:, 0])
    far = np.array([[1e3], [2e3], [3e3]])
    level = RBFRegressor(kernel=name, sigma=0.2).fit(X, y).predict(far)
    assert_allclose(level, level[0])
    assert abs(level[0] - 1) < 1
    sloped = RBFRegressor(kernel=name, sigma=0.2, trend="linear").fit(X, y)
    assert_allclose(sloped.predict(far), 2 * far[:, 0], rtol=0.1)
    assert_allclose(np.diff(sloped.predict(far), 2), 0, atol=1e-8)
    assert (sloped.novelty(far) == 1).all()
    assert abs(RBFRegressor(kernel=Polynomial(6)).fit(X, y).predict(far)[0]) > 1e9


@pytest.mark.parametrize(
    "parameters",
    [{"kernel": "box"}, {"kernel": "linear", "penalty": L0("bic")}, {"kernel": Polynomial(2)}],
)
def test_each_basis_is_saved_whole(parameters, houses, tmp_path):
    model = RBFRegressor(**parameters).fit(houses.drop(columns="price"), houses["price"])
    model.save(tmp_path / "m")
    loaded = rbfit.load(tmp_path / "m")
    assert_array_equal(loaded.predict_interval(houses), model.predict_interval(houses))
    assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"kernel": "box", "penalty": "kernel"}, "positive definite"),
        ({"kernel": "box", "widths": "full"}, "gradient"),
        ({"kernel": "box", "selection": "pivoted"}, "positive definite"),
        ({"kernel": "linear", "sigma": 1}, "takes no sigma"),
        ({"kernel": "polynomial", "prototypes": 5}, "takes no prototypes"),
        ({"kernel": "linear", "trend": "linear"}, "already"),
        ({"selection": "kmeans", "prototypes": "all"}, "yours are given"),
    ],
)
def test_combinations_that_cannot_work(parameters, words):
    with pytest.raises(InputError, match=words):
        RBFRegressor(**parameters).fit(*wave(30))
