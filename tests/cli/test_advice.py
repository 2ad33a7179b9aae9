"""A message names the true cause, and the way out that it gives works."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from linear_files import fit, lines, predicted
from numpy.testing import assert_allclose
from reference import wave

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.cli import main

DAYS = pd.date_range("2020-01-01", periods=60, freq="MS")
ODD_COLUMNS = {
    "some limits": [f"<{k}" if k % 3 == 0 else k + 0.5 for k in range(60)],
    "only limits": [f"<{k % 20}" for k in range(60)],
    "mixed units": [f"{k % 15} {'kg' if k % 2 else 'lb'}" for k in range(60)],
    "day or month": DAYS.strftime("%d/%m/%Y"),
    "comma": [f"{1 + k % 9},{100 + k}" for k in range(60)],
    "point": [f"{1 + k % 9}.{100 + k}" for k in range(60)],
    "case": ["Yes", "yes", "no"] * 20,
    "a sentinel": [-999 if k % 9 == 0 else k for k in range(60)],
}


@pytest.mark.slow
@pytest.mark.parametrize("column", ODD_COLUMNS)
def test_each_flag_that_a_column_is_advised_settles_it(run, rows, column, capsys):
    rows[["a", "b", "y"]] = (100 * rows).round().astype(int)
    rows.assign(c=ODD_COLUMNS[column]).to_csv("data", sep=";", index=False)
    command = ["fit", "data", "--target", "y", "--kernel", "linear", "--no-verbose"]
    try:
        main(command)
    except SystemExit as stop:
        assert stop.code == 2  # noqa: PT017
    message = capsys.readouterr().err.splitlines()[0]
    flags = re.findall(r"--missing=-\d+|--decimal \w+|--\w+(?: '[^']+')?", message)
    assert flags
    for flag in flags:
        main(command + shlex.split(flag) + ["c"] * (flag == "--categorical"))
        assert message not in capsys.readouterr().err


def test_a_sheet_is_chosen_where_only_one_file_is_a_workbook(run, rows):
    with pd.ExcelWriter("test.xlsx", engine="xlsxwriter") as book:
        rows.assign(y=0).to_excel(book, sheet_name="Old", index=False)
        rows.to_excel(book, sheet_name="New", index=False)
    assert "Choose with --sheet" in fit(run, lines(rows[:30]), "--test test.xlsx")["err"]
    assert fit(run, None, "--test test.xlsx --sheet new")["test"]["error"] < 0.01
    assert "is none" in run("fit data --target y --sheet new", code=2).err


def test_utf_16_without_its_mark(run, rows):
    Path("data").write_text("\n".join(lines(rows)), "utf-16-le")
    assert "--encoding utf-16-le" in run("fit data --target y", code=2).err
    assert fit(run, None, "--encoding utf-16-le")["rows"] == 60


def test_few_values_that_are_classes(run, rows):
    assert "--task classification" in fit(run, lines(rows.assign(y=rows["a"] // 4)))["err"]
    assert "--task" not in fit(run, None, "--task classification")["err"]
    assert rbfit.load("m").classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "flags",
    ["--cv 2.5", "--prototypes 9.5", "--n-jobs 1.5", "--random-state .5", "--missing --json"],
)
def test_a_flags_value_is_not_bent(run, flags):
    assert flags.split()[1] in run(f"fit houses.csv --target price {flags}", code=2).err


def test_the_output_reads_well(run, rows, rng):
    rows[["a"]].assign(y=rng.choice(["no", "yes"], 60)).to_csv("data", index=False)
    result = run("fit data --target y --kernel linear -o m")
    assert "from 1 column and 60 rows" in result.out
    assert "error rate" in result.out
    assert "zero_one" not in result.out + run("inspect m").out + run("evaluate m data").out
    assert (result.out + result.err).count("no validated skill") == 1
    assert json.loads(run("evaluate m data --json").out)["metric"] == "zero_one"


def test_a_number_that_marks_a_gap_in_python():
    X, y = wave(100)
    y[::9], X[::7, 1] = -999, -999
    with pytest.warns(RBFitWarning, match="-999 stands far .* the target, 'x1'.* NaN in X"):
        RBFRegressor(kernel="linear").fit(X, y)
    RBFRegressor(kernel="linear").fit(np.where(X == -999, np.nan, X)[y != -999], y[y != -999])


LEAKS = {
    "a number": lambda y: 3.0 * y + np.linspace(0, 1, len(y)),
    "a category": lambda y: [f"code {own}{k % 12}" for k, own in enumerate(y)],
    "free text": lambda y: [
        f"Case {k} was {['lost', 'won', 'cut'][own]}" for k, own in enumerate(y)
    ],
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Column .* gives the target away")
@pytest.mark.parametrize("kind", [RBFRegressor, RBFClassifier])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_gives_the_target_away_in_python(leak, kind):
    X, y = wave(1500)
    y = np.digitize(y, [-0.5, 0.5])
    with pytest.warns(RBFitWarning, match="'note' alone all but gives the target away"):
        kind(kernel="linear").fit({"x": X[:, 0], "note": LEAKS[leak](y)}, y)
    blurred = np.where(np.arange(1500) % 5, y, y[::-1])
    kind(kernel="linear").fit({"x": X[:, 0], "note": LEAKS[leak](blurred)}, y)


# What is refused, words of the advice, and the changes that follow it.
PARAMETERS = [
    (
        {"kernel": "cubic", "trend": "constant"},
        "penalty='l2'",
        [{"trend": "auto"}, {"penalty": "l2"}],
    ),
    (
        {"kernel": "cubic", "scale": "rank"},
        "scale='standard'",
        [{"scale": "standard"}, {"penalty": "l2"}],
    ),
    ({"kernel": "gaussian", "loss": "huber", "penalty": "l0"}, "'l1'", [{"penalty": "l1"}]),
    ({"kernel": "box", "penalty": "kernel"}, "penalty='l2'", [{"penalty": "l2"}]),
    (
        {"kernel": "linear", "trend": "quadratic"},
        "Polynomial(2)",
        [{"kernel": rbfit.Polynomial(2), "trend": "auto"}],
    ),
    ({"kernel": "linear", "alpha": 0}, "alpha=1e-9", [{"alpha": 1e-9}]),
    ({"kernel": "gaussian", "prototypes": 9, "alpha": 0}, "alpha=1e-9", [{"alpha": 1e-9}]),
    ({"kernel": "linear", "loss": "huber", "cv": "loo"}, "folds", [{"cv": 3}]),
    (
        {"kernel": "linear", "loss": "gamma", "target_transform": "log"},
        "'auto'",
        [{"target_transform": "auto"}],
    ),
    ({"kernel": "box", "backend": "torch:cpu"}, "backend='cpu'", [{"backend": "cpu"}]),
    (
        {"kernel": "gaussian", "prototypes": "all", "penalty": rbfit.L0("cp")},
        "'bic'",
        [{"penalty": rbfit.L0("bic")}, {"prototypes": 12}],
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("refused", "words", "ways_out"), PARAMETERS)
def test_the_parameters_that_are_advised_fit(refused, words, ways_out):
    X, y = wave(50, d=2)
    with pytest.raises(InputError, match=re.escape(words)):
        RBFRegressor(**refused).fit(X, y + 5)
    for changes in ways_out:
        assert RBFRegressor(**refused | changes).fit(X, y + 5).score(X, y + 5) > 0.2


def test_free_text_is_needed_or_refused(run, rows):
    notes = [f"Visit {k} was {'good' if k % 2 else 'poor'}" for k in range(60)]
    fit(run, lines(rows.assign(note=notes, y=rows["y"] + [0, 50] * 30)))
    assert "lacks: ['note']" in run("predict m new", code=2).err
    with pytest.raises(InputError, match="lacks"):
        rbfit.load("m").predict({"a": 1, "b": 5})
    assert "--drop" in run("export m -o m.onnx", code=2).err
    assert not Path("m.onnx").exists()
    fit(run, lines(rows.assign(note=notes)), "--drop note")
    run("export m -o m.onnx")
    assert_allclose(predicted(run), [8, 32], atol=0.01)


@pytest.mark.parametrize(("flag", "role"), [("--weight", "weights"), ("--group", "groups")])
def test_a_refit_names_the_one_file_that_lacks_a_column_with_a_role(run, rows, flag, role):
    fit(run, lines(rows.assign(w=1 + rows.index % 20)), f"{flag} w")
    rows.to_csv("bare", index=False)
    for files in ("data bare", "bare data"):
        message = run(f"refit m {files} -o again", code=2).err
        assert f"{role} from the column 'w', which bare lacks" in message
    assert not Path("again").exists()
