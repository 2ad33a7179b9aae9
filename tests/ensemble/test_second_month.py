"""A refit is a fit with the tuning left out."""

import json

import numpy as np
import pandas as pd
import pytest
from histories import covered, rmse, said, weekly_shops
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.feature_selection import RFE, SelectFromModel

import rbfit
from rbfit import InputError, RBFClassifier, RBFRegressor


def refit(*given, **named):
    return said(rbfit.refit, *given, **named)[0]


def loans(rng, n):
    rows = pd.DataFrame(rng.normal(size=(n, 2)), columns=["debt", "income"])
    is_bad = rng.random(n) < expit(rows["debt"] - 0.7 * rows["income"] - 1.6)
    return rows.assign(risk=np.where(is_bad, "Bad", "Good"))


@pytest.mark.slow
def test_corrected_labels_and_rows_of_one_class_keep_the_rate(rng):
    rows, fresh = loans(rng, 1000), loans(rng, 2000)
    model, corrected = RBFClassifier().fit(rows, "risk"), rows.copy()
    corrected.loc[rows.index[rows["risk"] == "Good"][:25], "risk"] = "Bad"
    for table in (corrected, pd.concat([rows, loans(rng, 60).assign(risk="Good")])):
        rate = refit(model, table, "risk").predict_proba(fresh)[:, 0].mean()
        assert rate == pytest.approx(np.mean(table["risk"] == "Bad"), abs=0.03)


def gauge_error(model):
    x = np.linspace(0.1, 5.9, 200)
    return rmse(model, pd.DataFrame({"x": x, "y": np.sin(x)}))


@pytest.mark.slow
def test_weights_come_from_the_same_column(rng, run):
    rows = pd.DataFrame({"x": rng.uniform(0, 6, 400), "w": rng.choice([0.001, 1], 400)})
    rows["y"] = np.sin(rows["x"]) + rng.normal(0, 0.1, 400) + 5 * (rows["w"] < 1)
    RBFRegressor().fit(rows[:300], "y", sample_weight="w").save("m")
    again = refit(rbfit.load("m"), rows, "y")
    assert gauge_error(again) < 0.2
    assert gauge_error(refit(again, rows, "y")) < 0.2
    rows.to_csv("all", index=False)
    run("refit m all -o m2")
    assert gauge_error(rbfit.load("m2")) < 0.2
    rows.drop(columns="w").to_csv("bare", index=False)
    assert "weights from the column 'w'" in run("refit m bare -o m3", code=2).err


@pytest.mark.parametrize("parameter", ["sample_weight", "groups"])
def test_weights_or_groups_that_had_no_name_are_needed_again(rng, parameter):
    X, given = rng.normal(size=(40, 1)), {parameter: 1 + np.arange(40) % 8}
    model = RBFRegressor(kernel="linear").fit(X, X[:, 0], **given)
    with pytest.raises(InputError, match=f"Give {parameter} for these rows too"):
        rbfit.refit(model, X, X[:, 0])
    assert_allclose(rbfit.refit(model, X, X[:, 0], **given).predict(X), model.predict(X))


@pytest.mark.slow
def test_groups_come_from_the_same_column(rng):
    def rows(first):
        each = pd.DataFrame({"who": first + np.arange(60), "x": rng.normal(size=60)})
        each = each.assign(y=each["x"] + rng.normal(size=60)).loc[each.index.repeat(5)]
        return each.assign(
            x=each["x"] + rng.normal(0, 1e-3, 300), y=each["y"] + rng.normal(0, 0.05, 300)
        )

    model = RBFRegressor().fit(old := rows(0), "y", groups="who")
    assert covered(refit(model, pd.concat([old, rows(60)]), "y"), rows(120)) > 0.78


@pytest.mark.slow
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_new_constraint_holds(rng, tmp_path, is_saved):
    rows = pd.DataFrame({"x": (x := rng.uniform(0, 10, 300))})
    rows["y"] = x / 2 + np.sin(2 * x) + rng.normal(0, 0.2, 300)
    model = RBFRegressor().fit(rows[:250], "y").set_params(monotonic_cst={"x": 1})
    if is_saved:
        model.save(tmp_path / "m")
        model = rbfit.load(tmp_path / "m")
    new, text = said(rbfit.refit, model, rows, "y")
    assert np.diff(new.predict({"x": np.linspace(0, 10, 300)})).min() > -1e-9
    assert "monotonic_cst" in text
    assert "tunes again" in text


def test_another_kernel_is_not_ignored(rng):
    X = rng.uniform(0, 6, (60, 1))
    model = RBFRegressor(kernel="linear").fit(X, y := X[:, 0] + 2 * np.sin(2 * X[:, 0]))
    new, text = said(rbfit.refit, model.set_params(kernel="gaussian"), X, y)
    assert "kernel has changed" in text
    assert new.score(X, y) > 0.99


@pytest.mark.slow
def test_the_forecast_follows_a_new_level(rng):
    rows = pd.DataFrame({"date": pd.date_range("2022", periods=490)})
    rows["price"] = rng.uniform(8, 12, 490)
    rows["y"] = 100 - 5 * rows["price"] + rng.normal(0, 2, 490) + 30 * (rows.index >= 400)
    model = refit(RBFRegressor().fit(rows[:400], "y"), rows[:430], "y")
    assert rmse(model, rows[430:460]) < 4
    assert rmse(refit(model, rows[:460], "y"), rows[460:]) < 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [{}, {"kernel": "gaussian"}, {"kernel": "matern52", "widths": "full"}, {"kernel": "linear"}],
    ids=str,
)
def test_new_levels_are_learned_and_absent_ones_forgotten(rng, run, given):
    shop = np.repeat(np.arange(8), 60)
    names = np.array(["ash", "elm", "fir", "oak", "pine", "yew", "alder", "lime"])
    rows = pd.DataFrame({"shop": names[shop], "x": rng.normal(size=480)})
    levels = np.array([40, 45, 50, 55, 60, 65, 20, 90])
    rows["y"] = levels[shop] + 3 * rows["x"] + rng.normal(size=480)
    model = RBFRegressor(**given).fit(rows[:360], "y")
    new, text = said(rbfit.refit, model, rows[60:][::2], "y")
    assert rmse(new, rows[360:][1::2]) < 2
    assert "tunes again" not in text
    assert_allclose(new.sigma_, model.sigma_)
    assert "does not know" in said(new.predict, rows[:60])[1]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [(0.0, [0.0, 5.0], "was constant"), ("a", ["a", "b"], "had one level")],
)
def test_a_column_that_could_teach_nothing_is_tuned_again(rng, before, after, words):
    rows = pd.DataFrame({"x": rng.normal(size=100), "c": np.repeat(after, 50)})
    rows["y"] = rows["x"] + 10 * (rows["c"] != before) + rng.normal(0, 0.1, 100)
    model = RBFRegressor(kernel="gaussian").fit(rows[:50], "y")
    new, text = said(rbfit.refit, model, rows, "y")
    assert f"'c' {words}" in text
    assert rmse(new, rows) < 0.3


def test_a_constrained_order_has_no_place_for_a_new_level(rng):
    rows = pd.DataFrame({"k": pd.Categorical(list("wxyz") * 20, list("wxyz"), ordered=True)})
    rows["y"] = rows["k"].cat.codes + rng.normal(0, 0.1, 80)
    old = rows[rows["k"] != "z"].assign(k=lambda part: part["k"].cat.remove_unused_categories())
    with pytest.raises(InputError, match="no place for 'z'"):
        rbfit.refit(RBFRegressor(monotonic_cst={"k": 1}).fit(old, "y"), rows, "y")


@pytest.mark.slow
def test_one_week_alone_is_refused(rng):
    rows, t, level = weekly_shops(range(50, 130, 10), 105)
    rows["y"] = level + 0.3 * t + rng.normal(0, 2, len(t))
    model = RBFRegressor().fit(rows[t < 104], "y")
    with pytest.raises(InputError, match="only 1 time in 'date', too few"):
        rbfit.refit(model, rows[t == 104], "y")


class TestNoiseForEachRow:
    @pytest.fixture
    def gauges(self, rng):
        rows, variances = pd.DataFrame({"x": rng.uniform(0, 6, 80)}), np.repeat([0.02**2, 4], 40)
        return rows.assign(y=np.sin(rows["x"]) + rng.normal(0, variances**0.5)), variances

    def test_it_stays_with_its_rows(self, gauges, tmp_path):
        rows, variances = gauges
        RBFRegressor(kernel="gaussian", alpha=variances).fit(rows, "y").save(tmp_path / "m")
        model = rbfit.load(tmp_path / "m")
        with pytest.raises(InputError, match=r"alpha for each row.*another order"):
            rbfit.refit(model, rows[::-1], "y")
        assert gauge_error(refit(model, rows, "y")) < 0.1
        assert gauge_error(refit(model.set_params(alpha=variances[::-1]), rows[::-1], "y")) < 0.1

    def test_a_series_in_another_order_is_refused(self, gauges):
        rows, variances = gauges
        with pytest.raises(InputError, match=r"different orders.*alpha\.loc"):
            RBFRegressor(kernel="gaussian", alpha=pd.Series(variances)[::-1]).fit(rows, "y")


def test_the_targets_name_is_saved(run, houses):
    RBFRegressor(kernel="linear").fit(houses[:100], "price").save("m")
    houses[100:].to_csv("rest", index=False)
    assert json.loads(run("evaluate m rest --json").out)["error"] < 15


def test_selectors_get_a_slope_for_each_column(rng):
    X = rng.normal(size=(80, 4))
    y = 3 * X[:, 2] + rng.normal(0, 0.1, 80)
    X[::7, 0], linear = np.nan, RBFRegressor(kernel="linear")
    for selector in (RFE(linear, n_features_to_select=1), SelectFromModel(linear)):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [2]
