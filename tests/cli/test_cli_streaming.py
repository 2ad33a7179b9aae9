"""Files that do not fit the memory budget, with its thresholds lowered to fit a test."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import rmse, wave

import rbfit

pytestmark = pytest.mark.usefixtures("small_memory")
FLAGS = "--target y --kernel gaussian --widths shared --prototypes 60 --json"


@pytest.fixture
def frame(run):
    X, y = wave(4000, d=2)
    frame = pl.DataFrame(X, list("ab")).with_columns(y=y, side=np.where(X[:, 1] > 0, "up", "down"))
    frame.write_csv("rows.csv")
    frame.write_parquet("rows.parquet")
    frame.sort("y").write_parquet("folder", partition_by="side")
    return frame


@pytest.mark.slow
def test_every_format_and_order_gives_one_model(run, frame):
    expected = None
    for data in ("rows.parquet", "rows.csv", "folder"):
        fit = run(f"fit {data} {FLAGS} -o m")
        summary = json.loads(fit.out)
        assert "Nyström" in fit.err
        assert summary["rows"] == 4000
        assert summary["test"]["error"] < 0.12
        found = rbfit.load("m").predict(frame)
        expected = found if expected is None else expected
        assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
def test_predict_and_evaluate_go_through_every_piece(run, frame):
    run(f"fit rows.parquet {FLAGS} -o m")
    expected = rbfit.load("m").predict(frame)
    for data, output, read in [
        ("rows.csv", "out.parquet", pl.read_parquet),
        ("rows.parquet", "out.csv", pl.read_csv),
    ]:
        run(f"predict m {data} -o {output}")
        assert_allclose(read(output)["prediction"], expected, atol=1e-9)
    measured = json.loads(run("evaluate m folder --json").out)
    assert_allclose(measured["error"], rmse(expected, frame["y"].to_numpy()))


@pytest.mark.slow
def test_a_late_fault_is_named_and_leaves_the_earlier_output(run, frame):
    run(f"fit rows.csv {FLAGS} -o m")
    Path("out.csv").write_text("earlier")
    Path("rows.csv").write_text(Path("rows.csv").read_text() + "inf,0,0,up\n")
    assert "line 4002" in run("predict m rows.csv -o out.csv", code=2).err
    assert Path("out.csv").read_text() == "earlier"
