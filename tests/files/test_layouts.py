"""Files whose rows, columns or bytes are easy to mistake. In each, y is 3a + b."""

import datetime
import decimal
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from linear_files import fit, lines, predicted
from numpy.testing import assert_allclose
from paths import ROOT

import rbfit


def padded(frame):
    return ["".join(f"{cell:>9}" for cell in row).rstrip() for row in frame.to_numpy(object)]


COMMENTS = {
    "the mark as a word": "#                 y    total",
    "headings of two words": "#   mean y     of rain",
    "headings out of line": "# mean y        rain",
    "a sentence": "# y in metres",
}


@pytest.mark.parametrize("comment", COMMENTS)
def test_a_comment_is_no_header_because_its_count_fits(run, rows, comment):
    Path("data").write_text("\n".join([COMMENTS[comment], *padded(rows)]))
    assert "position, 1 to 3" in run("fit data --target y", code=2).err
    assert fit(run, None, target=3)["rows"] == 60
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


@pytest.mark.parametrize("comment", ["# a b y", "#  a   b   y", "#       a        b        y"])
def test_a_comment_that_is_a_header_is_said_to_be(run, rows, comment):
    assert "is taken as the header: a, b, y" in fit(run, [comment, *padded(rows)])["err"]
    assert_allclose(predicted(run), [8, 32], atol=0.01)


@pytest.mark.parametrize("first", [50, 400])
@pytest.mark.parametrize("remark", ["odd", "not seen"])
def test_empty_last_cells_between_spaces(run, rows, first, remark):
    rows = pd.concat([rows] * 7, ignore_index=True)
    rows["note"] = np.where(rows.index >= first + 5, remark, "")
    text = padded(pd.concat([rows.columns.to_frame().T, rows]))
    assert fit(run, text)["rows"] == 420
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_rows_that_end_before_a_rare_last_column(run, rows, separator):
    text = lines(rows.assign(note=[""] * 55 + ["odd"] * 5), sep=separator)
    assert fit(run, [line.rstrip(separator) for line in text])["rows"] == 60


@pytest.mark.parametrize("is_padded", [True, False])
def test_empty_inner_cells_between_spaces(run, rows, is_padded):
    rows.insert(1, "c", ["", "0", "1"] * 20)
    text = padded(pd.concat([rows.columns.to_frame().T, rows]))
    assert fit(run, text if is_padded else lines(rows, sep=" "))["rows"] == 60
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


@pytest.mark.parametrize("count", [1, 2, 60])
def test_a_loggers_rows_of_units_and_codes(run, rows, count):
    text = lines(rows)
    head = ['"TOA5","site"', text[0], '"m","kg","mm"', '"","Avg","Tot"']
    assert fit(run, head + text[1:])["rows"] == 60
    Path("new").write_text("\n".join(head + text[1 : 1 + count]))
    assert_allclose(predicted(run), rows["y"][:count], atol=0.01)


def test_units_that_are_repeated_with_their_header(run, rows):
    text, units = lines(rows), ["m,kg,mm", "Smp,Avg,Tot"]
    fit(run, [text[0], *units, *text[1:30], text[0], *units, *text[30:]])
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


@pytest.mark.parametrize("start", ["x^2", "x\x01", "\ufeffx"])
def test_a_first_cell_that_looks_compressed(run, rows, start):
    rows.insert(0, "term", start)
    assert fit(run, lines(rows))["rows"] == 60


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le", "utf-8"])
@pytest.mark.parametrize("times", [1, 17_000])
def test_unicode_of_any_size(run, rows, encoding, times):
    towns = ["Åby 🏠", "Bree"]
    fit(run, lines(rows.assign(town=towns * 30, y=[1, 5] * 30)))
    mark = "\ufeff" * (encoding != "utf-8")
    pair = "".join(f"5,5,{town},{'é' * (500 // len('é'.encode(encoding)))}\n" for town in towns)
    Path("new").write_bytes(f"{mark}a,b,town,note\n{pair * times}".encode(encoding))
    assert_allclose(predicted(run), [1, 5] * times, atol=0.01)


def test_a_cell_does_not_declare_the_encoding(run, rows):
    fit(run, lines(rows.assign(town=["Åby", "Bree"] * 30, y=[1, 5] * 30)))
    Path("new").write_text("a,b,town\n5,5,Åby\n5,5,charset=windows-1252\n", "utf-8")
    assert_allclose(predicted(run)[0], 1, atol=0.01)


def workbook(rows, prepare):
    with pd.ExcelWriter(content := io.BytesIO(), engine="xlsxwriter") as book:
        (-rows).to_excel(book, sheet_name="Old", index=False)
        rows.to_excel(book, sheet_name="Rows", index=False)
        book.sheets["Rows"].activate()
        book.sheets["Old"].hide()
        prepare(book.sheets["Rows"], book.book)
    Path("data").write_bytes(content.getvalue())


def test_a_hidden_sheet_is_read_only_by_name(run, rows):
    workbook(rows, lambda *_: None)
    fit(run, None)
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)
    assert_allclose(predicted(run, "data --sheet old"), -rows["y"], atol=0.01)


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!"])
def test_excels_newer_errors_are_gaps(run, rows, error):
    workbook(rows, lambda sheet, _: sheet.write_formula(5, 2, "=1/0", None, "#DIV/0!"))
    old = zipfile.ZipFile(io.BytesIO(Path("data").read_bytes()))
    with zipfile.ZipFile("data", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", error))
    assert fit(run, None, "--sheet rows")["rows"] == 59


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm:ss"])
def test_a_sheets_durations_count_days(run, rows, shown):
    days = rows["a"] - 1

    def durations(sheet, book):
        sheet.write_column(1, 0, days, book.add_format({"num_format": shown}))

    workbook(rows, durations)
    assert fit(run, None, "--sheet rows")["read_as"]["a"] == "number in days"
    new = pd.DataFrame({"a": pd.to_timedelta([0.5, 8], "D"), "b": 5})
    assert_allclose(rbfit.load("m").predict(new), [9.5, 32], atol=0.01)


@pytest.mark.parametrize("name", [None, "visit"])
def test_pandas_index_in_parquet_is_no_input(run, rows, name):
    shuffled = rows.sort_values("y", ignore_index=True).sample(frac=1, random_state=0)
    shuffled.rename_axis(name).to_parquet("data")
    summary = fit(run, None)
    assert list(summary["read_as"]) == ["a", "b"]
    if name:
        assert "--numeric" in summary["err"]
        assert fit(run, None, "--numeric visit")["read_as"]["visit"] == "number"
    else:
        with pytest.warns(rbfit.RBFitWarning, match="index of the frame"):
            model = rbfit.RBFRegressor(kernel="linear").fit(pl.read_parquet("data"), "y")
        assert_allclose(model.predict({"a": 1, "b": 5}), 8, atol=0.01)


def test_parquet_with_a_time_of_day_and_an_offset(run, rows):
    start = pd.Timestamp("2020-01-01T00:00+05:30")
    times = start + pd.to_timedelta(rows["a"], "h")
    rows.assign(a=times.dt.time, stamp=start).to_parquet("data")
    assert fit(run, None)["read_as"]["a"] == "number in days"
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)
    assert_allclose(
        rbfit.load("m").predict({"a": datetime.time(9), "b": 5, "stamp": start}), 32, 1e-3
    )


def test_a_parquet_column_that_cannot_be_read_may_be_dropped(run, rows):
    wide = pa.array([decimal.Decimal(1)] * 60, pa.decimal256(50, 2))
    pq.write_table(pa.Table.from_pandas(rows).append_column("wide", wide), "data")
    assert "Column 'wide'" in run("fit data --target y", code=2).err
    assert fit(run, None, "--drop wide")["rows"] == 60
    assert_allclose(predicted(run, "data --keep y"), rows["y"], atol=0.01)


def test_folders_keep_their_spelling(run, rows):
    for key, shift in [("01", 0), ("1", 100)]:
        Path(f"data/c={key}").mkdir(parents=True)
        rows.assign(y=rows["y"] + shift).to_parquet(f"data/c={key}/part.parquet")
    fit(run, None, "--categorical c")
    assert_allclose(predicted(run, "data/c=01"), rows["y"], atol=0.01)
    assert_allclose(predicted(run, "data/c=1"), rows["y"] + 100, atol=0.01)


@pytest.mark.slow
def test_no_output_replaces_an_input(run, rows):
    fit(run, lines(rows))
    Path("folder").mkdir()
    rows.to_parquet("folder/a.parquet")
    Path("link").hardlink_to("data")
    before = Path("folder/a.parquet").read_bytes(), Path("data").read_bytes()
    for rest in ["folder -o folder/a.parquet", "folder -o folder/b.parquet", "data -o link"]:
        assert "would replace" in run(f"predict m {rest}", code=2).err
    assert "would replace" in run("fit folder --target y -o folder/a.parquet", code=2).err
    with open("data") as piped:
        command = [sys.executable, "-m", "rbfit", "predict", "m", "-", "-o", "data"]
        assert subprocess.run(command, stdin=piped, capture_output=True).returncode == 2
    assert before == (Path("folder/a.parquet").read_bytes(), Path("data").read_bytes())
    run("predict m folder -o folder/predictions.csv")


FAILING = ROOT.parent / "shared" / "data" / "failing"


@pytest.mark.slow
@pytest.mark.skipif(not FAILING.exists(), reason="the files are not part of the project")
@pytest.mark.parametrize(
    ("name", "target", "n_rows", "most"),
    [
        ("comment_headings.txt", "4", 96, 1),
        ("rare_last_column.txt", "gust", 96, 1),
        ("status_letters.tsv", "y", 120, 1.3),
        ("hemispheres.csv", "y", 120, 1),
        ("clock_column.csv", "y", 144, 1.3),
    ],
)
def test_files_that_a_release_misread(run, name, target, n_rows, most):
    Path("data").write_bytes((FAILING / name).read_bytes())
    if target == "4":
        assert "position" in run("fit data --target depth", code=2).err
    summary = json.loads(run(f"fit data --target {target} --json").out)
    assert summary["rows"] == n_rows
    assert summary["test"]["error"] < most
