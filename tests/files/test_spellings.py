"""Numbers with letters, clocks and long codes. In each file, y is 3a + b."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from linear_files import fit, lines, predicted
from numpy.testing import assert_allclose, assert_array_equal

import rbfit
from rbfit import RBFClassifier, RBFRegressor


@pytest.mark.parametrize("flags", [[" e", " p", " be"], ["*", "†"], [" (p)", " [x]"], ["r", "E"]])
def test_flags_after_a_number(run, rows, flags):
    marks = np.resize([*flags, "", ""], 60)
    flagged = rows.assign(a=rows["a"].astype(str) + marks, y=rows["y"].astype(str) + marks[::-1])
    summary = fit(run, lines(flagged))
    assert (summary["rows"], summary["read_as"]["a"]) == (60, "number")
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)
    assert_allclose(rbfit.load("m").predict({"a": f"9{flags[0]}", "b": 5}), 32, atol=0.01)


def test_an_offices_marks_of_a_gap(run, rows):
    marks = [":", ": c", ": z", ": u", ": bu"] * 3
    assert fit(run, lines(rows.assign(y=[*marks, *rows["y"][15:]])))["rows"] == 45


@pytest.mark.parametrize(
    "cells",
    [["1", "1 b", "2", "2 b"], [f"{k}{c}" for k in range(15) for c in "DF"], ["N1", "S1", "N2"]],
)
def test_other_letters_are_no_flags_or_signs(run, rows, cells):
    assert fit(run, lines(rows.assign(c=np.resize(cells, 60))))["read_as"]["c"] == "category"


def sexagesimal(value, pattern):
    minutes, seconds = divmod(round(3600 * value), 60)
    return pattern.format(*divmod(minutes, 60), seconds)


SIGNED = {
    "north": lambda a: f"{abs(a):.2f}{'NS'[a < 0]}",
    "east, with degrees": lambda a: f"{abs(a):.2f}° {'EW'[a < 0]}",
    "the letter first": lambda a: f"{'NS'[a < 0]} {abs(a):.2f}",
    "minutes and seconds": lambda a: sexagesimal(abs(a), "{}°{:02}'{:02}\"") + "NS"[a < 0],
    "a bank's": lambda a: f"{abs(a):.2f} {['CR', 'DR'][a < 0]}",
    "a ledger's": lambda a: f"{abs(a):.2f}{' Cr' * (a < 0)}",
}


@pytest.mark.parametrize("spelling", SIGNED)
def test_a_letter_that_carries_the_sign(run, rows, spelling):
    rows = pd.concat([rows] * 4).sort_values("a")  # so that the first cells show only one
    fit(run, lines(rows.assign(a=(rows["a"] - 7).map(SIGNED[spelling]))))
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)
    model, new = rbfit.load("m"), {"a": [-6, 2], "b": [5, 5]}
    assert_allclose(model.predict(new), [8, 32], atol=0.01)
    assert_allclose(model.predict({"a": SIGNED[spelling](-6), "b": 5}), 8, atol=0.01)


def test_a_latitude_that_is_all_south(run, rows):
    fit(run, lines(rows.assign(a=-rows["a"]).rename(columns={"a": "lat"})))
    Path("new").write_text("lat,b\n1.0S,5\n9.0S,5\n")
    assert_allclose(predicted(run), [8, 32], atol=0.01)


def at(hours):
    return datetime.datetime(2000, 1, 1) + datetime.timedelta(seconds=round(3600 * hours))


CLOCKS = {  # of the hours that a spells, and how many hours one of a is
    "a clock": (lambda hours: f"{at(hours):%H:%M:%S}", 2),
    "without seconds": (lambda hours: f"{at(hours):%H:%M}", 5 / 3),
    "of twelve hours": (lambda hours: f"{at(hours):%I:%M:%S %p}", 2),
    "over a day": (lambda hours: sexagesimal(hours, "{}:{:02}:{:02}"), 20),
    "pandas' duration": (lambda hours: str(pd.Timedelta(hours=hours).round("s")), 20),
    "a race": (lambda h: sexagesimal(h, "{}:{:02}:{:02}").removeprefix("0:"), 1 / 3),
}


@pytest.mark.parametrize("spelling", CLOCKS)
def test_a_time_without_a_date_counts_days(run, rows, spelling):
    spell, hours = CLOCKS[spelling]
    summary = fit(run, lines(rows.assign(a=(hours * rows["a"]).map(spell))))
    assert summary["read_as"]["a"].startswith("number in days")
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)
    model = rbfit.load("m")
    for nine in (spell(9 * hours), datetime.timedelta(hours=9 * hours)):
        assert_allclose(model.predict({"a": nine, "b": 5}), 32, atol=0.01)


def test_a_targets_unit_is_stated(run, rows):
    rows.assign(y=pd.to_timedelta(rows["y"], "D")).to_csv("data", index=False)
    assert "'y' (in days)" in run("fit data --target y --kernel linear -o m").out
    assert "'y' (in days)" in run("inspect m").out
    assert_allclose(predicted(run), [8, 32], atol=0.01)
    rows.assign(y=pd.to_datetime(rows["y"], unit="D")).to_csv("data", index=False)
    out = run("fit data --target y --kernel linear --task regression -o m").out
    assert "(in days since 1970-01-01)" in out
    assert_allclose(predicted(run), [8, 32], atol=0.01)


CODES = [2**60 + k for k in range(3)]
CONTAINERS = {
    "pandas": lambda codes: pd.DataFrame({"c": codes}),
    "with a gap": lambda codes: pd.DataFrame({"c": pd.array([*codes, None], "Int64")})[:-1],
    "categorical": lambda codes: pd.DataFrame({"c": pd.Categorical(codes)}),
    "text": lambda codes: pd.DataFrame({"c": list(map(str, codes))}),
    "polars": lambda codes: pl.DataFrame({"c": codes}),
    "Arrow": lambda codes: pa.table({"c": codes}),
    "array": lambda codes: np.array(codes)[:, None],
    "dicts": lambda codes: [{"c": code} for code in codes],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_long_codes_stay_apart(container):
    model = RBFRegressor(kernel="linear").fit(CONTAINERS[container](CODES * 20), [1, 5, 9] * 20)
    for make in CONTAINERS.values():
        assert_allclose(model.predict(make(CODES)), [1, 5, 9], atol=0.01)
        assert_allclose(model.predict(make(CODES[1:2])), 5, atol=0.01)
    assert_allclose(model.predict({"c": 2**60 + 3}), 5, atol=0.01)  # no level that it knows


def test_long_measurements_stay_numbers(rng):
    ticks = 2**60 + 10**15 * np.arange(60) + rng.integers(999, size=60)
    model = RBFRegressor(kernel="linear").fit(pa.table({"t": ticks}), np.arange(60.0))
    assert_allclose(model.predict(pa.table({"t": [2**60 + 10**15 // 2]})), 0.5, atol=0.01)


@pytest.mark.parametrize("form", ["to_csv", "to_parquet"])
def test_long_labels_come_back_as_they_were(run, rows, form):
    labels = np.array([CODES[0], CODES[1]])[(rows["a"] > 5).astype(int)]
    getattr(rows.assign(y=labels), form)("data", index=False)
    fit(run, None)
    assert predicted(run) == CODES[:2]
    assert run("evaluate m data").out.startswith("error rate 0")
    assert_array_equal(RBFClassifier().fit(rows[["a"]], labels).predict([[1], [9]]), CODES[:2])


def test_a_clock_among_plain_numbers_is_a_stray(run, rows):
    assert "'12:30'" in fit(run, lines(rows.assign(y=["12:30", *rows["y"][1:]]).iloc[::-1]))["err"]
    Path("new").write_text("a,b\n" + "".join(f"{k}:30,5\n" for k in range(24)))
    assert "where a number is needed" in run("predict m new", code=2).err


def test_a_spreadsheets_number_for_a_date(run):
    fit(run, lines(pd.DataFrame({"day": pd.date_range("2024-03-01", periods=60), "y": range(60)})))
    Path("new").write_text("```csv\nday,b\n45382,1\n2024-03-02,1\n```\n")
    assert_allclose(predicted(run), [30, 1], atol=0.01)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_decimal_comma_in_one_column_tells_the_thousands_of_another(run, rows, separator):
    fit(run, lines(rows))
    Path("new").write_text("a;b\n1.250;0,5\n2.000;1,5\n".replace(";", separator))
    assert_allclose(predicted(run), [3750.5, 6001.5], rtol=1e-5)
