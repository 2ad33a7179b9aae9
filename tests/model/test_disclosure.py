"""What rbfit writes is no more open, and shows no more, than it says."""

import json
import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfit
from rbfit import RBFRegressor

NAMES = [f"Firstname{k:02} Lastname" for k in range(60)]
FIT = "fit data --target y --kernel linear"


def payroll(rng, people, rows_each=5):
    who = rng.permutation(np.repeat(np.arange(len(people)), rows_each))
    hours, team = rng.uniform(0, 40, len(who)), rng.choice(["Sales", "Works"], len(who))
    y = 500 + rng.normal(0, 100, len(people))[who] + 10 * hours + 200 * (team == "Sales")
    columns = {"who": np.array(people)[who], "hours": hours, "team": team}
    return pd.DataFrame(columns).assign(y=y + rng.normal(0, 10, len(who)))


@pytest.mark.slow
def test_each_command_names_the_columns_whose_levels_are_stored(run, rng):
    payroll(rng, NAMES).to_csv("data", index=False)
    for command in (
        f"{FIT} -o m",
        "inspect m",
        "refit m data -o again",
        "export m -o m.onnx",
        "fit data --target y --kernel gaussian -o big",
        "compress big data --prototypes 10 -o small",
    ):
        assert "It holds 60 levels of 'who', 2 levels of 'team'" in run(command).out
    assert all(name in zipfile.Path("m", "model.json").read_text() for name in NAMES)
    for command in (f"{FIT} -o m --json", "inspect m --json"):
        assert json.loads(run(command).out)["levels_in_model"] == {"who": 60, "team": 2}
    assert json.loads(run(f"{FIT} --json").out)["levels_in_model"] is None
    assert "It holds" not in run(f"{FIT} --drop who team -o m").out


def test_stored_words_and_labels_are_named_too(run, rng):
    mood = rng.choice(["good", "poor"], 200)
    notes = [f"a {word} visit number {k}" for k, word in enumerate(mood)]
    pd.DataFrame({"note": notes, "x": rng.normal(size=200), "y": mood}).to_csv("data", index=False)
    said = run(f"{FIT} -o m").out
    assert "2 levels of 'y'" in said
    assert "hashes of the words in 'note'" in said
    assert json.loads(run("inspect m --json").out)["words_in_model"] == ["note"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("people", "rows_each"),
    [
        ([f"900-12-{3456 + 37 * k}" for k in range(60)], 5),
        (NAMES, 5),
        ([f"person{k}@example.org" for k in range(6)], 50),
        ([900123456 + 370001 * k for k in range(10)], 30),
    ],
)
def test_a_report_shows_no_identifier(run, rng, people, rows_each):
    frame = payroll(rng, people, rows_each)
    frame.loc[frame["who"] == people[0], "y"] += rng.normal(0, 2000, rows_each)  # a worse segment
    frame.to_csv("data", index=False)
    run(f"{FIT} -o m --report fitted")
    frame[:6].to_csv("few", index=False)
    run("report m few -o loaded")
    for page in (Path("fitted").read_text(), Path("loaded").read_text()):
        assert not [person for person in people if str(person) in page]
        assert "Effect of who" not in page
        assert "their segments: who." in page
        assert "team = Sales" in page


@pytest.mark.slow
def test_a_forecast_is_not_titled_by_a_person(rng, tmp_path):
    week, who = np.divmod(np.arange(30 * 24), 24)
    X = pd.DataFrame({"week": week, "who": np.array(NAMES)[who]})
    y = 10 * who + week + rng.normal(size=len(X))
    model = RBFRegressor(kernel="linear", order_by="week").fit(X[:600], y[:600])
    rbfit.write_report(model, X[600:], y[600:], path := tmp_path / "r.html")
    assert "The forecast for one who" in path.read_text()
    assert "Firstname" not in path.read_text()
    rbfit.write_report(model, X[600:], y[600:], path, by="who")
    assert NAMES[0] in path.read_text()


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o666, 0o644)])
def test_new_files_are_as_open_as_their_sources(run, rows, usual_umask, mode, expected):
    rows.to_csv("data", index=False)
    Path("data").chmod(mode)
    run("fit data --target y --kernel gaussian -o m --report fitted")
    run("export m -o m.onnx")
    run("predict m new -o by_model.csv")
    assert set(map(mode_of, ["m", "fitted", "m.onnx", "by_model.csv"])) == {expected}
    Path("m").chmod(0o644)
    for command, name in [
        ("predict m data", "p.csv"),
        ("predict m data", "p.parquet"),
        ("report m data", "r.html"),
        ("refit m data", "again"),
        ("compress m data --prototypes 5", "small"),
    ]:
        run(f"{command} -o {name}")
        assert mode_of(name) == expected


def test_a_closed_folder_or_part_counts(run, rows, usual_umask):
    Path("closed").mkdir(0o700)
    rows.to_csv("closed/data", index=False)
    Path("parts").mkdir()
    rows.to_parquet("parts/0.parquet")
    Path("parts/0.parquet").chmod(0o600)
    for data, output, expected in [
        ("closed/data", "outside", 0o600),
        ("closed/data", "closed/inside", 0o644),
        ("parts", "of_parts", 0o600),
    ]:
        run(f"fit {data} --target y --kernel linear -o {output}")
        assert mode_of(output) == expected


def test_a_replaced_file_keeps_its_permissions_and_says_so(run, rows, usual_umask):
    rows.to_csv("data", index=False)
    Path("m").touch()
    assert "keeps its permissions" not in run(f"{FIT} -o m").err
    Path("data").chmod(0o600)
    assert "m keeps its permissions" in run(f"{FIT} -o m").err
    assert mode_of("m") == 0o644


def test_a_new_file_from_python_is_its_owners_alone(run, rows, usual_umask):
    run("fit houses.csv --target price --kernel linear -o open")  # leaves no source behind
    model = RBFRegressor(kernel="linear").fit(rows, "y")
    model.save("m")
    rbfit.export_onnx(model, "m.onnx")
    assert (mode_of("open"), mode_of("m"), mode_of("m.onnx")) == (0o644, 0o600, 0o600)
    model.save("open")
    assert mode_of("open") == 0o644
