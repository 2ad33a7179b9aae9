from itertools import combinations, pairwise

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, kernel, rmse, wave
from sklearn.linear_model import Lasso

import rbfit
from rbfit import L0, InputError, RBFClassifier, RBFRegressor
from rbfit.compute.resources import Resources
from rbfit.solvers import criteria
from rbfit.solvers.stepwise import Stepwise
from rbfit.solvers.system import System

RAW = {"scale": "none", "target_transform": "none"}


def sparse_line(n=60, d=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + 0.8 * rng.normal(size=(n, 1))
    return X, 2 + X[:, :4] @ [2, -1, 0.4, 0.25] + rng.normal(size=n)


def ols(X, y, subset):
    return sm.OLS(y, np.c_[np.ones(len(y)), X[:, list(subset)]]).fit()


def all_subsets(d):
    return [subset for size in range(d + 1) for subset in combinations(range(d), size)]


@pytest.mark.parametrize("alpha", [0.05, 1, 30])
@pytest.mark.parametrize("name", ["linear", "laplace"])
def test_l1_equals_lasso(name, alpha, rng):
    X, y = sparse_line()
    weights = rng.uniform(0.5, 2, len(y))
    width, Z = ({}, X) if name == "linear" else ({"sigma": 6}, kernel(name, X, X, 6))
    model = RBFRegressor(kernel=name, penalty="l1", alpha=alpha, **width, **RAW).fit(X, y, weights)
    peer = Lasso(alpha / (2 * weights.sum()), tol=1e-13, max_iter=10**6).fit(Z, y, weights)
    assert_allclose(model.predict(X), peer.predict(Z), atol=1e-7)
    assert len(model._model.kernels[0].weights) == np.count_nonzero(peer.coef_)


def test_l1_is_optimal_on_features_that_are_nearly_alike():
    X, y = wave(300, d=2)
    model = RBFRegressor(kernel="gaussian", sigma=1.5, penalty="l1", alpha=1e-3, **RAW).fit(X, y)
    pulls = 2 * kernel("gaussian", X, X, 1.5) @ (y - model.predict(X))
    assert np.abs(pulls).max() == pytest.approx(1e-3, rel=1e-3)
    assert model.n_prototypes_ < 60


@pytest.mark.parametrize("alpha", [0.1, 3, 20, 1e4])
def test_l0_equals_exhaustive_search(alpha):
    X, y = sparse_line()
    best = min(all_subsets(8), key=lambda subset: ols(X, y, subset).ssr + alpha * len(subset))
    model = RBFRegressor(kernel="linear", penalty="l0", alpha=alpha, **RAW).fit(X, y)
    assert_array_equal(np.flatnonzero(model.coef_), best)
    assert_allclose(model.predict(X), ols(X, y, best).fittedvalues)


def test_criteria_rank_subsets_as_statsmodels_does():
    X, y = sparse_line(d=6)
    peers = [ols(X, y, subset) for subset in all_subsets(6)]
    sizes = np.array([len(peer.params) for peer in peers])
    fits = criteria.Fits(np.array([peer.ssr for peer in peers]), sizes, 60, peers[-1].scale)
    for ours, theirs in [
        (criteria.aic, [peer.aic for peer in peers]),
        (criteria.bic, [peer.bic for peer in peers]),
        (criteria.adjusted_r2, [-peer.rsquared_adj for peer in peers]),
        (criteria.cp, [peer.ssr / peers[-1].mse_resid + 2 * peer.df_model for peer in peers]),
    ]:
        assert_array_equal(np.argsort(ours(fits)), np.argsort(theirs))
    nested = [ols(X, y, range(size)) for size in range(7)]
    fits = criteria.Fits(np.array([peer.ssr for peer in nested]), np.arange(1, 8), 60)
    expected = [large.compare_f_test(small)[1] for small, large in pairwise(nested)]
    assert_allclose(criteria.partial_f(fits), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("criterion", "figure"),
    [("aic", "aic"), ("bic", "bic"), ("adjusted_r2", "mse_resid")],
)
def test_a_criterion_picks_statsmodels_best_subset_with_copies_among_the_rows(
    criterion, figure, rng
):
    X, y = sparse_line(d=7)
    X, y = np.r_[X, X[:25]], np.r_[y, y[:25] + rng.normal(size=25)]
    best = min(all_subsets(7), key=lambda subset: getattr(ols(X, y, subset), figure))
    model = RBFRegressor(kernel="linear", penalty=L0(criterion)).fit(X, y)
    assert_array_equal(np.flatnonzero(model.coef_), best)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["validation", *criteria.CRITERIA])
def test_each_criterion_finds_few_prototypes_for_both_tasks(criterion):
    X, y = wave(200, d=2)
    X_new, y_new = wave(500, d=2, noise=0, seed=1)
    model = RBFRegressor(kernel="gaussian", penalty=L0(criterion)).fit(X, y)
    assert model.n_prototypes_ < 100
    assert np.median(np.abs(model.predict(X_new) - y_new)) < 0.08
    classifier = RBFClassifier(kernel="gaussian", penalty=L0(criterion)).fit(
        *blobs(150, 3, spread=0.5)
    )
    assert classifier.score(*blobs(300, 3, spread=0.5, seed=1)) > 0.9


def test_stepping_back_drops_a_column_that_only_looked_good(rng):
    X = rng.normal(size=(200, 30))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.4 * X[:, 2]
    y = X[:, 0] + X[:, 1] + 0.01 * rng.normal(size=200)
    model = RBFRegressor(kernel="linear", penalty="l0", alpha=0.1, **RAW).fit(X, y)
    assert_array_equal(np.flatnonzero(model.coef_), [0, 1])


def test_sweeps_agree_with_refits(rng):
    X, y = sparse_line(d=12)
    steps = Stepwise(X, System(X, y[:, None], np.ones(60), np.ones((60, 1))), Resources())
    for forward in [1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 1, 1]:
        steps.add_best() if forward else steps.remove(rng.integers(len(steps.chosen)))
        assert steps.residual == pytest.approx(ols(X, y, steps.chosen).ssr)
        position, cost = steps.weakest()
        assert steps.residual + cost == pytest.approx(
            ols(X, y, np.delete(steps.chosen, position)).ssr
        )


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["l1", "l0"])
def test_a_tuned_sparse_model_is_small_and_accurate(penalty):
    X, y = wave(400)
    X_new, y_new = wave(1000, seed=1)
    model = RBFRegressor(penalty=penalty).fit(X, y)
    assert model.n_prototypes_ < 150
    assert rmse(model.predict(X_new), y_new) < 0.16


def test_a_model_that_keeps_nothing_predicts_the_mean_and_can_be_saved(tmp_path):
    X, y = wave(50)
    RBFRegressor(kernel="gaussian", penalty="l1", alpha=1e6).fit(X, y).save(tmp_path / "m")
    model = rbfit.load(tmp_path / "m")
    assert model.n_prototypes_ == 0
    assert_allclose(model.predict(X), y.mean())


def test_refusals():
    X, y = wave(30)
    with pytest.raises(InputError, match="criterion must be"):
        L0("r2")
    with pytest.raises(InputError, match="no use for alpha"):
        RBFRegressor(penalty=L0("bic"), alpha=1).fit(X, y)
    with pytest.raises(InputError, match="more rows than candidates"):
        RBFRegressor(kernel="laplace", penalty=L0("cp"), prototypes="all").fit(X, y)
