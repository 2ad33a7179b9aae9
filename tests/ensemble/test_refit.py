"""`rbfit.refit`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paths import RELEASED
from reference import rmse, wave
from released.record import rows as mixed_rows

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_transform": "log"},
        {"kernel": "cubic", "alpha": 0},
        {"kernel": "polynomial"},
        {"kernel": "gaussian", "prototypes": 30, "penalty": "l2"},
        {"kernel": "linear", "penalty": rbfit.L0("bic")},
    ],
    ids=str,
)
def test_the_same_rows_give_the_same_model(settings):
    X, y = wave(140)
    model = RBFRegressor(**settings).fit(X[:120], y[:120] + 5)
    again = rbfit.refit(model, X[:120], y[:120] + 5)
    for found, expected in zip(
        *(m.predict(X, return_std=True) for m in (again, model)), strict=True
    ):
        assert_allclose(found, expected, atol=1e-5)
    assert_allclose(again.sigma_, model.sigma_)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_member_is_solved_again(classes, every_member, tmp_path):
    X, y = mixed_rows(1200, seed=0)
    X = X.drop(columns="empty")
    y = np.digitize(y, [3.3, 4][: classes - 1]) if classes else y.to_numpy()
    (RBFClassifier if classes else RBFRegressor)().fit(X[:210], y[:210]).save(tmp_path / "m")
    model, method = rbfit.load(tmp_path / "m"), "predict_proba" if classes else "predict"
    assert len(model._model.ensemble.others) == 2
    before = getattr(model, method)(X[900:])
    same = rbfit.refit(model, X[:210], y[:210])
    assert_allclose(getattr(same, method)(X[900:]), before, atol=0.02 if classes else 2e-3)

    more, truth = rbfit.refit(model, X[:900], y[:900]), np.eye(3)[y, :classes] if classes else y
    assert rmse(getattr(more, method)(X[900:]), truth[900:]) < rmse(before, truth[900:])
    assert_array_equal(getattr(model, method)(X[900:]), before)


def test_it_equals_a_fit_with_the_held_values():
    X, y = wave(200)
    weights, plain = np.linspace(0.5, 1.5, 200), {"kernel": "matern52", "scale": "none"}
    model = RBFRegressor(**plain, widths="shared").fit(X[:100], y[:100])
    fresh = RBFRegressor(**plain, sigma=model.sigma_[0], alpha=model.alpha_[0]).fit(X, y, weights)
    found = rbfit.refit(model, X, y, weights).predict(X / 2, return_std=True)
    assert_allclose(found, fresh.predict(X / 2, return_std=True), atol=1e-8)


def test_rows_beyond_the_old_range_are_told_apart(rng):
    X = np.sort(rng.uniform(0, 9, (300, 1)), axis=0)
    y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=300)
    model = RBFRegressor(kernel="matern32", scale="rank").fit(X[:200], y[:200])
    assert rmse(rbfit.refit(model, X, y).predict(X[200:]), y[200:]) < 0.15


def test_a_model_without_skill_keeps_its_constant(rng):
    X, y = rng.normal(size=(100, 3)), 7 + rng.normal(size=100)
    with pytest.warns(RBFitWarning, match="no validated skill"):
        model = RBFRegressor().fit(X, y)
    assert_allclose(rbfit.refit(model, X, y + 0.5).predict(X), model.predict(X) + 0.5, atol=1e-5)


@pytest.mark.slow
def test_rows_that_the_first_fit_does_not_suit_get_a_warning(houses):
    model = RBFRegressor().fit(houses, "price")
    with pytest.warns(RBFitWarning, match="disagree with the old model"):
        rbfit.refit(model, houses.assign(price=100 * houses["price"]), "price")


@pytest.mark.filterwarnings("ignore::rbfit.RBFitWarning")
def test_a_model_of_the_first_format_gains_a_deviation():
    model = rbfit.load(RELEASED / "format1" / "blend.rbfit")
    X, y = mixed_rows(220, seed=0)
    values, deviations = rbfit.refit(model, X, y).predict(X, return_std=True)
    assert rmse(values, model.predict(X)) < 0.05
    assert (deviations > 0).all()


@pytest.mark.slow
def test_what_it_cannot_take_is_named():
    X, y = wave(60)
    model = RBFRegressor(kernel="gaussian").fit(X, y)
    with pytest.raises(InputError, match="compressed"):
        rbfit.refit(rbfit.compress(model, X, y, n_prototypes=5), X, y)
    with pytest.raises(InputError, match="For streams"):
        rbfit.refit(model, pl.from_pandas(pd.DataFrame(X, columns=list("abc"))).lazy(), y)
