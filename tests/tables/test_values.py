"""A cell has one meaning, in any batch and any container."""

import datetime
import re
import tempfile
import warnings
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.cli import main


def exact(X, y, **more):
    return RBFRegressor(kernel="linear", alpha=1e-9).fit(X, y, **more)


@pytest.mark.parametrize("levels", [["1.1", "1.10", "beta"], [True, False, "unknown"]])
def test_a_level_predicts_alone_as_in_a_batch(levels):
    X = pd.DataFrame({"c": pd.Series(levels * 10, dtype=object)})
    model = exact(X, [1, 5, 9] * 10)
    assert_allclose([model.predict(X[k : k + 1])[0] for k in range(3)], [1, 5, 9], atol=1e-4)
    assert_allclose([model.predict([[level]])[0] for level in levels], [1, 5, 9], atol=1e-4)
    assert_allclose(model.predict(dd.from_pandas(X[:3], chunksize=1)), [1, 5, 9], atol=1e-4)


@pytest.mark.parametrize("names", [["a", 2021], [2020, 2021]])
def test_names_that_are_numbers_are_matched(rng, names):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=names)
    assert_allclose(exact(X, X[2021]).predict(X.iloc[:, ::-1]), X[2021], atol=1e-6)


def test_a_name_in_another_case_stands_in_only_if_it_is_no_other_column(rng):
    X = pd.DataFrame(rng.normal(size=(30, 3)), columns=["T", "t", "u"])
    model = exact(X, X["u"])
    assert_allclose(model.predict(X.rename(columns={"u": "U"})), X["u"], atol=1e-6)
    with pytest.raises(InputError, match=r"lacks: \['T'\]"):
        model.predict(X[["t", "u"]])


def test_a_mask_marks_gaps(rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    masked = np.ma.array(np.where(X > 1, -999, X), mask=X > 1)
    gaps = masked.filled(np.nan)
    assert_allclose(exact(masked, y).predict(masked), exact(gaps, y).predict(gaps))
    with pytest.raises(InputError, match="NaN"):
        exact(X, np.ma.array(y, mask=y > 1))


DAYS = pd.date_range("2021-03-01", periods=40, freq="2D")
DATES = {
    "text": lambda: pd.DataFrame({"d": DAYS.strftime("%Y-%m-%d")}),
    "text with a time": lambda: pl.DataFrame({"d": list(DAYS.strftime("%Y-%m-%dT00:00:00+05:00"))}),
    "dates": lambda: pd.DataFrame({"d": DAYS.date}),
    "lists": lambda: [[day] for day in DAYS.date],
    "polars": lambda: pl.DataFrame({"d": list(DAYS.date)}),
    "with a zone": lambda: pd.DataFrame({"d": DAYS.tz_localize("+05:00")}),
    **{
        u: lambda u=u: DAYS.to_numpy().astype(f"datetime64[{u}]")[:, None] for u in ("D", "s", "ns")
    },
}


@pytest.mark.parametrize("form", DATES)
def test_dates_in_any_mix_of_forms(form):
    model = exact(DATES[form](), np.arange(40.0))
    for other in DATES.values():
        assert_allclose(model.predict(other()), np.arange(40), atol=1e-4)
    assert_allclose(model.predict([[datetime.date(2021, 3, 16)]]), 7.5, atol=1e-4)


def test_short_durations_are_kept():
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(30) * 700, "ns")})
    model = exact(X, np.arange(30.0))
    for rows in (X, X.to_numpy(), pl.DataFrame({"wait": X["wait"].to_numpy()})):
        assert_allclose(model.predict(rows), np.arange(30), atol=1e-4)


def test_a_question_mark_among_numbers_is_a_gap():
    cells, y = ["?", *map(str, range(1, 30))], np.arange(30.0)
    assert_allclose(
        exact(pd.DataFrame({"x": cells}), y).predict([[7.5], ["?"]]), [7.5, 0], atol=1e-4
    )


def test_dicts_are_rows_and_names_are_vectors(houses):
    houses["w"], houses["g"] = np.arange(160) % 3 + 1, np.arange(160) // 2
    X = houses[["area", "age", "town"]]
    expected = exact(X, houses["price"], sample_weight=houses["w"], groups=houses["g"]).predict(X)
    records = houses.astype(object).where(houses.notna(), None).to_dict("records")
    for rows in (houses, records, pl.DataFrame(records), houses.to_dict("list")):
        model = exact(rows, "price", sample_weight="w", groups="g")
        assert_allclose(model.predict(rows), expected)
        assert model.score(rows, "price") > 0.99
    assert_allclose(model.predict({"town": X["town"][1], **X.iloc[1, :2]}), expected[1])
    assert rbfit.evaluate(model, houses.assign(area=X["area"] + 0.01), "price").error < 15
    with pytest.raises(InputError, match="no column 'cost'"):
        RBFClassifier().fit(houses, "cost")


def test_an_empty_lazy_frame_is_named():
    frame = pl.DataFrame({"x": np.arange(20.0), "y": np.arange(20.0)}).lazy()
    with pytest.raises(InputError, match="no rows"):
        exact(frame.head(0), "y")
    with pytest.raises(InputError, match="no rows"):
        exact(frame, "y").predict(frame.head(0))


FIGURES = st.integers(-5000, 5000).map(lambda k: k / 4)
DAY = st.dates(datetime.date(2020, 1, 1), datetime.date(2022, 1, 1))
SPELLINGS = [
    FIGURES,
    st.integers(0, 4),
    st.booleans(),
    DAY,
    DAY.map(str),
    DAY.map("{:%d/%m/%Y}".format),
    *(FIGURES.map(form.format) for form in ("{}", "{:,.2f}", "${:.1f}", "{}%", "{} kg")),
    FIGURES.map(lambda x: f"{x:.2f}".replace(".", ",")),
    st.sampled_from(["1.1", "1.10", "01", "1", "1.0", "beta", "Beta.", "true", "yes", "YES", "é"]),
]
ODD = st.sampled_from([None, "", "?", "NA", "-", "n/a", " x "])


@st.composite
def columns(draw):
    usual, other = draw(st.sampled_from(SPELLINGS)), draw(st.sampled_from([*SPELLINGS, ODD, ODD]))
    cells = draw(st.lists(usual, min_size=30, max_size=30))
    for row in draw(st.lists(st.integers(0, 29), max_size=4)):
        cells[row] = draw(other)
    return cells


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True)
@given(columns(), st.lists(st.integers(0, 29), min_size=1, max_size=6))
def test_a_row_has_one_answer(cells, chosen):
    x = np.random.default_rng(0).normal(size=30).round(2)
    X = pd.DataFrame({"c": pd.Series(cells, dtype=object), "x": x})
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", RBFitWarning)
        try:
            model = RBFRegressor(kernel="laplace", sigma=3, alpha=0.1).fit(X, np.arange(30.0))
        except InputError as error:
            assume(not re.search("holds mostly|told apart|decimals or thousands", str(error)))
            raise
        expected, batch = model.predict(X)[chosen], X.iloc[chosen]
        assert_allclose([model.predict(X[k : k + 1])[0] for k in chosen], expected)
        text = [None if cells[k] is None else str(cells[k]) for k in chosen]
        as_text = pl.DataFrame({"c": pl.Series(text, dtype=pl.String), "x": x[chosen]})
        for rows in (
            batch,
            batch.infer_objects(),
            batch.to_numpy(),
            batch.to_dict("records"),
            as_text,
            as_text.lazy(),
            dd.from_pandas(batch.reset_index(drop=True), chunksize=2),
        ):
            assert_allclose(model.predict(rows), expected)
        model.save(stored := Path(folder, "m"))
        as_text.write_parquet(Path(folder, "parquet"))
        as_text.write_csv(Path(folder, "csv"))
        for name in ("parquet", "csv"):
            main(["predict", str(stored), f"{folder}/{name}", "-o", f"{folder}/out"])
            assert_allclose(pl.read_csv(f"{folder}/out")["prediction"], expected)
