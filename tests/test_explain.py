"""Shapley contributions, against their definition."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbfit
from rbfit import RBFClassifier, RBFRegressor
from rbfit.shapley import products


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
    X, y = table(rng, 300)
    X["shop"] = [f"s{k % 70}" for k in rng.permutation(300)]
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
