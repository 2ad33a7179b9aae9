"""The time, a subject and a place are found by how their columns behave."""

import json

import numpy as np
import pandas as pd
import pytest
from histories import covered, daily, rmse, said, sales, weekly_shops

import rbfit
from rbfit import RBFRegressor

pytestmark = pytest.mark.slow


def summary(run, rows, flags=""):
    rows.to_csv("data", index=False)
    result = run(f"fit data --target y --json {flags}")
    return json.loads(result.out), result.err


def days(rng, low, high, n):
    return pd.to_timedelta(rng.integers(low, high + 1, n), "D")


@pytest.mark.parametrize("is_daily", [True, False])
def test_the_day_of_signing_is_the_time_and_not_the_contracts_end(run, rng, is_daily):
    t = np.arange(900) if is_daily else np.sort(rng.integers(900, size=900))
    rows = pd.DataFrame({"signed": pd.date_range("2020", periods=900)[t]})
    rows = rows.assign(contract_end=rows["signed"] + days(rng, 30, 3650, 900))
    rows["size"] = rng.uniform(0, 10, 900)
    walk = np.cumsum(0.05 + rng.normal(0, 0.5, 900))[t]
    rows["y"] = 50 + 2 * rows["size"] + walk + rng.normal(size=900)
    result, messages = summary(run, rows[:720])
    assert result["forecast"]["column"] == "signed"
    assert "'signed' is taken as the time" in messages
    assert "'contract_end'" in messages
    assert result["test"] == summary(run, rows[:720], "--order-by signed")[0]["test"]


def test_one_empty_cell_does_not_change_the_time(run, rng):
    rows = daily(300, 0.1).rename(columns={"date": "ordered"})
    rows["shipped"] = rows["ordered"] + days(rng, 1, 59, 300)
    assert summary(run, rows)[0]["forecast"]["column"] == "ordered"
    rows.loc[17, "ordered"] = None
    assert summary(run, rows)[0]["forecast"]["column"] == "ordered"


@pytest.mark.parametrize("lag", [(-900, -1), (1, 900)])
def test_without_a_course_in_time_the_date_that_ends_at_once_is_taken(rng, lag):
    rows = pd.DataFrame(
        {"a": pd.Timestamp("2020") + days(rng, 0, 700, 400), "x": rng.normal(size=400)}
    )
    rows = rows.assign(b=rows["a"] + days(rng, *lag, 400), y=rows["x"] + rng.normal(size=400))
    assert "Column 'a' is taken as the time" in said(RBFRegressor().fit, rows, "y")[1]


@pytest.mark.parametrize("name", ["due", "birth_date", "dateOfBirth"])
def test_a_name_rules_out_only_a_date_that_does_not_tick(run, rng, name):
    rows = sales().rename(columns={"date": name})
    assert rmse(RBFRegressor().fit(rows[:60], "y"), rows[60:]) < 25
    rows[name] = pd.Timestamp("1950") + days(rng, 0, 20_000, len(rows))
    assert summary(run, rows)[0]["forecast"] is None


@pytest.mark.parametrize("flag", ["--drop", "--group"])
def test_an_id_leaves_the_forward_test(run, rng, flag):
    rows, t, store = weekly_shops(range(8), 75)
    rows = rows.drop(columns="shop").assign(store_id=store, price=rng.uniform(8, 12, len(t)))
    walk = np.cumsum(rng.normal(0, 3, 75))[t]
    rows["y"] = 100 - 2 * rows["price"] + walk + rng.normal(size=len(t))
    result, _ = summary(run, rows[t < 60], f"{flag} store_id -o m")
    assert result["forecast"]["column"] == "date"
    assert result["test"]["error"] > 2
    assert covered(rbfit.load("m"), rows[t >= 60]) > 0.6


def patients(name, seed, visits=6, count=100):
    rng = np.random.default_rng(seed)
    each = pd.DataFrame({name: 10_000 + rng.choice(90_000, count, replace=False)})
    each[["age", "kg", "y"]] = rng.normal([50, 70, 0], [12, 12, 10], (count, 3)).round(1)
    rows = each.loc[each.index.repeat(visits)].reset_index(drop=True)
    rows["dose"] = rng.uniform(0, 10, len(rows))
    return rows.assign(
        y=rows["y"] + 100 + 0.3 * rows["age"] - rows["dose"] + rng.normal(size=len(rows))
    )


@pytest.mark.parametrize(("name", "visits", "count"), [("pid", 6, 100), ("mrn", 35, 24)])
def test_numbers_that_behave_as_subjects(run, name, visits, count):
    result, messages = summary(run, patients(name, 0, visits, count), "-o m")
    model, new = rbfit.load("m"), patients(name, 1)
    assert result["new_subjects"]["column"] == name
    assert result["new_subjects"]["error"] > 0.6 * rmse(model, new)
    assert covered(model, new) > 0.75
    assert f"{name!r} holds IDs that repeat" in messages


def test_a_dropped_column_that_behaves_as_subjects_gives_the_groups(run, rng):
    rows = patients("mrn", 0).assign(room=rng.integers(40, size=600))
    result, messages = summary(run, rows, "--drop mrn room")
    assert "'mrn' is dropped, but holds IDs that repeat" in messages
    assert result["test"]["error"] > 6
    assert "is dropped, but" not in summary(run, rows, "--drop room")[1]


def test_measured_whole_numbers_are_no_subjects(run, rng):
    rows = pd.DataFrame({"age": rng.integers(18, 80, 500), "hour": rng.integers(24, size=500)})
    rush = 9 * rows["hour"].isin([8, 9, 17, 18])
    rows["y"] = 10 * np.sin(rows["age"] / 5) + rush + rng.normal(size=500)
    assert summary(run, rows)[0]["new_subjects"] is None


@pytest.mark.parametrize("longest", [355, 200])
def test_lengths_that_are_named_like_a_place(rng, longest):
    rows = pd.DataFrame({"long": rng.uniform(5, longest, 900), "lat": rng.uniform(5, 88, 900)})
    rows["y"] = 0.1 * rows["long"] + 0.2 * rows["lat"] + rng.normal(0, 0.5, 900)
    renamed = rows.set_axis(["a", "b", "y"], axis=1)
    model, text = said(RBFRegressor().fit, rows[:300], "y")
    plain = RBFRegressor().fit(renamed[:300], "y")
    assert rmse(model, rows[300:]) < 1.25 * rmse(plain, renamed[300:])
    assert "'long' and 'lat'" in text


def test_amounts_that_are_mostly_zero_are_no_subjects(run, rng):
    amounts, effects = rng.choice(99_000, 60, replace=False) + 100, rng.normal(0, 10, 60)
    which, has_one = rng.integers(60, size=2000), rng.random(2000) < 0.25
    rows = pd.DataFrame({"gain": amounts[which] * has_one, "x": rng.normal(size=2000)})
    rows["y"] = effects[which] * has_one + rows["x"] + rng.normal(size=2000)
    result, messages = summary(run, rows)
    assert result["new_subjects"] is None
    assert "IDs" not in messages


def test_a_number_that_the_target_follows_is_no_id(run, rng):
    power, effects = np.sort(rng.choice(250, 50, replace=False)) + 50, rng.normal(0, 10, 50)
    which = rng.integers(50, size=300)
    rows = pd.DataFrame({"power": power[which], "size": power[which] + rng.normal(0, 3, 300)})
    rows["y"] = power[which] + effects[which] + rng.normal(size=300)
    assert summary(run, rows)[0]["new_subjects"] is None
