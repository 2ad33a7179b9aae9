import io
import json
import subprocess
import sys
from dataclasses import fields

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import rmse

import rbfit
from rbfit.cli.flags import ModelFlags


def table(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.slow
def test_fit_predict_evaluate_inspect(run, houses):
    fit = run("fit houses.csv --target price -o m --json")
    summary = json.loads(fit.out)
    assert (summary["task"], summary["rows"], summary["columns"]) == ("regression", 160, 3)
    test = summary["test"]
    assert test["low"] < test["error"] < test["high"] < summary["baseline"]["low"]
    assert (test["metric"], test["level"], test["rows"]) == ("rmse", 0.9, 32)
    assert "sigma" in fit.err

    library = rbfit.RBFRegressor().fit(houses.drop(columns="price"), houses["price"])
    assert_allclose(table(run("predict m houses.csv"))["prediction"], library.predict(houses))
    ends = table(run("predict m houses.csv --interval 0.8"))[["low", "high"]]
    assert_allclose(ends, library.predict_interval(houses, 0.8))
    measured = json.loads(run("evaluate m houses.csv --json").out)
    assert_allclose(measured["error"], rmse(library.predict(houses), houses["price"]))
    assert "town: category with 4 levels" in run("inspect m").out


def test_flags_reach_the_estimator(run, houses):
    houses.assign(w=np.arange(160) % 3).to_csv("weighted.csv", index=False)
    flags = "--kernel laplace --sigma 2 --alpha 0.1 --prototypes 30 --cv 3 --memory-budget 1GB"
    run(f"fit weighted.csv --target price --weight w --drop age town -o m {flags}")
    library = rbfit.RBFRegressor(kernel="laplace", sigma=2, alpha=0.1, prototypes=30)
    library.fit(houses[["area"]], houses["price"], np.arange(160) % 3)
    assert_allclose(rbfit.load("m").predict(houses), library.predict(houses))


def test_every_parameter_is_a_flag():
    parameters = {*rbfit.RBFRegressor().get_params(), *rbfit.RBFClassifier().get_params()}
    flags = {field.name for field in fields(ModelFlags)} - {"increasing", "decreasing"}
    assert flags ^ {"verbose", "order_by", "monotonic_cst", "positive", "pos_label"} == parameters


@pytest.mark.slow
def test_number_coded_classes(run, houses):
    houses.assign(price=pd.qcut(houses["price"], 3, labels=False)).to_csv("c.csv", index=False)
    assert "error rate" in run("fit c.csv --target price --task classification -o m").out
    run("predict m c.csv -o out.csv")
    assert set(pd.read_csv("out.csv", dtype=str)["prediction"]) == {"0", "1", "2"}
    sets = table(run("predict m c.csv --interval 0.99"))
    assert all(str(label) in str(found).split("|") for label, found in sets.to_numpy())
    assert json.loads(run("evaluate m c.csv --json").out)["error"] < 0.1


@pytest.mark.slow
def test_labels_stay_text(run, houses):
    labels = np.where(houses.pop("price") > 400, "=1+1", "\x1b[31mred")
    houses.assign(label=labels).to_csv("c.csv", index=False)
    run("fit c.csv --target label -o m")
    assert set(table(run("predict m c.csv"))["prediction"]) == {"'=1+1", r"\x1b[31mred"}
    assert "\x1b" not in run("inspect m").out


@pytest.mark.slow
def test_a_stray_word_and_a_missing_target_are_named(run, houses):
    houses = houses.astype(object)
    houses.loc[6, "area"], houses.loc[9, "price"] = "unknown", None
    houses.to_csv("c.csv", index=False)
    result = run("fit c.csv --target price -o m --json")
    assert "'unknown' in line 8" in result.err
    assert "line 11" in result.err
    assert json.loads(result.out)["rows"] == 159
    assert "area: number" in run("inspect m").out


@pytest.mark.parametrize(
    ("content", "command", "named"),
    [
        ("", "fit houses.csv --target prise", "Did you mean 'price'"),
        ("", "fit bad.csv --target y", "bad.csv is empty"),
        ("x,y\n", "fit bad.csv --target y", "no rows"),
        ("x,y\n1,2\ninf,3\n", "fit bad.csv --target y", "'x' holds an infinite value in line 3"),
        ("x,y\n1,2\n2,-inf\n", "fit bad.csv --target y", "'y' holds an infinite value in line 3"),
        ("x,x,y\n1,2,3\n", "fit bad.csv --target y", "each column once"),
        ("^x$,y\n1,2\n", "fit bad.csv --target y", "rename '^x$'"),
        ("", "fit absent.csv --target y", "absent.csv: No such file"),
        ("", "fit houses.csv", "--target"),
        ("", "fit houses.csv --target town --task regression", "where a number is needed"),
        ("", "fit houses.csv --target price --kernel rbf", "kernel must be"),
        ("", "fit houses.csv --target price --class-weight balanced", "does not apply"),
        ("", "fit houses.csv --target price --loss hinge", "loss must be one of"),
        ("", "fit houses.csv --target price -o absent/m", "folder"),
        ("", "predict houses.csv houses.csv", "not an rbfit model"),
    ],
)
def test_a_mistake_gets_one_message(run, tmp_path, content, command, named):
    (tmp_path / "bad.csv").write_text(content)
    result = run(command, code=2)
    assert not result.out
    assert named in result.err
    assert result.err.count("\n") == 1


@pytest.mark.slow
def test_demo(run):
    assert "constant baseline" in run("demo").out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rbfit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "sklearn", "numba", "polars"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--kernel polynomial:2 --penalty l0:bic", "polynomial: degree 2"),
        ("--prototypes 20 --selection kmeans --search bayes --scoring r2", "20 prototypes"),
    ],
)
def test_choices_with_options_of_their_own(run, flags, words):
    fit = run(f"fit houses.csv --target price -o m --json {flags}")
    assert "NaN" not in fit.out
    assert words in run("inspect m").out


@pytest.mark.slow
def test_compress_and_export(run, houses):
    run("fit houses.csv --target price -o m --kernel gaussian --widths shared")
    assert "from 160 to 12 prototypes" in run("compress m houses.csv --prototypes 12 -o small").out
    assert "cross-fitted" in run("inspect small").out
    assert np.std(table(run("predict small houses.csv"))["prediction"] - houses["price"]) < 20
    run("export small -o small.onnx")
    inputs = onnxruntime.InferenceSession("small.onnx").get_inputs()
    assert [cells.name for cells in inputs] == ["area", "age", "town"]
