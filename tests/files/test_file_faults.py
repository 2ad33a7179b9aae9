"""Files that invite a silently wrong number. In each, y is 3a + b."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from linear_files import LINEAR, fit, lines, predicted
from numpy.testing import assert_allclose

import rbfit
from rbfit.cli import datasets, fitting
from rbfit.files.opening import Hints, open_table
from rbfit.tables import lazy


def with_cells(frame, column, cell, every=8):
    return frame.assign(
        **{column: frame[column].astype(object).mask(frame.index % every == 3, cell)}
    )


def test_points_that_group_thousands(run, rng):
    a = rng.integers(200, 3000, 60)
    text = [f"{k:,};{3 * k:,}".replace(",", ".") for k in a]
    assert "--decimal" in fit(run, ["a;y", *text])["err"]
    Path("new").write_text("a;b\n2.400;1\n200;1\n")
    assert_allclose(predicted(run), [7200, 600], rtol=1e-4)
    fit(run, None, "--decimal point")
    assert rbfit.load("m")._encoder.readings[0].style == "point"


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("column", [0, 2, 3])
def test_stray_quotes_swallow_no_rows(run, rows, separator, column):
    rows.insert(column, "part", "pipe")
    text = lines(rows, sep=separator)
    text[11], text[40] = text[11].replace("pipe", '"big pipe'), text[40].replace("pipe", 'pipe 2"')
    summary = fit(run, text)
    assert summary["rows"] == 60
    assert "line 12" in summary["err"]


def test_a_cell_in_quotes_may_span_lines(run, rows):
    summary = fit(run, lines(rows.assign(note=["one,\ntwo, three, four, five", "six"] * 30)))
    assert summary["rows"] == 60
    assert "quote" not in summary["err"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spelling", "flags"),
    [
        ("%Y%m%dT%H%M%S", ""),
        ("%a, %d %b %Y %H:%M:%S GMT", ""),
        ("%d%b%Y", ""),
        ("%Y%m%d", "--date day"),
        ("%y/%m/%d", "--date day:ymd"),
        ("%j_%Y", "--date day:%j_%Y"),
        ("%H:%M|%d%m%Y", "--date day:%H:%M|%d%m%Y"),
    ],
)
def test_dates_in_other_spellings(run, spelling, flags):
    days = pd.date_range("2023-01-01", periods=70)
    frame = pd.DataFrame({"day": days.strftime(spelling), "y": np.arange(70.0)})
    assert fit(run, lines(frame), flags)["read_as"]["day"].startswith("date")
    frame.iloc[[6, 65]].to_csv("new", index=False)
    assert_allclose(predicted(run), [6, 65], atol=1e-3)
    assert_allclose(rbfit.load("m").predict(pd.read_csv("new")), [6, 65], atol=1e-3)


@pytest.mark.parametrize("mark", ["-", "--", ".", "n.d.", "missing"])
def test_a_files_own_mark_of_a_gap(run, rows, mark):
    summary = fit(run, lines(with_cells(rows, "y", mark)))
    assert (summary["task"], summary["rows"]) == ("regression", 52)
    assert_allclose(predicted(run), [8, 32], atol=0.01)
    assert fit(run, lines(with_cells(rows, "a", mark)))["read_as"]["a"] == "number"


@pytest.mark.parametrize("mark", [-200, -9999, 999])
def test_a_number_that_marks_a_gap(run, rows, mark):
    assert f"--missing={mark}" in fit(run, lines(with_cells(rows, "y", mark)))["err"]
    assert fit(run, None, f"--missing={mark} --missing n.a.")["rows"] == 52
    assert_allclose(predicted(run), [8, 32], atol=0.01)
    assert json.loads(run("evaluate m data --json").out)["error"] < 0.01


def test_na_may_be_a_label(run, rows):
    fit(run, lines(rows.assign(y=np.where(rows["a"] > 5, "NA", "EU"))), "--categorical y")
    assert predicted(run) == ["EU", "NA"]


def test_a_level_na_from_python_holds_on_the_command_line(run, rows):
    X = pd.DataFrame({"region": pd.Categorical(["NA", "EU", None] * 20)})
    rbfit.RBFRegressor().fit(X, [1.0, 5.0, 9.0] * 20).save("m")
    Path("new").write_text("region,b\nNA,1\nEU,1\n,1\n")
    assert_allclose(predicted(run), [1, 5, 9], atol=0.05)


def test_another_encoding(run, rows):
    cities = ["Łódź", "Gdańsk", "Poznań"]
    text = lines(rows.assign(city=cities * 20, y=[5, 15, 25] * 20))
    Path("new").write_text("a,b,city\n" + "".join(f"5,5,{city}\n" for city in cities), "utf-8")
    fit(run, text, encoding="cp1250")
    assert "'city' is unlike training: 3 of 3" in run("predict m new").err
    fit(run, None, "--encoding cp1250")
    assert_allclose(predicted(run), [5, 15, 25], atol=0.01)
    assert_allclose(predicted(run, "data")[:3], [5, 15, 25], atol=0.01)
    assert "'base64' is no encoding" in run("predict m new --encoding base64", code=2).err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_text_that_looks_like_no_language(run, rows, encoding):
    fit(run, lines(rows.assign(y=rows["y"].map("€{}".format), c="§¤~±")), encoding=encoding)
    assert rbfit.load("m")._encoder.codings[2].levels == ("§¤~±",)
    assert_allclose(rbfit.load("m").predict({"a": 1, "b": 5, "c": "§¤~±"}), 8, atol=0.01)


@pytest.mark.parametrize("loss", ["({:.2f})", "$({:.2f})", "{:.2f}-", "−{:.2f}"])
def test_an_accountants_losses(run, rows, loss):
    y = [f"{y - 10:.2f}" if y >= 10 else loss.format(10 - y) for y in rows["y"]]
    assert fit(run, lines(rows.assign(y=y)))["rows"] == 60
    assert_allclose(predicted(run), [-2, 22], atol=0.01)


def test_rows_that_fit_took_are_predicted_in_any_batch(run, rows):
    fit(run, text := lines(with_cells(rows, "a", "4 - 6", every=30)))
    Path("new").write_text("\n".join(text[:1] + text[4:5] * 30))
    assert_allclose(predicted(run), predicted(run, "data")[3])


def test_one_repeat_does_not_hide_an_id(run, rows):
    assert fit(run, lines(rows.assign(id=[7, *range(7, 66)])))["read_as"]["id"] == "left out"


COMMENTED = {
    "above": lambda t: ["# y is the target", "% made up, by us, today", '// 5" wide, "odd', *t],
    "many above": lambda t: [f"# remark {k}" for k in range(500)] + t,
    "among": lambda t: [*t[:9], "# a, second, run", "#" + t[9], *t[9:], "# the end"],
    "the header": lambda t: ["# from the logger", "# " + t[0], *t[1:]],
    "the header, with spaces": lambda t: [
        s.replace(",", " ") for s in ["# y it is", "# " + t[0], *t[1:]]
    ],
}


@pytest.mark.parametrize("where", COMMENTED)
def test_comments(run, rows, where):
    assert fit(run, COMMENTED[where](lines(rows)))["rows"] == 60
    assert_allclose(predicted(run), [8, 32], atol=0.01)
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


@pytest.mark.parametrize("cells", [["#ff0000", "blue"], ["#1", "#2"], ["#N/A", "3.5"], ["%", "kg"]])
def test_data_that_starts_like_a_comment(run, rows, cells):
    rows.insert(0, "#", cells * 30)
    assert fit(run, lines(rows))["rows"] == 60


def test_arff(run, rows):
    head = ["% parts", "@RELATION 'a b'", "@attribute a real", "@attribute 'b'\tNUMERIC"]
    head += ["@attribute 'it\\'s' {1, 'x, y'}", "@attribute y numeric", "", "@data", "% rows"]
    dense = [f"{a}, {b}, 'x, y', {y + 100} % heavy" for a, b, y in rows.values[:30]]
    sparse = [f"{{0 {a}, 1 {b}, 3 {y}}}" for a, b, y in rows.values[30:]]
    summary = fit(run, [*head, *dense, *sparse, "1,2,1,?"])
    assert summary["rows"] == 60
    assert summary["read_as"] == {"a": "number", "b": "number", "it's": "category"}
    assert_allclose(predicted(run, "data")[29:31], [rows["y"][29] + 100, rows["y"][30]], atol=0.01)
    head[5] = "@attribute y {0,1,2}"
    assert fit(run, head + [f"{k},1,1,{k // 9}" for k in range(27)])["task"] == "classification"


def test_folders_of_parquet(run, rows):
    for folder, part in [("lr=0.5/a=7/k=1", rows[:30]), ("lr=0.5/a=7/k=2", rows[30:])]:
        Path(folder, "_temporary").mkdir(parents=True)
        pl.DataFrame(part.to_dict("list")).write_parquet(f"{folder}/part.parquet")
        pl.DataFrame({"a": 1.0, "b": 1.0, "y": 99.0}).write_parquet(
            f"{folder}/_temporary/0.parquet"
        )
    summary = json.loads(run(f"fit lr=0.5/a=7 --target y {LINEAR}").out)
    assert (summary["rows"], list(summary["read_as"])) == (60, ["a", "b", "k"])
    assert_allclose(predicted(run, "lr=0.5/a=7/k=2/part.parquet"), rows["y"][30:], atol=0.01)


def test_libsvm_with_queries(run, rows):
    text = [f"{y} qid:{k // 3} 1:{a} 2:{b}" for k, (a, b, y) in enumerate(rows.values)]
    assert list(fit(run, text, "--group qid", target=1)["read_as"]) == ["2", "3"]
    assert_allclose(predicted(run, "data"), rows["y"], atol=0.01)


def test_names_that_differ_only_in_case(run, rows):
    fit(run, lines(rows.rename(columns={"a": "T", "b": "t"})))
    Path("new").write_text("t,other\n1,2\n")
    assert "lacks: ['T']" in run("predict m new", code=2).err


ODD_LINES = [
    "",
    ",,",
    "a,b,y",
    "A, B ,Y",
    "1,2",
    "1,2,3,4",
    "1,2,3,",
    "# note",
    '1,"2,5",3',
    "title,,",
]
ODD_LINES += [
    '1, "2",3',
    '1,2",3',
    '"1\n",2,3',
    '"a""b",2,""',
    " 1 ,\t2,3 ",
    "1,2\n1,2,3,4",
    "\ufeff1,2,3",
]


@pytest.mark.filterwarnings("ignore::rbfit.RBFitWarning")
@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_polars_reads_what_the_row_by_row_reader_reads(rows, monkeypatch, odd, separator):
    text = lines(pd.concat([rows] * 15))
    Path("data").write_text("\n".join([*text[:450], odd, *text[450:]]).replace(",", separator))
    monkeypatch.setattr(lazy, "CELLS_PER_PIECE", 8)
    read_csv, parsed = pl.read_csv, []

    def refuse(*_, **__):
        raise pl.exceptions.ComputeError

    def read(parser):
        monkeypatch.setattr(pl, "read_csv", parser)
        pieces = open_table(Path("data"), Hints(["y"])).pieces()
        return [row for p in pieces for row in zip(p.places, p.whole, p.cells.rows(), strict=True)]

    assert read(lambda *a, **k: parsed.append(read_csv(*a, **k)) or parsed[-1]) == read(refuse)
    assert len(parsed) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("odd", [*ODD_LINES, "NA,2,3", "1_0,2,3", "0x1,2,3"])
def test_a_late_line_predicts_as_an_early_one(run, rows, monkeypatch, odd):
    """After the first pieces, polars parses the numbers too."""
    fit(run, lines(rows))
    text = lines(pd.concat([rows] * 20))
    Path("new").write_text("\n".join([*text[:1050], odd, *text[1050:], "Total,1,1"]))
    whole = run("predict m new")
    monkeypatch.setattr(lazy, "CELLS_PER_PIECE", 8)
    in_pieces = run("predict m new")
    assert_allclose(*(pl.read_csv(r.out.encode()).to_numpy() for r in (whole, in_pieces)))


def test_a_streamed_fit_converts_each_row_once(run, rng, small_memory, monkeypatch):
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "y"])
    table, counts = datasets.Reader.table, []
    monkeypatch.setattr("rbfit.files.source.SAMPLED_CELLS", 1)
    monkeypatch.setattr(
        datasets.Reader, "table", lambda r, p: counts.append(len(p.cells)) or table(r, p)
    )
    assert fit(run, lines(frame))["rows"] == 3000
    assert sum(counts[1:]) == 3000  # the first is the sample


@pytest.mark.slow
def test_a_fit_is_saved_though_nobody_reads_its_progress(rows):
    rows.to_csv("data", index=False)
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "rbfit", "fit", "data", "--target", "y", *LINEAR.split()]
    assert subprocess.run(command, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert_allclose(rbfit.load("m").predict([[1, 5]]), 8, atol=0.01)


def test_a_private_file_stays_private(run, rows):
    Path("m").touch(0o600)
    fit(run, lines(rows))
    assert stat.S_IMODE(Path("m").stat().st_mode) == 0o600


def test_running_out_of_memory_names_the_budget(run, monkeypatch):
    monkeypatch.setattr(fitting, "training_rows", lambda *_: np.empty(2**57))
    assert "--memory-budget" in run("fit houses.csv --target price", code=2).err


def test_a_workbook_with_a_far_cell_is_refused(run, rows):
    with pd.ExcelWriter("data.xlsx", engine="xlsxwriter") as book:
        rows.to_excel(book, sheet_name="Rows", index=False)
        book.book.add_worksheet("Far").write_column(0, 0, [1, 2])
        book.book.get_worksheet_by_name("Far").write(1_048_575, 16_383, 1)
    Path("data.xlsx").rename("data")
    assert "Delete any stray cell" in run("fit data --target y", code=2).err
    assert fit(run, None, "--sheet rows")["rows"] == 60


def test_a_first_row_with_a_word_for_its_only_number_is_no_row_of_units(run, tmp_path):
    rows = [f"{'ABC'[k % 3]},{'xy'[k % 2]},{k % 7}.5,{'no' if k % 3 else 'yes'}" for k in range(60)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,n,y", *rows]))
    (tmp_path / "new.csv").write_text("\n".join(["a,b,n,y", "C,y,unknown,no", *rows]))
    run("fit t.csv --target y --kernel linear -o m")
    assert run("predict m new.csv").out.count("\n") == 62
