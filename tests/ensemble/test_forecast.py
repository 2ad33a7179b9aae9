"""Rows later than those of training, and rows of new subjects."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import in_onnx
from sklearn.model_selection import TimeSeriesSplit

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.members.time.regression import Priors, Regression
from rbfit.planning.splits import forward_splits


def rmse(model, rows):
    return np.sqrt(np.mean(np.square(model.predict(rows) - rows["y"])))


def covered(model, rows):
    low, high = model.predict_interval(rows).T
    return np.mean((low <= rows["y"]) & (rows["y"] <= high))


def halves(rows, column="date"):
    is_early = rows[column] <= rows[column].quantile(0.8)
    return rows[is_early], rows[~is_early]


def monthly(seed=0, n=150):
    """A rise and a season, with noise of 0.5."""
    t, noise = np.arange(n), np.random.default_rng(seed).normal(0, 0.5, n)
    y = 50 + 0.3 * t + 4 * np.sin(2 * np.pi * t / 12) + noise
    return pd.DataFrame({"date": pd.date_range("2005", periods=n, freq="MS"), "y": y})


def shops(n_shops=3, n_days=500, seed=0):
    """Each grows, has a week and a peak on each 1st, and sells less when dear. The noise is 2%."""
    rng, days = np.random.default_rng(seed), pd.date_range("2021", periods=n_days)
    shop, day = np.tile(np.arange(n_shops), n_days), np.repeat(np.arange(n_days), n_shops)
    rows = pd.DataFrame({"date": days[day], "shop": [f"s{k}" for k in shop]})
    rows["price"] = rng.uniform(1, 2, len(rows))
    effects = 0.3 * (days.day_of_week[day] >= 5) + 0.5 * (days.day[day] == 1) - 0.4 * rows["price"]
    return rows.assign(
        y=(50 + 20 * shop) * np.exp(day / 900 + effects + rng.normal(0, 0.02, len(day)))
    )


@pytest.fixture(scope="module")
def sales():
    train, test = halves(shops())
    return RBFRegressor().fit(train, "y"), train, test


def test_the_regression_is_the_bayesian_one(rng):
    own, shared, y = rng.normal(size=(60, 3)), rng.normal(size=(60, 2)), rng.normal(size=(60, 1))
    weights, series = rng.uniform(1, 2, 60), np.split(np.arange(60), [30, 45])
    priors = Priors(np.array([0, 1, 1, 2, 2]), np.array([np.inf, 1, 1]))
    regression = Regression(lambda rows: (own[rows], shared[rows]), series, weights, priors)
    found = regression.fit(y := y + own[:, 1:2] + shared[:, :1])
    Z = np.hstack([*(own * np.isin(np.arange(60), rows)[:, None] for rows in series), shared])
    penalties = regression.noise / regression.variance[[0, 1, 1] * 3 + [2, 2]]
    expected = np.linalg.solve(Z.T * weights @ Z + np.diag(penalties), Z.T * weights @ y)
    assert_allclose(np.r_[found[0].ravel(), found[1].ravel()], expected.ravel(), atol=1e-8)


def test_folds_look_only_forward(rng):
    times, groups = rng.integers(40, size=500).astype(float), rng.integers(12, size=500)
    times[::50] = np.nan
    for own in (None, groups):
        splits = forward_splits(times, own)
        assert len(splits) == 4
        assert all(times[train].max() < times[test].min() for train, test in splits)
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


@pytest.mark.parametrize("given", [{}, {"order_by": "date"}, {"cv": TimeSeriesSplit()}])
def test_the_rise_and_the_season_go_on(given):
    train, test = halves(monthly())
    assert rmse(RBFRegressor(**given).fit(train, "y"), test) < 0.9


def test_rows_among_the_training_dates_predict_as_without_an_order():
    rows = monthly()
    train, between = rows[::2], rows[1:-1:2]
    dated, plain = (RBFRegressor(order_by=own).fit(train, "y") for own in ("auto", None))
    assert_array_equal(dated.predict(between), plain.predict(between))
    assert_array_equal(dated.predict_interval(between), plain.predict_interval(between))
    assert plain._model.forecast is None


@pytest.mark.parametrize("order_by", ["year", 1])
def test_a_number_gives_the_time(rng, order_by):
    rows = pd.DataFrame({"x": rng.normal(size=60), "year": 1960 + np.arange(60)})
    train, test = halves(rows.assign(y=rows["year"] + rows["x"] + rng.normal(0, 0.3, 60)), "year")
    model = RBFRegressor(order_by=order_by).fit(train, "y")
    assert rmse(model, test) < 0.8
    ahead = test.assign(year=test["year"] + 0.3)[["x", "year"]]
    steps = [model.predict(ahead.add([0, h])) for h in (-1e-4, 1e-4)]
    assert_allclose(model.gradient(ahead)[:, 1], (steps[1] - steps[0]) / 2e-4, rtol=1e-3)


@pytest.mark.parametrize("n", [4, 5, 6, 10])
def test_a_handful_of_years(n):
    model = RBFRegressor(order_by=0).fit(np.arange(n)[:, None], 10.0 + 2 * np.arange(n))
    assert 8 + 2 * n - 1 <= model.predict([[n]])[0] <= 10 + 2 * n + 0.1


@pytest.mark.parametrize(
    ("order_by", "message"),
    [("when", "no such column"), ("shop", "holds text"), (7, "0 to 2"), (1.5, "name or position")],
)
def test_an_order_that_is_none(order_by, message):
    with pytest.raises(InputError, match=message):
        RBFRegressor(order_by=order_by).fit(shops(n_days=20), "y")


@pytest.mark.slow
def test_a_level_that_only_wanders_gets_no_trend():
    ratios, shares = [], []
    for seed in range(12):
        rows = monthly(n=100).assign(y=np.random.default_rng(seed).normal(size=100).cumsum())
        train, test = halves(rows)
        model = RBFRegressor().fit(train, "y")
        ratios.append(rmse(model, test) / np.sqrt(np.mean((test["y"] - train["y"].iloc[-1]) ** 2)))
        shares.append(covered(model, test))
        first, last = np.diff(model.predict_interval(test))[[0, -1], 0]
        assert last > first
    assert np.exp(np.log(ratios).mean()) < 1.15
    assert np.mean(shares) > 0.8


@pytest.mark.slow
def test_series_their_peaks_and_other_columns(sales):
    model, _, test = sales
    assert np.abs(model.predict(test) / test["y"] - 1).mean() < 0.03
    firsts = test[test["date"].dt.day == 1]
    assert_allclose(model.predict(firsts), firsts["y"], rtol=0.08)
    assert covered(model, test) > 0.8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'shop' is unlike")
def test_a_new_series_is_like_the_others(sales):
    model, _, test = sales
    middle = test[test["shop"] == "s1"]
    assert_allclose(model.predict(middle.assign(shop="new")), middle["y"], rtol=0.25)
    assert covered(model, test.assign(shop="new")) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("form", ["many", "numbers", "two columns"])
def test_ways_to_name_a_series(form):
    rows = shops(80 if form == "many" else 12, 60).query("date.dt.day > 1")
    number = rows["shop"].str[1:].astype(int)
    if form != "many":
        split = {"shop": number % 3, "item": (number // 3).map("i{}".format)}
        rows = rows.assign(**{"shop": number} if form == "numbers" else split)
    train, test = halves(rows)
    model = RBFRegressor().fit(train, "y")
    assert len(model._model.forecast.series) == number.nunique()
    assert np.abs(model.predict(test) / test["y"] - 1).mean() < 0.04


@pytest.mark.slow
def test_a_fixed_holiday_and_a_drifting_week(rng):
    dates = pd.date_range("2015", "2021-12-31")
    is_holiday = (dates.month == 7) & (dates.day == 4)
    weekend = np.linspace(8, -2, len(dates)).clip(0) * (dates.day_of_week >= 5)
    rows = pd.DataFrame(
        {"date": dates, "y": weekend - 20 * is_holiday + rng.normal(size=len(dates))}
    )
    train, test = rows[dates.year < 2021], rows[dates.year == 2021]
    model = RBFRegressor().fit(train, "y")
    assert model.predict({"date": "2021-07-04"})[0] < -12
    assert rmse(model, test) < 1.3


@pytest.mark.slow
def test_it_says_when_a_horizon_was_not_validated(sales):
    model, _, test = sales
    far = test.assign(date=test["date"] + pd.Timedelta(days=900))
    for rows in (far, far[:1]):
        with pytest.warns(RBFitWarning, match="after 2022-06-0.* further ahead than"):
            widths = np.diff(model.predict_interval(rows))
    assert widths[0] > 2 * np.diff(model.predict_interval(test[:1]))[0]


@pytest.mark.slow
def test_the_first_day_past_the_validated_ones_is_named_alone_too(sales):
    model, _, test = sales
    day = (forecast := model._model.forecast).clock.last + forecast.longest + 1
    first = test[:1].assign(date=pd.to_datetime(day, unit="D"))
    for rows in (pd.concat([first, first]), first):
        with pytest.warns(RBFitWarning, match="further ahead than"):
            model.predict(rows)


@pytest.mark.slow
def test_a_forecast_is_saved_exported_explained_and_compressed(sales, tmp_path):
    model, train, test = sales
    rows = pd.concat([train[-5:], test[::10], test[:1].assign(shop="new")])
    model.save(tmp_path / "m")
    loaded, predicted = rbfit.load(tmp_path / "m"), model.predict(rows)
    assert_array_equal(loaded.predict_interval(rows), model.predict_interval(rows))
    assert_allclose([model.predict(rows[k : k + 1])[0] for k in range(len(rows))], predicted, 1e-5)
    assert_allclose(in_onnx(model, rows, tmp_path)[0][:, 0], predicted, rtol=1e-5)
    found = rbfit.explain(model, rows)
    assert_allclose(found.base + found.contributions.sum(axis=1), predicted, rtol=1e-6)
    assert np.corrcoef(found.contributions[:, 2], rows["price"])[0, 1] < -0.9
    small = rbfit.compress(model, train, "y", n_prototypes=30)
    assert rmse(small, test) < 1.5 * rmse(model, test)


@pytest.mark.parametrize(
    "given", [{}, {"loss": "poisson"}, {"target_transform": "log"}, {"loss": "huber"}]
)
def test_months_in_onnx_and_under_other_losses(tmp_path, given):
    train, test = halves(monthly(n=100))
    model = RBFRegressor(**given).fit(train, "y")
    assert rmse(model, test) < 1.2
    rows = pd.concat([train, test]).assign(date=lambda own: own["date"] + pd.offsets.MonthEnd())
    assert_allclose(in_onnx(model, rows, tmp_path)[0][:, 0], model.predict(rows), rtol=1e-6)


def test_a_refit_moves_the_start_of_the_forecast():
    rows = monthly(n=200)
    rows.loc[120:, "y"] += 15
    model = RBFRegressor().fit(rows[:110], "y")
    with warnings.catch_warnings(action="ignore"):
        new = rbfit.refit(model, rows[:185], "y")
        assert rmse(new, rows[185:]) < 3 < 10 < rmse(model, rows[185:])


def test_several_targets_weights_and_gaps_in_the_dates(rng):
    train, test = halves(monthly())
    train = train.assign(date=train["date"].mask(train.index % 20 == 3))
    model = RBFRegressor().fit(
        train[["date"]], np.c_[train["y"], -train["y"]], rng.uniform(1, 2, len(train))
    )
    assert_allclose(model.predict(test), np.c_[test["y"], -test["y"]], atol=3)
    deviations = model.predict(test, return_std=True)[1]
    assert (deviations[-1] > deviations[0]).all()
    assert (np.diff(model.predict_quantiles(test)) > 0).all()


def test_a_falling_count_stops_at_zero(rng):
    rows = monthly(n=60).assign(y=rng.poisson(np.linspace(60, 2, 60)))
    assert RBFRegressor().fit(rows, "y").predict({"date": "2011-03-01"})[0] >= 0


@pytest.mark.slow
def test_classes_that_drift(rng, tmp_path):
    n = 1500
    rows = pd.DataFrame({"date": pd.date_range("2018", periods=n), "x": rng.normal(size=n)})
    logits = 2 * rows["x"] + np.linspace(-4, 3, n) + 1.5 * (rows["date"].dt.day_of_week == 0)
    train, test = halves(rows.assign(y=rng.logistic(size=n) < logits))
    model = RBFClassifier().fit(train, "y")
    probabilities, truth = model.predict_proba(test), 1 / (1 + np.exp(-logits[test.index]))
    assert np.abs(probabilities[:, 1] - truth).mean() < 0.07
    assert model.predict_set(test)[np.arange(len(test)), test["y"].astype(int)].mean() > 0.85
    assert_allclose(in_onnx(model, test, tmp_path)[1], probabilities, atol=1e-5)


@pytest.mark.slow
def test_a_stream(small_memory):
    train, test = halves(shops(8))
    model = RBFRegressor().fit(pl.from_pandas(train).lazy(), "y")
    assert np.abs(model.predict(test) / test["y"] - 1).mean() < 0.05


@pytest.mark.slow
def test_dask():
    dd, distributed = pytest.importorskip("dask.dataframe"), pytest.importorskip("distributed")
    train, test = halves(monthly())
    with distributed.Client(
        host="127.0.0.1", processes=False, protocol="tcp", n_workers=1, dashboard_address=None
    ):
        model = RBFRegressor(backend="dask").fit(dd.from_pandas(train, npartitions=3), "y")
    assert rmse(model.set_params(backend="cpu"), test) < 0.9


def test_a_time_budget():
    train, test = halves(monthly())
    assert rmse(RBFRegressor(time_budget=600).fit(train, "y"), test) < 0.9


def test_the_forward_error_of_a_log_target_is_the_real_one():
    train, test = halves(shops(4, 40).query("date.dt.day > 1"))
    model = RBFRegressor(target_transform="log", trend="none").fit(train, "y")
    assert model._model.bounds is not None
    assert model._model.forecast.recalibration.error < 5 * rmse(model, test)


def test_the_date_that_ticks_evenly_is_the_time(rng):
    rows = monthly(n=40)
    rows.insert(0, "joined", rows["date"] - pd.to_timedelta(rng.integers(900, size=40), "D"))
    with pytest.warns(RBFitWarning, match="'date' is taken as the time.*'joined'"):
        assert RBFRegressor().fit(rows, "y")._model.forecast.time == 1


@pytest.mark.slow
def test_the_command_line_tests_the_latest_rows(run):
    monthly().to_csv("data", index=False)
    out = run("fit data --target y -o m --report r.html").out
    assert "tested on          date from 2015-01-01 to 2017-06-01" in out
    assert "naive forecast     rmse" in out
    assert "All of it was made from the rows up to 2014-12-01" in Path("r.html").read_text()
    assert "of the model after 2017-06-01" in run("inspect m").out
    summary = json.loads(run("fit data --target y --json").out)
    y = monthly()["y"].to_numpy()
    naive = np.sqrt(np.mean(np.square(y[120:] - np.resize(y[108:120], 30))))
    assert_allclose(summary["forecast"]["naive"]["error"], naive)
    assert summary["test"]["error"] < 0.9
    assert json.loads(run("fit data --target y --json --order-by none").out)["forecast"] is None
    Path("new").write_text("date\n2017-08-31\n2030-01-01\n")
    assert "1 of 2 row(s) lie after" in run("predict m new").err


def patients(seed, first=0, visits=5):
    """Each has an effect of its own, which its other columns give away but do not cause."""
    rng = np.random.default_rng(seed)
    each = pd.DataFrame({"patient_id": first + np.arange(300 // visits)})
    each[["age", "weight", "y"]] = rng.normal([50, 70, 0], [10, 10, 2], (len(each), 3))
    rows = each.loc[each.index.repeat(visits)].assign(dose=rng.uniform(0, 3, 300))
    return rows.assign(y=rows["y"] + rows["dose"] + rng.normal(0, 0.3, 300))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rbfit.RBFitWarning")
@pytest.mark.parametrize("seed", [7, 14])
def test_no_trend_is_followed_along_numeric_ids(seed):
    assert rmse(RBFRegressor().fit(patients(seed), "y"), patients(1, first=1000)) < 3


@pytest.mark.slow
@pytest.mark.parametrize(("as_text", "visits"), [(False, 5), (True, 5), (True, 3), (True, 2)])
def test_new_subjects(as_text, visits):
    train = patients(0, visits=visits)
    new = pd.concat([patients(seed, 1000 * seed) for seed in range(1, 6)])
    if as_text:
        train, new = (
            own.assign(patient_id=own["patient_id"].map("p{}".format)) for own in (train, new)
        )
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = RBFRegressor().fit(train, "y")
    assert any("'patient_id' holds IDs that repeat" in str(each.message) for each in caught)
    assert_allclose(model._model.subjects.recalibration.error, rmse(model, new), rtol=0.25)
    assert 0.8 < covered(model, new) < 0.98  # 60 subjects tell a quantile to about 4 points
    if visits > 2:  # or else the IDs are left out
        assert np.diff(model.predict_interval(train)).mean() < 2.5


@pytest.mark.slow
def test_subjects_on_the_command_line(run):
    patients(0).to_csv("data", index=False)
    assert json.loads(run("fit data --target y --json").out)["new_subjects"]["error"] > 1.6
    assert "on new subjects    rmse" in run("fit data --target y").out
    dropped = run("fit data --target y --drop patient_id --json -o m")
    assert "It serves as --group" in dropped.err
    assert json.loads(dropped.out)["test"]["high"] > 1.8
    assert covered(rbfit.load("m"), patients(1, 1000)) > 0.8
