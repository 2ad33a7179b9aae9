"""Spellings of dates, their zones, their centuries and the months that they stand for."""

import datetime as dt
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbfit
from rbfit.tables import calendar
from rbfit.tables.columns import as_table
from rbfit.tables.encoder import Encoder

MONTHS = pd.date_range("1995", periods=120, freq="MS")
QUARTERS, WEEKS = MONTHS[::3], pd.date_range("1999-11-01", periods=70, freq="7D")
HOURS = pd.date_range("2023-10-20 13:30", periods=400, freq="h")


def days(times):
    return ((times - pd.Timestamp(0)) / pd.Timedelta("1D")).to_numpy()


def read(training, later=None):
    """The days that a model fitted on one column takes another for."""
    table = as_table(training if hasattr(training, "columns") else {"d": training})
    assert table.dates == {0}
    if later is None:
        return table.values[:, 0]
    encoder = Encoder.learn(table, np.ones(len(table)), {})
    return encoder.table(later if hasattr(later, "columns") else {"d": later}).values[:, 0]


def test_the_calendar_is_numpys():
    numbers = np.arange(-400_000, 400_000, 7.25)
    dates = (numbers // 1).astype("datetime64[D]")
    assert_array_equal(calendar.month_of(numbers), dates.astype("datetime64[M]").astype(int))
    starts = dates.astype("datetime64[M]").astype("datetime64[D]").astype(int)
    assert_array_equal(calendar.period_start(numbers, 1), starts)
    assert_array_equal(calendar.weekday_of(numbers) < 5, np.is_busday(dates))


@pytest.mark.parametrize("form", ["{y} Q{q}", "{y}Q{q}", "{y}-Q{q}", "Q{q} {y}", "{q}Q{y}"])
def test_quarters(form):
    assert_allclose(read([form.format(y=d.year, q=d.quarter) for d in QUARTERS]), days(QUARTERS))


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((MONTHS, form) for form in ["%Y %b", "%Y-%B", "%b-%y", "%YM%m", "%b%Y", "%B, %Y"]),
        *((WEEKS, form) for form in ["%G-W%V", "%G W%V", "%GW%V%u"]),
        *(
            (HOURS, f"%Y-%m-%d{mark}%H:%M")
            for mark in [" - ", "  ", " | ", " @ ", "/", ", ", " T "]
        ),
        *((HOURS, f"%d %b %Y %H:%M {zone}") for zone in ["CET", "AEST", "(PST)", "Europe/Oslo"]),
        (HOURS, "%a %b %d %H:%M:%S EDT %Y"),
        (HOURS, "%Y-%m-%dT%H:%M:%S+02:00[Europe/Berlin]"),
    ],
)
def test_spellings(times, form):
    assert_allclose(read(list(times.strftime(form))), days(times), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "cells", [["Q1", "Q2", "Q3"], ["Jan", "Feb", "Mar"], ["2000 A", "2001 B"], ["W01", "W02"]]
)
def test_what_names_no_date_stays_text(cells):
    assert not as_table({"d": cells * 5}).dates


@pytest.mark.parametrize(
    ("times", "form"),
    [
        (MONTHS, "%Y%m"),
        (MONTHS, "%m|%y"),
        (MONTHS[::12], "FY%Y"),
        (WEEKS, "%Y.%j"),
        (WEEKS, "%Y/%W/%w"),
        (HOURS.floor("h"), "%Y%m%d%H"),
        (HOURS + pd.Timedelta("500ms"), "%d%m%Y_%H%M%S.%f"),
        (HOURS.tz_localize("+02:00"), "%d%m%Y%I%M%p%z"),
    ],
)
def test_any_format_of_strptime(run, times, form):
    y = days(times.tz_localize(None))
    pd.DataFrame({"d": times.strftime(form), "y": y}).to_csv("data", index=False)
    run(f"fit data --target y --date d:{form} --kernel linear --alpha 1e-9 -o m")
    assert_allclose(rbfit.load("m").predict({"d": times.tz_localize(None)}), y, rtol=0, atol=1e-3)


def test_a_format_that_is_none(run):
    Path("data").write_text("d,y\n" + "".join(f"x{k},{k}\n" for k in range(20)))
    assert "Give its format" in run("fit data --target y --date d:%Q%Y", code=2).err


BERLIN = HOURS[HOURS.hour > 5].tz_localize("Europe/Berlin")  # the clocks go back on 29 October
ZONED = {
    "pandas": lambda times: pd.DataFrame({"d": times}),
    "polars": lambda times: pl.from_pandas(pd.DataFrame({"d": times})),
    "text": lambda times: [time.isoformat() for time in times],
    "objects": lambda times: list(times.to_pydatetime()),
}


@pytest.mark.parametrize("first", ZONED)
@pytest.mark.parametrize("second", ZONED)
def test_zoned_times_follow_the_local_clock(first, second):
    summer, plain = ZONED[first](BERLIN[:100]), BERLIN.tz_localize(None)
    close = {"rtol": 0, "atol": 1e-6}
    assert_allclose(read(summer, ZONED[second](BERLIN)), days(plain), **close)
    assert_allclose(read(summer, plain), days(plain), **close)
    assert_allclose(read(plain, ZONED[second](BERLIN)), days(plain), **close)
    # The same instants, told in another zone.
    for zone in ("UTC", "Asia/Tokyo"):
        elsewhere = ZONED[second](BERLIN[:100].tz_convert(zone))
        assert_allclose(read(summer, elsewhere), days(plain[:100]), **close)


def test_a_named_zone_knows_the_seasons_that_training_did_not():
    winter = dt.datetime(2024, 1, 5, 8, tzinfo=dt.UTC)
    local = winter.astimezone(ZoneInfo("Europe/Berlin")).replace(tzinfo=None)
    assert_allclose(read(pd.DataFrame({"d": BERLIN[:100]}), [winter]), read([local]), rtol=1e-12)


@pytest.mark.parametrize("start", ["1950", "1921", "1990", "2030"])
def test_two_digits_take_the_nearest_century(start):
    times = pd.date_range(start, periods=480, freq="MS") + pd.Timedelta("14D")
    short = list(times.strftime("%m/%d/%y"))
    for training in (times, list(times.strftime("%m/%d/%Y"))):
        assert_allclose(read(training, short), days(times))
    assert_allclose(np.diff(read(short)), np.diff(days(times)))
    if start in ("1950", "1990"):
        assert_allclose(read(short), days(times))


@pytest.mark.parametrize(("starts", "ends"), [("MS", "ME"), ("QS", "QE"), ("YS", "YE")])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_date_stands_for_its_period(rng, starts, ends, swapped):
    both = [pd.date_range("1980", periods=40, freq=each) for each in (starts, ends)]
    training, asked = both[::-1] if swapped else both
    model = rbfit.RBFRegressor(kernel="laplace", alpha=0).fit({"d": training}, y := rng.random(40))
    assert_allclose(model.predict({"d": asked}), y, atol=1e-6)


def test_rare_days_stand_for_themselves():
    assert not calendar.months_of_a_row(days(pd.date_range("2000", periods=20, freq="45D")))
