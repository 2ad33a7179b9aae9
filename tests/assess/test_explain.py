"""Shapley contributions, against their definition."""

import gc
import weakref
from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbfit
from rbfit import RBFClassifier, RBFRegressor
from rbfit.assess.explanation import explainer_of
from rbfit.shapley import controlled, products


def table(rng, n=160):
    """Correlated numbers, gaps and levels, with an effect of three columns together."""
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    X["b"] += X["a"]
    X["kind"] = rng.choice(["x", "y", "z"], n)
    y = X["a"] + np.sin(X["b"]) + np.tanh(X["a"] * X["c"]) * X["kind"].eq("x")
    X.loc[::13, "c"] = np.nan
    return X, (y + 0.3 * rng.normal(size=n)).to_numpy()


def brute_force(function, rows, background):
    size, found = rows.shape[1], 0
    for bits in product([False, True], repeat=size):
        mixed = pd.concat([background] * len(rows))
        for name in rows.columns[list(bits)]:
            mixed[name] = np.repeat(rows[name].to_numpy(), len(background))
        values = function(mixed)
        worths = values.reshape(len(rows), len(background), *values.shape[1:]).mean(axis=1)
        count = sum(bits)
        shares = [
            1 / comb(size - 1, count - 1) if bit else -1 / comb(size - 1, count) for bit in bits
        ]
        found = found + worths[..., None] * shares / size
    return found


def check(model, X, rows, tolerance):
    function = getattr(model, "decision_function", model.predict)
    why, deviation = rbfit.explain(model, rows), function(X).std(axis=0).min()
    assert why.columns == list(X.columns)
    assert_allclose(why.base + why.contributions.sum(axis=-1), function(rows), atol=1e-9)
    assert_allclose(why.base, function(X).mean(axis=0), atol=1e-9)
    misses = np.abs(why.contributions - brute_force(function, rows, X))
    assert misses.max() < tolerance * deviation
    assert np.all(misses < 5 * why.errors + 1e-6 * deviation)
    return why


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear"},
        {"kernel": "gaussian", "trend": "quadratic"},
        {"kernel": "laplace", "scale": "rank"},
        {"kernel": "box"},
    ],
    ids=str,
)
def test_sums_and_products_are_exact(parameters, rng):
    X, y = table(rng)
    X, y = pd.concat([X, X[:30]]), np.r_[y, y[:30]]  # repeated rows count twice
    check(RBFRegressor(**parameters).fit(X, y), X, table(rng, 4)[0], tolerance=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters", [{"kernel": rbfit.Polynomial(2)}, {"prototypes": 40}], ids=str
)
def test_synthetic_rows_stand_for_the_training_rows(parameters, rng):
    X, y = table(rng, 400)
    model, rows = RBFRegressor(**parameters).fit(X, y), table(rng, 4)[0]
    why = rbfit.explain(model, rows)
    assert_allclose(why.base + why.contributions.sum(axis=-1), model.predict(rows), atol=1e-9)
    assert_allclose(why.contributions, brute_force(model.predict, rows, X), atol=0.1 * y.std())


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("enumerated", [8, 0])
def test_every_member_of_the_blend(n_classes, enumerated, every_member, rng, monkeypatch):
    monkeypatch.setattr(products, "MAX_ENUMERATED_PLAYERS", enumerated)
    X, y = table(rng)
    model = RBFClassifier().fit(X, np.digitize(y, [-0.5, 1][: n_classes - 1]))
    assert len(model._model.ensemble.others) == 2
    why = check(model, X, table(rng, 4)[0], tolerance=0.025)
    assert why.contributions.shape == ((4, 4) if n_classes == 2 else (4, 3, 4))


def test_a_nonlinear_link_is_explained_in_the_users_units(rng):
    X, y = table(rng)
    model = RBFRegressor(kernel="matern32", loss="poisson").fit(X, rng.poisson(np.exp(y / 2)))
    check(model, X, table(rng, 4)[0], tolerance=0.025)


def test_a_row_is_explained_alike_in_any_batch_and_after_saving(rng, tmp_path):
    X, y = table(rng)
    X["empty"] = np.nan
    with pytest.warns(rbfit.RBFitWarning, match="left out"):
        model = RBFRegressor(kernel="matern32").fit(X, np.c_[y, -y])
    model.save(tmp_path / "m")
    together = rbfit.explain(model, X[:5]).contributions
    alone = rbfit.explain(rbfit.load(tmp_path / "m"), X.iloc[[3], ::-1]).contributions
    assert_allclose(alone[0], together[3], atol=1e-9)
    assert_array_equal(together[..., -1], 0)


def test_a_bounded_prediction_still_adds_up(rng):
    X = rng.normal(size=(100, 6))
    model = RBFRegressor().fit(X, X.sum(axis=1) + rng.normal(size=100))
    why = rbfit.explain(model, far := np.full((1, 6), 2.5))
    assert_allclose(why.base + why.contributions.sum(), model.predict(far))


@pytest.mark.slow
@pytest.mark.parametrize("enumerated", [8, 0])
def test_a_kernel_on_matching_levels(enumerated, every_member, rng, monkeypatch):
    monkeypatch.setattr(products, "MAX_ENUMERATED_PLAYERS", enumerated)
    X, y = table(rng, 430)
    X["shop"] = [f"s{k % 70}" for k in rng.permutation(430)]
    model = RBFRegressor().fit(X, y)
    (term,) = (term for term in model._model.kernels if term.basis.kernel.name == "matching")
    alone = replace(model._model.ensemble, members=((term,),))
    model._model = replace(model._model, ensemble=alone, bounds=None)
    check(model, X, X[:3], tolerance=0.025)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "gaussian", "widths": "full"},
        {"kernel": "thin_plate_spline"},
        {"kernel": "laplace", "widths": "full"},
        {"kernel": rbfit.Radial(lambda r: 1 / (1 + r**2))},
    ],
    ids=lambda parameters: getattr(parameters["kernel"], "name", parameters["kernel"]),
)
def test_other_kernels_are_sampled(parameters, rng):
    X, y = table(rng)
    why = check(RBFRegressor(**parameters).fit(X, y), X, table(rng, 4)[0], tolerance=0.025)
    assert why.errors.min() > 0


def methods(model):
    return [own.function for own in explainer_of(model._model, model._resources()).estimates]


@pytest.mark.parametrize("kernel", ["matern32", "inverse_multiquadric", "cubic"])
def test_a_few_gaussians_stand_for_a_kernel_and_far_rows_are_sampled(kernel, rng):
    X, y = table(rng)
    model, rows = RBFRegressor(kernel=kernel).fit(X, y), table(rng, 4)[0]
    check(model, X, rows, tolerance=0.015)
    (method,) = methods(model)
    assert method.product is not None
    far = rows.assign(a=25.0)
    why = rbfit.explain(model, far)
    misses = np.abs(why.contributions - brute_force(model.predict, far, X))
    assert np.all(misses < 4 * why.errors + 0.01 * y.std())


@pytest.mark.slow
def test_a_control_variate_leaves_no_bias(rng):
    X, y = table(rng, 300)
    model = RBFRegressor(kernel="matern52", widths="full", target_transform="log").fit(
        X, np.exp(y / 2)
    )
    check(model, X, table(rng, 6)[0], tolerance=0.025)
    assert isinstance(methods(model)[0], controlled.Controlled)


@pytest.mark.slow
def test_many_dependent_columns_agree_with_shap(rng):
    import shap

    X = rng.normal(size=(603, 10)) + rng.normal(size=(603, 1))
    y = np.tanh(X[:, 0] * X[:, 1]) + np.abs(X[:, 2] - X[:, 3]) + 0.2 * rng.normal(size=603)
    model = RBFRegressor(kernel="laplace").fit(X[3:], y[3:])
    exact = shap.ExactExplainer(model.predict, shap.maskers.Independent(X[3:], max_samples=600))
    assert_allclose(
        rbfit.explain(model, X[:3]).contributions, exact(X[:3]).values, atol=0.025 * y.std()
    )


def test_the_set_up_is_kept_for_one_model_and_freed_with_it(rng):
    X, y = table(rng)
    model = RBFRegressor(kernel="gaussian").fit(X, y)
    before, kept = rbfit.explain(model, X[:2]), weakref.ref(methods(model)[0])
    assert methods(model)[0] is kept()
    assert_allclose(
        rbfit.explain(model.fit(X, -y), X[:2]).contributions, -before.contributions, atol=1e-6
    )
    gc.collect()
    assert kept() is None


def test_a_frame_has_the_rows_index_and_a_level_for_each_class(rng):
    X, y = table(rng)
    model = RBFClassifier(kernel="linear").fit(
        X, np.array(["lo", "mid", "up"])[np.digitize(y, [-0.5, 1])]
    )
    why = rbfit.explain(model, rows := X[7:10])
    expected = pd.DataFrame(why.contributions[:, 1], rows.index, rows.columns)
    pd.testing.assert_frame_equal(why.to_frame()["mid"], expected)
