"""The error in each segment, and the metrics that are better when higher."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import rbfit
from rbfit import InputError, RBFClassifier, RBFRegressor


def sales(rng, n, noise_in_the_east=1):
    X = pd.DataFrame({"size": rng.normal(size=n), "region": rng.choice(["n", "s", "e", "w"], n)})
    return X, 20 + 3 * X["size"] + rng.normal(size=n) * np.where(
        X["region"] == "e", noise_in_the_east, 1
    )


@pytest.fixture
def model(rng):
    return RBFRegressor(kernel="linear").fit(*sales(rng, 400))


def test_each_segment_equals_a_loop_by_hand(model, rng):
    X, y = sales(rng, 600, noise_in_the_east=2)
    weights = rng.uniform(1, 2, 600)
    found = rbfit.evaluate(model, X, y, sample_weight=weights, by="region")
    assert found.error == rbfit.evaluate(model, X, y, sample_weight=weights).error
    assert [name for name, own in found.segments.items() if own.is_worse] == ["e"]
    for name, rows in X.groupby("region").indices.items():
        own = found.segments[name]
        alone = rbfit.evaluate(model, X.iloc[rows], y[rows], sample_weight=weights[rows])
        assert (own.error, own.low, own.high) == pytest.approx((alone.error, alone.low, alone.high))
        low, high = model.predict_interval(X.iloc[rows]).T
        share = np.average(y[rows].between(low, high), weights=weights[rows])
        assert own.coverage.low < own.coverage.error == pytest.approx(share)


@pytest.mark.parametrize("metric", ["rmse", "zero_one"])
def test_many_segments_seldom_give_a_false_alarm(metric, rng):
    X = rng.normal(size=(60_000, 1))
    y = X[:, 0] + rng.standard_t(4, len(X))
    y, peer = (y, LinearRegression()) if metric == "rmse" else (y > 1, LogisticRegression())
    peer.fit(X, y)
    found = [
        rbfit.evaluate(peer, X[rows], y[rows], by=rng.integers(40, size=1000)).segments.values()
        for rows in np.split(np.arange(len(X)), 60)
    ]
    assert sum(any(own.is_worse for own in each) for each in found) <= 5


def test_ranges_dates_gaps_and_columns_that_are_no_input(rng):
    X, y = sales(rng, 200)
    peer = LinearRegression().fit(X[["size"]], y)
    assert set(rbfit.evaluate(peer, X, y, by="region").segments) == set("nsew")

    def sizes(by):
        return {
            k: own.rows for k, own in rbfit.evaluate(peer, X[["size"]], y, by=by).segments.items()
        }

    assert sizes(np.arange(200)) == {f"{k} to {k + 39}": 40 for k in range(0, 200, 40)}
    assert sizes([1, 2, np.nan, 2] * 50) == {1: 50, 2: 100, "(gap)": 50}
    assert sizes(pd.to_datetime(["2025-01-31", "2025-02-28"] * 100)) == {
        "2025-01-31": 100,
        "2025-02-28": 100,
    }
    assert sizes([None] * 200) == {"(gap)": 200}
    with pytest.raises(InputError, match="200 rows, but by has 2"):
        sizes([1, 2])


def test_a_segment_of_one_class_has_no_auc(rng):
    X, y = sales(rng, 300)
    model = RBFClassifier(kernel="linear").fit(X[:150], y[:150] > 20)
    found = rbfit.evaluate(model, X[150:], y[150:] > 20, "roc_auc", by=y[150:] > 22)
    assert [np.isnan(own.error) for own in found.segments.values()] == [False, True]
    assert "undefined" in str(found)
    json.dumps(found.as_json(), allow_nan=False)


@pytest.mark.parametrize("metric", ["r2", "mape", "accuracy", "f1", "f1 of three"])
def test_a_metric_equals_scikit_learns_and_its_interval_covers(metric, rng):
    X = rng.normal(size=(90_000, 1))
    y, weights = 10 + X[:, 0] + rng.normal(size=len(X)), rng.uniform(1, 3, len(X))
    function, peer, named = (
        getattr(metrics, f"{metric.split()[0]}_score", None),
        LinearRegression(),
        {},
    )
    if metric not in ("r2", "mape"):
        y, peer = np.digitize(y, [9, 11][metric != "f1 of three" :]), LogisticRegression()
        named = {"average": "macro"} if metric == "f1 of three" else {}
    function, metric = function or metrics.mean_absolute_percentage_error, metric.split()[0]
    truth = function(y, peer.fit(X, y).predict(X), sample_weight=weights, **named)
    assert rbfit.evaluate(peer, X, y, metric, sample_weight=weights).error == pytest.approx(truth)
    found = [
        rbfit.evaluate(peer, X[rows], y[rows], metric, sample_weight=weights[rows])
        for rows in np.split(np.arange(len(X)), 300)
    ]
    assert 0.85 < np.mean([own.low < truth < own.high for own in found]) < 0.96


def test_a_higher_r2_is_the_better_one(model, rng):
    X, y = sales(rng, 300)
    poor = RBFRegressor(kernel="linear", alpha=1e3).fit(*sales(rng, 100))
    found = rbfit.compare(model, poor, X, y, "r2")
    assert found.error == pytest.approx(model.score(X, y) - poor.score(X, y))
    assert "the first is better" in str(found)


@pytest.mark.parametrize(("metric", "message"), [("mape", "0 in 50 row"), ("r2", "y that varies")])
def test_an_undefined_metric_says_why(metric, message, model, rng):
    with pytest.raises(InputError, match=message):
        rbfit.evaluate(model, sales(rng, 50)[0], np.zeros(50), metric)


def test_the_command_line_agrees_with_python_and_with_fit(run, rng):
    for name in ("old", "new"):
        X, y = sales(rng, 300)
        rows = X.assign(y=y.mask(X.index == 7), clerk=rng.choice(["Ann", "Bo"], 300))
        rows.to_csv(name, index=False)
    fit = json.loads(
        run("fit old --target y --drop clerk --kernel linear --test new -o m --json").out
    )
    found = json.loads(run("evaluate m new --by Clerk --json").out)
    assert found["metrics"] == fit["metrics"] != {}
    expected = rbfit.evaluate(rbfit.load("m"), rows.dropna(), "y", by="clerk").segments
    assert {own["segment"]: own["error"] for own in found["segments"]} == pytest.approx(
        {name: own.error for name, own in expected.items()}
    )


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 2])
def test_the_report_points_out_a_worse_segment(noise, model, rng, tmp_path):
    rbfit.write_report(model, *sales(rng, 600, noise), path := tmp_path / "r.html")
    assert ("test rows (region: e)" in path.read_text()) == (noise > 1)
    assert ("clearly worse" in path.read_text()) == (noise > 1)


def test_a_label_that_the_model_lacks_is_named(run, rng):
    X, y = sales(rng, 100)
    RBFClassifier(kernel="linear").fit(X[:50], np.where(y[:50] > 20, "big", "small")).save("m")
    X.assign(y=np.where(y > 20, "large", "small"))[50:].to_csv("new", index=False)
    assert "does not know: ['large']" in run("evaluate m new --target y").err
