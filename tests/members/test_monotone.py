"""`monotonic_cst` holds for every row, on every route and after every step."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from onnx_runs import in_onnx
from scipy.optimize import minimize
from sklearn.isotonic import isotonic_regression

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.compute import leaf_order
from rbfit.kernels.splines import Splines
from rbfit.solvers.monotone import projected

SIGNS = {"up": 1, "down": -1}
pytestmark = pytest.mark.filterwarnings("ignore::rbfit.RBFitWarning")


def book(n=400, seed=0):
    """The truth breaks both constraints in places, and by way of other columns too."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["up", "down", "free"])
    X["kind"] = rng.choice(list("abc"), n)
    y = X["up"] + np.sin(3 * X["up"]) + X["up"] * X["free"] + np.sin(2 * X["free"])
    y += X["down"] * np.where(X["kind"] == "a", 0.5, -1.5) + 0.5 * X["up"] * X["down"]
    for name in X:
        X[name] = X[name].mask(rng.random(n) < 0.04)
    return X, y + rng.normal(0, 0.3, n)


def worst_step(predict, X=None):
    """The largest move against a constraint in sweeps, as a share of the predictions' size."""
    X, rng = book(60, seed=1)[0] if X is None else X, np.random.default_rng(0)
    X, found = X.assign(free=X["free"] * rng.choice([1, 1, 5], len(X))), []
    grid = np.r_[-1e6, np.sort(rng.normal(0, 1.5, 120)), 1e6]
    for name, sign in SIGNS.items():
        swept = X.loc[X.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(X))})
        values = np.asarray(predict(swept.reset_index(drop=True))).reshape(len(X), len(grid), -1)
        assert np.ptp(values, axis=1).max() > 0
        found.append((-sign * np.diff(values, axis=1)).max() / np.abs(values).max())
    return max(found)


def outputs(model):
    is_classifier = isinstance(model, RBFClassifier)
    return (lambda X: model.predict_proba(X)[:, 1]) if is_classifier else model.predict


def assert_monotone(model, X=None):
    assert worst_step(outputs(model), X) < 1e-13


def test_the_sweep_finds_what_a_free_model_breaks():
    assert worst_step(RBFRegressor(kernel="laplace").fit(*book(150)).predict) > 0.01


def test_the_projection_is_the_constrained_optimum(rng):
    columns, ends = np.array([0, 0, 0, 1, 1]), np.array([[0, 0, 1, 0, 1], [2, 1, 2, 1, 2.0]])
    splines = Splines(columns, ends, rng.random(5), np.array([[1, 2, 1, 2], [3, 3, 4, 4]]))
    corners = np.reshape(np.meshgrid(*[np.arange(3.0)] * 2, indexing="ij"), (2, -1)).T
    at = splines(corners).reshape(3, 3, -1)
    rises = np.r_[np.diff(at, axis=0).reshape(6, -1), -np.diff(at, axis=1).reshape(6, -1)]
    L, free = np.tril(rng.normal(size=(10, 10))) + 4 * np.eye(10), rng.normal(size=10)
    expected = minimize(
        lambda w: np.square((w - free) @ L).sum(),
        np.zeros(10),
        constraints={"type": "ineq", "fun": lambda w: rises @ w},
        tol=1e-12,
    ).x
    assert (rises @ free).min() < -0.1
    found = projected(splines, np.array([1, -1]), free, np.linalg.inv(L))
    assert_allclose(found, expected, atol=1e-3)
    assert (rises @ found).min() > 0


def test_the_leaves_of_one_column_get_their_isotonic_regression(rng):
    thresholds, pairs = np.array([4.0, 2, 6, 1, 3, 5, 7]), np.empty((32, 2), np.intp)
    count = leaf_order.ordered_leaves(np.zeros(7, np.int32), thresholds, np.ones(1), pairs)
    assert count == 28
    values, weights = np.array([1.0, 0, 2, 5, 3, 4, 9, 8]), rng.uniform(1, 2, 8)
    expected = isotonic_regression(values, sample_weight=weights)
    leaf_order.pool_violators(pairs[:count], values, weights, np.arange(8))
    assert_allclose(values, expected)


def test_leaves_that_no_row_can_move_between_are_free():
    given = np.array([0, 1, 1], np.int32), np.zeros(3), np.array([-1.0, 0])
    count = leaf_order.ordered_leaves(*given, pairs := np.empty((8, 2), np.intp))
    assert pairs[:count].tolist() == [[2, 0], [3, 1]]


@pytest.mark.slow
@pytest.mark.parametrize("classifies", [False, True])
def test_every_member_and_every_later_step(classifies, every_member, tmp_path):
    (X, y), (more, of_more) = book(), book(500, seed=2)
    y, of_more = (y > 0, of_more < 0) if classifies else (y, -of_more)
    model = (RBFClassifier if classifies else RBFRegressor)(monotonic_cst=SIGNS).fit(X, y)
    assert {part.member for part in model._model.ensemble.recipe.parts} > {"trees", "additive"}
    assert_monotone(model)
    model.save(tmp_path / "m")
    assert_monotone(loaded := rbfit.load(tmp_path / "m"))
    assert loaded.monotonic_cst == SIGNS
    assert_monotone(rbfit.refit(loaded, more, of_more))
    assert worst_step(lambda rows: in_onnx(model, rows, tmp_path)[-1][:, -1]) < 1e-13
    assert (np.nan_to_num(model.gradient(X)[:, :2]) * [1, -1] >= -1e-12).all()
    why = rbfit.explain(model, X[:3])
    scores = model.decision_function(X[:3]) if classifies else model.predict(X[:3])
    assert_allclose(why.base + why.contributions.sum(axis=1), scores, atol=1e-6)
    with pytest.raises(InputError, match="compress cannot keep the model's monotonic_cst"):
        rbfit.compress(model, X, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        *({"loss": loss} for loss in ["poisson", "gamma", rbfit.Tweedie(1.5), "huber"]),
        *({"target_transform": own} for own in ["log", rbfit.ExpTarget(-0.3), "none"]),
        *({"kernel": own} for own in ["gaussian", "linear", "polynomial", "cubic", "box"]),
        {"kernel": "matern52", "widths": "full"},
        {"kernel": "laplace", "cv": "loo"},
        {"trend": "quadratic"},
        {"penalty": "l1", "prototypes": 30, "selection": "kmeans"},
        {"time_budget": 600},
    ],
    ids=str,
)
def test_other_losses_and_forms(given):
    (X, y), (new, truth) = book(200), book(seed=3)
    model = RBFRegressor(monotonic_cst=SIGNS, **given).fit(X, np.exp(y / 5))
    assert_monotone(model)
    assert model.score(new, np.exp(truth / 5)) > 0.2
    assert np.isfinite(model.predict(new, return_std=True)).all()


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_named_losses_of_classes(loss):
    (X, y), (new, truth) = book(200), book(seed=3)
    model = RBFClassifier(kernel="matern32", loss=loss, monotonic_cst=[1, -1, 0, 0]).fit(X, y > 0)
    assert_monotone(model)
    assert model.score(new, truth > 0) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(("route", "n"), [("iterative", 2200), ("local", 2200), ("nystrom", 6200)])
def test_the_routes_of_large_tables(route, n, fit_by):
    (X, y), (new, truth) = book(n), book(seed=3)
    model = fit_by(route, RBFRegressor(kernel="matern32", monotonic_cst=SIGNS), X, y)
    assert_monotone(model)
    assert model.score(new, truth) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"prototypes": 50}, {"prototypes": 50, "backend": "dask"}])
def test_a_stream(given, small_memory, small_experts):
    distributed = pytest.importorskip("distributed")
    (X, y), (new, truth) = book(3000), book(seed=3)
    with distributed.Client(
        host="127.0.0.1", processes=False, protocol="tcp", n_workers=1, dashboard_address=None
    ):
        model = RBFRegressor(monotonic_cst=SIGNS, **given)
        model.fit(pl.from_pandas(X.assign(y=y)).lazy(), "y").set_params(backend="cpu")
    assert_monotone(model)
    assert model.score(new, truth) > 0.6


@pytest.mark.slow
def test_a_forecast():
    X, y = book(700)
    X["date"] = pd.date_range("2020", periods=700)
    model = RBFRegressor(monotonic_cst=SIGNS).fit(X, y + X.index / 20)
    assert model._model.forecast.terms[0].trees is not None
    assert_monotone(model, book(60, seed=1)[0].assign(date=pd.Timestamp("2022-01-01")))


@pytest.mark.parametrize("n", [2, 3, 10, 60])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_one_column_and_few_rows(n, n_targets, rng):
    x, grid = np.linspace(0, 3, n)[:, None], np.linspace(-1, 4, 200)[:, None]
    model = RBFRegressor(monotonic_cst=[1]).fit(x, x**2 + rng.normal(0, 0.1, (n, n_targets)))
    assert np.diff(model.predict(grid), axis=0).min() > -1e-12
    assert n < 10 or np.abs(model.predict(x) - x**2).max() < 0.5


def test_a_constant_column():
    X, y = book(100)
    model = RBFRegressor(monotonic_cst={"up": 1}).fit(X.assign(up=2.0), y)
    assert_allclose(model.predict(X), model.predict(X.assign(up=9.0)))


def test_it_says_what_a_wrong_sign_costs(rng):
    X = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "idle"])
    y = X["a"] + 0.7 * X["b"] + rng.normal(size=500)
    with warnings.catch_warnings(record=True, action="always", category=RBFitWarning) as caught:
        RBFRegressor(kernel="linear", monotonic_cst=[1, -1, 1]).fit(X, y)
    (message,) = (str(each.message) for each in caught)
    assert "that 'b' is decreasing" in message
    assert 35 < float(message.split("about ")[1].split("%")[0]) < 65  # 0.7² over a noise of 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"monotonic_cst": {"kind": 1}}, "'kind' holds categories"),
        ({"monotonic_cst": {"upp": 1}}, "'upp', and X has no such column"),
        ({"monotonic_cst": {"up": 2}}, "1, 0 or -1"),
        ({"monotonic_cst": "up"}, "1, 0 or -1"),
        ({"monotonic_cst": [1, 0]}, "2 values, and X has 4"),
        ({"monotonic_cst": SIGNS, "alpha": 0}, "alpha=0"),
        ({"monotonic_cst": SIGNS, "precision": "single"}, "precision"),
        ({"monotonic_cst": SIGNS, "offset": "up"}, "by monotonic_cst and by offset"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        RBFRegressor(**given).fit(*book(50))


def test_refusals_for_classes():
    X, y = book(60)
    with pytest.raises(InputError, match="two classes, and there are 3"):
        RBFClassifier(monotonic_cst=SIGNS).fit(X, np.arange(60) % 3)
    with pytest.raises(InputError, match="'hinge' takes no monotonic_cst"):
        RBFClassifier(monotonic_cst=SIGNS, loss="hinge").fit(X, y > 0)


@pytest.mark.slow
def test_the_command_line(run):
    X, y = book(200)
    X.assign(y=y).to_csv("data", index=False)
    run("fit data --target y --increasing UP --decreasing down -o m --report r.html")
    assert_monotone(rbfit.load("m"))
    assert "down: number, constrained to be decreasing" in run("inspect m").out
    assert "Effect of up (held increasing)" in Path("r.html").read_text()
    assert "both" in run("fit data --target y --increasing up --decreasing up", code=2).err
