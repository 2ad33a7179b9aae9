"""Cyclic columns, and places on the Earth."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import in_onnx
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*one place on the sphere")
PERIODS = {"wind": 360}


def on_sphere(rows):
    east, north = np.radians(rows[["lon", "lat"]].to_numpy()).T
    return np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def globe(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"lon": rng.uniform(-180, 180, n), "wind": rng.uniform(0, 360, n)})
    X["lat"] = np.degrees(np.arcsin(rng.uniform(-1, 1, n)))
    y = np.sin(on_sphere(X) @ [1, 3, 2]) + np.sin(np.radians(X["wind"]))
    return X, y + rng.normal(0, 0.1, n)


def test_a_place_is_a_point_on_the_sphere():
    (X, y), (new, _) = globe(80), globe(20, 1)
    given = {"kernel": "gaussian", "sigma": 0.3, "alpha": 0.1, "scale": "none", "trend": "none"}
    model = RBFRegressor(coordinates=("lon", "lat"), target_transform="none", **given)
    kernel, (A, B) = RBF(0.6), map(on_sphere, (X, new))
    expected = kernel(B, A) @ np.linalg.solve(kernel(A) + 0.1 * np.eye(80), y)
    assert_allclose(model.fit(X[["lat", "lon"]], y).predict(new), expected, atol=1e-9)
    assert_allclose(model.widths_, np.full((1, 2), np.degrees(0.6)))


def test_a_period_gives_the_periodic_kernel(rng):
    x, new, y = rng.uniform(-50, 50, (30, 1)), rng.uniform(0, 99, (9, 1)), rng.normal(size=30)
    given = {"kernel": "gaussian", "sigma": 0.3, "alpha": 0.1, "scale": "none", "trend": "none"}
    model, kernel = (
        RBFRegressor(periods={0: 24}, target_transform="none", **given),
        ExpSineSquared(0.6, 24),
    )
    expected = kernel(new, x) @ np.linalg.solve(kernel(x) + 0.1 * np.eye(30), y)
    assert_allclose(model.fit(x, y).predict(new), expected, atol=1e-9)
    assert_allclose(model.widths_, [[0.6 * 24 / (2 * np.pi)]])


@pytest.mark.slow
@pytest.mark.parametrize("classifies", [False, True])
def test_no_member_has_an_edge(classifies, every_member, tmp_path):
    (X, y), (new, truth) = globe(), globe(200, 1)
    X.loc[::40, "wind"], X.loc[::50, "lon"], X.loc[::70, "lat"] = np.nan, np.nan, np.nan
    y, truth = (y > 0, truth > 0) if classifies else (y, truth)
    with pytest.warns(RBFitWarning, match="'lon' and 'lat' are one place on the sphere"):
        model = (RBFClassifier if classifies else RBFRegressor)(periods=PERIODS).fit(X, y)
    assert {part.member for part in model._model.ensemble.recipe.parts} > {"trees", "additive"}
    assert model.score(new, truth) > 0.85
    scores = model.decision_function if classifies else model.predict
    methods = [scores, model.novelty, *([] if classifies else [model.predict_interval])]
    for first, second in [
        ({"lon": -180 + 1e-7}, {"lon": 180 - 1e-7}),
        ({"lon": -20}, {"lon": 340}),
        ({"wind": 1e-7}, {"wind": 720 - 1e-7}),
        ({"lat": 90}, {"lat": 90, "lon": 7}),
        ({"lat": -90}, {"lat": -90, "lon": 7}),
    ]:
        for method in methods:
            assert_allclose(method(new.assign(**first)), method(new.assign(**second)), atol=1e-3)
    model.save(tmp_path / "m")
    assert_allclose(rbfit.load(tmp_path / "m").novelty(X), model.novelty(X))
    far = X.assign(lon=X["lon"] + 360, wind=X["wind"] - 720)
    expected = model.predict_proba(X) if classifies else model.predict(X)[:, None]
    assert_allclose(in_onnx(model, far, tmp_path)[-1], expected, atol=1e-3)
    why = rbfit.explain(model, new[:5])
    assert_allclose(why.base + why.contributions.sum(axis=1), scores(new[:5]), atol=1e-6)
    assert_array_equal(why.contributions[:, 0], why.contributions[:, 2])
    assert model.feature_importances_.min() > 0.1
    assert rbfit.refit(model, far, y).score(new, truth) > 0.85
    assert rbfit.compress(model, X, y, 60).score(new, truth) > 0.8


@pytest.mark.parametrize("kernel", ["matern52", "thin_plate_spline", "linear"])
def test_gradients_are_by_degrees(kernel):
    (X, y), (new, _) = globe(100), globe(10, 1)
    model = RBFRegressor(kernel=kernel, periods=PERIODS).fit(X, y)
    steps = [model.predict(new + h) - model.predict(new - h) for h in 1e-3 * np.eye(3)]
    assert_allclose(model.gradient(new), np.transpose(steps) / 2e-3, atol=1e-6)


@pytest.mark.parametrize("middle", [-100, 180])
def test_a_region_keeps_its_axes_however_it_is_written(middle):
    X, y = globe(100)
    X = X.assign(lon=middle + X["lon"] / 20, lat=40 + X["lat"] / 20)
    plain = RBFRegressor(kernel="matern32", coordinates=None).fit(X, y)
    other = X.assign(lon=(X["lon"] + 180) % 360 - 180 if middle > 0 else X["lon"] + 360)
    for training, asked in [(X, X), (X, other), (other, X)]:
        model = RBFRegressor(kernel="matern32").fit(training, y)
        assert_allclose(model.predict(asked), plain.predict(X), atol=1e-4)
        assert_allclose(model.widths_, plain.widths_, rtol=1e-3)
    with pytest.warns(RBFitWarning, match="outside the training range"):
        model.predict(X.assign(lon=X["lon"] + 50))


@pytest.mark.parametrize(
    ("names", "is_place"),
    [
        (("Longitude", "LATITUDE"), True),
        (("pickup_lng", "pickup_lat"), True),
        (("decimalLongitude", "decimalLatitude"), True),
        (("long (deg)", "lat (deg)"), True),
        (("pickup_lon", "dropoff_lat"), False),
        (("longevity", "latency"), False),
        (("lat", "lon"), False),  # by their ranges
    ],
)
def test_names(names, is_place):
    X, y = globe(30)
    model = RBFRegressor(kernel="laplace").fit(X[["lon", "lat"]].set_axis(names, axis=1), y)
    assert bool(model._encoder.places) == is_place


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"coordinates": ("lat", "lon")}, "a longitude and then a latitude"),
        ({"coordinates": "lon"}, "must be 'auto', None, or"),
        ({"coordinates": ("lon", "lon")}, "is named by"),
        ({"periods": {"wind": 0}}, "positive numbers"),
        ({"periods": {"sun": 24}}, "no such column"),
        ({"periods": PERIODS, "monotonic_cst": {"wind": 1}}, "by monotonic_cst and by periods"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        RBFRegressor(**given).fit(*globe(30))


@pytest.mark.slow
def test_a_stream(small_memory, small_experts):
    (X, y), (new, truth) = globe(3000), globe(200, 1)
    model = RBFRegressor(periods=PERIODS).fit(pl.from_pandas(X.assign(y=y)).lazy(), "y")
    assert model.score(new.assign(wind=new["wind"] + 360), truth) > 0.97


@pytest.mark.slow
def test_the_command_line(run):
    X, y = globe(200)
    X.assign(y=y).to_csv("data", index=False)
    with warnings.catch_warnings(action="always"):
        done = run("fit data --target y --periods wind:360 -o m --report r.html")
    assert "  longitude: lon\n  cyclic: wind\n  latitude: lat" in done.out
    assert "Map of the deviation" in Path("r.html").read_text()
    assert "lon: longitude of a place on the sphere" in run("inspect m").out
    found = json.loads(run("fit data --target y --coordinates none --kernel linear --json").out)
    assert set(found["read_as"].values()) == {"number"}
    assert "COLUMN:PERIOD" in run("fit data --target y --periods wind", code=2).err
