import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import rmse, wave
from sklearn.compose import TransformedTargetRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rbfit import InputError, RBFitWarning, RBFRegressor
from rbfit.planning.splits import own_folds
from rbfit.searches.local import descend
from rbfit.tables.rows import Rows
from rbfit.tables.table import Table


def gaussian(**parameters):
    return RBFRegressor(
        kernel="gaussian", widths="shared", target_transform="standard", **parameters
    )


def best_error(model):
    return -model.cv_results_["mean_test_score"].max()


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize(
    "cv",
    [
        KFold(4),
        GroupKFold(3),
        ShuffleSplit(1, test_size=0.25, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(40), np.arange(40, 60))],
    ],
)
def test_fold_scores_equal_a_pipeline_that_scales_each_fold(cv):
    X, y = wave(60)
    X[:10] *= 4
    groups = np.arange(60) // 5 if isinstance(cv, GroupKFold) else None
    sigmas, alphas = np.array([0.5, 1, 3]), [0.01, 0.3]
    model = gaussian(sigma=sigmas, alpha=alphas, cv=cv, trend="none").fit(X, y, groups=groups)
    pipeline = make_pipeline(StandardScaler(), KernelRidge(kernel="rbf"))
    grid = [
        {"regressor__kernelridge__gamma": [1 / (2 * s**2)], "regressor__kernelridge__alpha": alphas}
        for s in sigmas
    ]
    peer = GridSearchCV(
        TransformedTargetRegressor(pipeline, transformer=StandardScaler()),
        grid,
        cv=cv,
        scoring="neg_mean_squared_error",
    ).fit(X, y, groups=groups)
    for key in ("mean_test_score", "rank_test_score"):
        assert_allclose(model.cv_results_[key], peer.cv_results_[key], rtol=1e-7)
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-7)


def test_closed_form_scores_equal_a_leave_one_out_splitter(rng):
    (X, y), weights = wave(25), rng.uniform(0.5, 2, 25)
    fits = [
        gaussian(sigma=1, alpha=0.1, scale="none", cv=cv).fit(X, y, weights)
        for cv in ("loo", LeaveOneOut())
    ]
    assert_allclose(*map(best_error, fits), rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "noise"), [(150, 0.02), (150, 1.0), (900, 0.2)])
def test_the_local_search_matches_a_grid_with_fewer_fits(n, noise):
    X, y = wave(n, noise=noise)
    local, grid = gaussian().fit(X, y), gaussian(search="grid").fit(X, y)
    assert best_error(local) < 1.01 * best_error(grid)
    assert len(local.cv_results_["params"]) < len(grid.cv_results_["params"]) / 3


def test_the_descent_follows_a_slanted_valley_to_its_floor():
    def errors(z):
        return 1 + 0.2 * (z[:, 1] + 2 * z[:, 0] - 1) ** 2 + 0.01 * (z[:, 0] - 4) ** 2

    assert descend(errors, np.zeros((1, 2)), np.array([[-20, -20], [20, 20]]))[1] < 1.005


@pytest.mark.slow
def test_a_structure_too_fine_for_a_small_sample_is_found(rng):
    X = rng.random((3000, 2))
    y = np.sin(75 * X[:, 0]) * np.sin(75 * X[:, 1])
    assert rmse(gaussian().fit(X[:2500], y[:2500]).predict(X[2500:]), y[2500:]) < 0.7 * y.std()


@pytest.mark.slow
@pytest.mark.parametrize("parameters", [{"penalty": "l2"}, {"prototypes": 40}])
def test_a_left_out_row_that_stays_a_prototype_does_not_mislead(parameters):
    def error(cv, seed):
        X, y = wave(2200, noise=0.3, seed=seed)
        return rmse(gaussian(cv=cv, **parameters).fit(X[:200], y[:200]).predict(X[200:]), y[200:])

    assert np.mean([error("loo", seed) / error(5, seed) for seed in range(20)]) < 1.03


def test_one_parameter_is_tuned_while_the_other_is_given():
    model = gaussian(alpha=0.123).fit(*wave(80))
    assert set(model.cv_results_["param_alpha"]) == {0.123}
    assert len(set(model.cv_results_["param_sigma"])) > 5


@pytest.mark.parametrize(("sigmas", "way"), [([0.01, 0.1], "larger"), ([50, 500], "smaller")])
def test_the_end_of_a_list_is_pointed_out(sigmas, way):
    with pytest.warns(RBFitWarning, match=f"sigma.*{way}"):
        gaussian(sigma=sigmas, alpha=0.1).fit(*wave(80))


def test_near_copies_within_groups_earn_no_skill(rng):
    groups = np.repeat(np.arange(30), 6)
    X = rng.normal(size=(30, 4))[groups] + 0.01 * rng.normal(size=(180, 4))
    y = rng.normal(size=30)[groups]
    assert best_error(gaussian().fit(X, y)) < 0.05 * y.var()
    assert best_error(gaussian().fit(X, y, groups=groups)) > 0.7 * y.var()


def test_own_folds_keep_copies_and_groups_together(rng):
    X, groups = np.arange(100.0)[:, None], np.arange(100) // 4
    X[50] = X[3]
    rows = Rows.merge(Table(X), X, np.ones(100), groups)
    folds = own_folds(rows, 5, None, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert not set(X[train, 0]) & set(X[test, 0])


def test_a_large_table_gets_the_prototypes_that_its_budget_allows():
    X, y = wave(9000)
    model = gaussian(memory_budget="2MB").fit(X[:8500], y[:8500])
    assert 100 < model.n_prototypes_ < 250
    assert rmse(model.predict(X[8500:]), y[8500:]) < 0.12


def test_too_many_prototypes_are_refused_with_the_size_and_a_way_out():
    with pytest.raises(InputError, match=r"300,000 prototypes need .* MB.*at most"):
        gaussian(prototypes="all", penalty="l2", memory_budget="2GB").fit(*wave(300_000))


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    gaussian().fit(*wave(30))
    assert capsys.readouterr() == ("", "")
    gaussian(verbose=True).fit(*wave(30))
    out, err = capsys.readouterr()
    assert not out
    assert "sigma" in err
