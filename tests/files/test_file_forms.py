"""A table saved another way gives the clean one's predictions, or a message that says why not."""

import gzip
import io
import json
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import rmse
from sklearn.datasets import dump_svmlight_file

QUICK = "--kernel laplace --sigma 4 --alpha 0.01"


@pytest.fixture
def houses(houses, rng):
    days = pd.to_timedelta(rng.integers(0, 900, len(houses)), "D")
    return houses.assign(price=(houses["price"] * 10).round(1), sold=pd.Timestamp("2020") + days)


def predictions(run, arguments):
    return pd.read_csv(io.StringIO(run(f"predict {arguments}").out), skip_blank_lines=False)


def fitted(run, data, flags="--target price"):
    return run(f"fit {data} {flags} -o {data}.rbfit {QUICK}")


def csv(frame, **options):
    return frame.to_csv(index=False, **{"lineterminator": "\n"} | options)


def inserted(frame, at, *lines):
    rows = csv(frame).splitlines()
    return "\n".join([*rows[:at], *lines, *rows[at:]]) + "\n"


def spelled(frame, column, spell, **options):
    return csv(frame.assign(**{column: frame[column].map(spell, na_action="ignore")}), **options)


def workbook(frame):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="xlsxwriter") as book:
        pd.DataFrame({"note": ["see the next sheet"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Houses", index=False, startrow=2)
    return content.getvalue()


FORMS = {
    "semicolons": lambda f: csv(f, sep=";"),
    "tabs": lambda f: csv(f, sep="\t"),
    "runs of spaces": lambda f: f.fillna({"town": "?"}).to_string(index=False),
    "a sep= line": lambda f: "sep=~\n" + csv(f, sep="~"),
    "a trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "CRLF": lambda f: csv(f, lineterminator="\r\n"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "UTF-8 with a mark": lambda f: csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "gzip": lambda f: gzip.compress(csv(f).encode()),
    "pandas' index": lambda f: f.to_csv(),
    "title rows": lambda f: inserted(f, 0, "Sales; all towns", "Exported,2024-01-05", ""),
    "empty rows": lambda f: inserted(f, 40, "", ",,,,"),
    "a repeated header": lambda f: inserted(f, 40, ",".join(f.columns)),
    "a units row": lambda f: inserted(f, 1, "m²,years,,EUR,"),
    "a totals row": lambda f: csv(f) + f"{f['area'].sum()},,Total,{f['price'].sum()},\n",
    "unlabelled totals": lambda f: csv(f) + f"{f['area'].sum()},,,{f['price'].sum()},\n",
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "thousands marks": lambda f: spelled(f, "price", "{:,.1f}".format),
    "both marks": lambda f: spelled(
        f, "price", lambda p: f"{p:,.1f}".translate(str.maketrans(".,", ",.")), sep=";", decimal=","
    ),
    **{
        f"{gap} as a gap": lambda f, gap=gap: csv(f, na_rep=gap)
        for gap in ("?", "NA", "n/a", "#DIV/0!")
    },
    **{
        f"dates as {form}": lambda f, form=form: csv(f, date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00Z")
    },
    "names in capitals, with spaces": lambda f: csv(f.rename(columns=lambda n: f" {n.upper()} ")),
    "labels with a full stop": lambda f: spelled(f, "town", "{}.".format),
    "labels in capitals, with spaces": lambda f: spelled(f, "town", lambda t: f" {t.upper()} "),
    "decomposed Unicode": lambda f: unicodedata.normalize("NFD", csv(f)),
    "reordered columns": lambda f: csv(f.iloc[:, ::-1]),
    "Excel": workbook,
    "Parquet": lambda _: parquet(pl.read_csv("houses.csv", try_parse_dates=True)),
}


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def write(content):
    Path("other").write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_form_fits_and_predicts_as_the_clean_file(run, houses, form):
    write(FORMS[form](houses))
    fitted(run, "houses.csv")
    fitted(run, "other")
    expected = predictions(run, "houses.csv.rbfit houses.csv")
    for arguments in ("other.rbfit other", "other.rbfit houses.csv", "houses.csv.rbfit other"):
        assert_allclose(predictions(run, arguments), expected, rtol=1e-8)


def test_without_a_header_columns_are_positions(run, houses):
    write(csv(houses, header=False))
    fitted(run, "houses.csv")
    assert "160 rows" in fitted(run, "other", "--target 4").out
    expected = predictions(run, "houses.csv.rbfit houses.csv")
    assert_allclose(predictions(run, "other.rbfit other"), expected)
    write(csv(houses.drop(columns="price"), header=False))
    assert_allclose(predictions(run, "other.rbfit other"), expected)


def test_libsvm_and_standard_input(run, rng, monkeypatch):
    X = rng.normal(size=(60, 3)).round(3) * (rng.random((60, 3)) < 0.7)
    pd.DataFrame(np.c_[X.sum(axis=1), X]).to_csv("plain", header=False, index=False)
    dump_svmlight_file(X, X.sum(axis=1), "other", zero_based=False)
    fitted(run, "plain", "--target 1")
    fitted(run, "other", "--target 1")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("other").read_bytes())))
    assert_allclose(predictions(run, "other.rbfit -"), predictions(run, "plain.rbfit plain"))


def test_a_short_row_is_named_and_keeps_its_place_in_the_output(run, houses):
    write(inserted(houses, 10, "50,3"))
    fit = fitted(run, "other")
    assert "line 11" in fit.err
    assert "160 rows" in fit.out
    found = predictions(run, "other.rbfit other --keep area")
    assert found.index[found["prediction"].isna()].tolist() == [9]
    assert found["area"].drop(9).tolist() == houses["area"].tolist()


@pytest.mark.parametrize(
    ("column", "cells", "settling", "read_as"),
    [
        ("sold", ["03/04/2021", "05/06/2022"], "--date sold:dmy", "date (dmy)"),
        ("age", ["1,250", "2,500"], "--decimal comma", "number with a decimal comma"),
    ],
)
def test_a_doubt_names_its_row_column_and_flag(run, houses, column, cells, settling, read_as):
    write(
        csv(
            houses.assign(**{column: cells * 80})[[column, "price", "town"]]
            .assign(size=range(160))
            .round()
            .astype({"price": int}),
            sep=";",
        )
    )
    error = run("fit other --target price", code=2).err
    assert all(part in error for part in (repr(column), "line 2", settling.split()[0]))
    summary = json.loads(fitted(run, "other", f"--target price --json {settling}").out)
    assert summary["read_as"][column] == read_as
    assert len(predictions(run, "other.rbfit other")) == 160  # the model remembers


def test_flags_override_how_a_column_is_read(run):
    flags = "--target price --json --categorical age --drop sold"
    read_as = json.loads(fitted(run, "houses.csv", flags).out)["read_as"]
    assert read_as == {"area": "number", "age": "category", "town": "category"}


def test_a_date_is_a_time_and_a_season(run):
    days = pd.date_range("2018-01-01", "2022-12-31", freq="3D")
    frame = pd.DataFrame({"day": days, "y": np.cos(2 * np.pi * days.day_of_year / 365.25)})
    frame["y"] += 0.02 * np.random.default_rng(0).normal(size=len(days))  # more than a leap day's
    frame[:480].to_csv("early", index=False)
    frame[480:].to_csv("late", index=False)
    run("fit early --target y -o m --kernel gaussian")
    assert rmse(predictions(run, "m late")["prediction"].to_numpy(), frame["y"][480:]) < 0.05


def test_ids_and_free_text_are_left_out(run, houses):
    write(csv(houses.assign(id=range(160), note=[f"a remark, number {k}" for k in range(160)])))
    assert "left out: id, note" in fitted(run, "other").out


def test_extra_and_missing_columns_at_prediction(run, houses):
    fitted(run, "houses.csv")
    write(csv(houses.assign(owner="=cmd()")))
    assert set(predictions(run, "houses.csv.rbfit other --keep owner")["owner"]) == {"'=cmd()"}
    run("predict houses.csv.rbfit other --keep owner -o out.parquet")
    stored, clean = pl.read_parquet("out.parquet"), predictions(run, "houses.csv.rbfit houses.csv")
    assert stored["owner"][0] == "=cmd()"
    assert_allclose(stored["prediction"], clean["prediction"])
    write(csv(houses.drop(columns="age")))
    assert "lacks: ['age']" in run("predict houses.csv.rbfit other", code=2).err


def test_a_sheet_is_chosen_by_name(run, houses):
    write(workbook(houses))
    assert "160 rows" in fitted(run, "other", "--target price --sheet houses").out
    assert "['Notes', 'Houses']" in run("fit other --target price --sheet Flats", code=2).err
