"""A model file holds no more of the data than prediction needs."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from paths import RELEASED
from reference import rmse, wave
from scipy.spatial.distance import cdist

import rbfit
from rbfit import RBFClassifier, RBFitWarning, RBFRegressor


def rows_in(path, X):
    """How many rows of X start some row of an array in the file."""
    found = np.zeros(len(X), bool)
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            array = np.load(io.BytesIO(archive.read(name)))
            if array.ndim == 2 and array.shape[1] >= X.shape[1] and len(array):
                found |= cdist(X, array[:, : X.shape[1]], "chebyshev").min(axis=1) < 1e-4
    return found.sum()


@pytest.mark.parametrize("n", [12, 320, 3000])
@pytest.mark.parametrize("kernel", ["linear", rbfit.Polynomial(2)])
def test_a_model_without_prototypes_holds_no_row(run, kernel, n):
    X, y = wave(n, d=4)
    for kind, target in [(RBFRegressor, y), (RBFClassifier, y > 0)]:
        model = kind(kernel=kernel).fit(X, target)
        for each in (model, rbfit.refit(model, X, target)):
            each.save("m")
            assert rows_in("m", X) == 0
        assert "holds no training row" in run("inspect m").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "n", "count"), [("auto", 320, 20), ("box", 90, 20), ("laplace", 40, 300)]
)
def test_a_compressed_model_holds_no_row(run, kernel, n, count):
    X, y = wave(n, d=4)
    rbfit.compress(RBFRegressor(kernel=kernel).fit(X, y), X, y, count).save("m")
    assert rows_in("m", X) == 0
    assert "holds no training row" in run("export m -o m.onnx").out


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "count"), [("", 320), ("--prototypes 30", 30)])
def test_the_commands_say_how_many_rows_a_file_holds(run, flags, count):
    X, y = wave(320, d=4)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data", index=False)
    for command in (f"fit data --target y -o m {flags}", "inspect m", "export m -o m.onnx"):
        assert f"holds {count} training rows" in run(command).out
    assert rows_in("m", X) == count
    summary = run(f"fit data --target y -o m --json --kernel gaussian {flags}").out
    assert json.loads(summary)["rows_in_model"] == count


def test_an_older_file_is_said_to_hold_its_rows(run):
    path = RELEASED / "format2" / "linear.rbfit"
    assert "training rows, so share" in run(f"inspect {path}").out
    assert "holds no training row" in run(f"export {path} -o m.onnx").out


@pytest.mark.parametrize("d", [1, 3, 20])
def test_synthetic_rows_serve_novelty_reasons_and_importances(d):
    X, y = wave(1320, d=d)
    y = X @ np.arange(1, d + 1) + 0.1 * y
    model = RBFRegressor(kernel="linear").fit(X[:320], y[:320])
    assert 0.04 < np.mean(model.novelty(X[320:]) > 0.9) < 0.16
    assert model.novelty(np.full((1, d), 9)) == 1
    why = rbfit.explain(model, X[320:330])
    assert_allclose(why.contributions, (X[320:330] - X[:320].mean(axis=0)) * model.coef_, atol=1e-6)
    shares = np.square(model.coef_ * X[:320].std(axis=0))
    assert_allclose(model.feature_importances_, shares / shares.sum(), atol=0.06)


def customers(rng, is_replicated):
    """Of 228 addresses, 160 come once, 60 twice and 8 five times."""
    who = np.repeat(np.arange(228), [1] * 160 + [2] * 60 + [5] * 8)
    X = pd.DataFrame({"email": [f"person{k:03}@example.org" for k in who]})
    X["x"] = who % 2 if is_replicated else rng.normal(size=320)
    return X, X["x"] + 3 * rng.normal(size=228)[who] + 0.1 * rng.normal(size=320)


@pytest.mark.slow
@pytest.mark.parametrize("is_replicated", [False, True])
@pytest.mark.parametrize("kernel", ["auto", "linear"])
def test_rare_levels_are_not_stored(run, rng, kernel, is_replicated):
    X, y = customers(rng, is_replicated)
    model = RBFRegressor(kernel=kernel).fit(X, y)
    for each in (model, rbfit.refit(model, X, y)):
        each.save("m")
        rbfit.export_onnx(each, "m.onnx")
        for content in (zipfile.Path("m", "model.json").read_bytes(), Path("m.onnx").read_bytes()):
            assert [k for k in range(228) if b"person%03d" % k in content] == [*range(220, 228)]
        strangers = X[:280].assign(email="nobody@example.org")
        assert_allclose(each.predict(X[:280]), each.predict(strangers), atol=1e-9)
    assert rmse(model.predict(X[280:]), y[280:]) < 0.7 * y[280:].std()


def test_a_table_that_is_pasted_makes_no_level_common(run, rng):
    X, y = customers(rng, is_replicated=False)
    RBFRegressor(kernel="linear").fit(pd.concat([X] * 3), np.tile(y, 3)).save("m")
    assert "person000" not in zipfile.Path("m", "model.json").read_text()


@pytest.mark.parametrize(
    ("levels", "reason"),
    [(180, "180 levels in 200 rows, and most of them occur only once"), (100, "more than twice")],
)
def test_a_column_of_rare_levels_is_left_out_for_that_reason(levels, reason):
    X, y = wave(200)
    grades = [f"g{k % levels}" for k in range(200)]
    with pytest.warns(RBFitWarning, match=f"'grade' is left out, since it has .*{reason}"):
        RBFRegressor(kernel="linear").fit({"x": X[:, 0], "grade": grades}, y)


def machines(rng, sizes, deviation=10):
    """Training rows with levels of these sizes, and five new rows of each level."""
    effects = rng.normal(0, deviation, len(sizes))
    for counts in (sizes, 5):
        level = np.repeat(np.arange(len(sizes)), counts)
        x = rng.uniform(0, 10, len(level))
        X = pd.DataFrame({"machine": [f"m{k:03}" for k in level], "x": x})
        yield X, effects[level] + 2 * x + rng.normal(0, 0.5, len(level))


def stored_machines(model):
    model.save("m")
    text = zipfile.Path("m", "model.json").read_text()
    return [k for k in range(500) if f'"m{k:03}"' in text]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[20] * 5 + [2] * 60, [2] * 100, [3] * 65])
def test_small_levels_that_help_are_learned(rng, sizes):
    (X, y), (new, truth) = machines(rng, sizes)
    model = RBFRegressor().fit(X, y)
    for each in (model, rbfit.refit(model, X, y)):
        assert rmse(each.predict(new), truth) < 1


def test_pairs_help_beyond_the_levels_that_get_a_column_each(rng):
    (X, y), (new, truth) = machines(rng, [2] * 400, deviation=30)
    assert rmse(RBFRegressor(kernel="linear").fit(X, y).predict(new), truth) < 8


@pytest.mark.parametrize("kind", [RBFRegressor, RBFClassifier])
@pytest.mark.parametrize(("deviation", "n_stored"), [(0, 8), (40, 88)])
def test_pairs_are_stored_only_if_they_help_and_singles_never(run, rng, kind, deviation, n_stored):
    (X, y), _ = machines(rng, [5] * 8 + [2] * 80 + [1] * 140, deviation)
    model = kind(kernel="linear").fit(X, y if kind is RBFRegressor else y > 10)
    assert stored_machines(model) == [*range(n_stored)]
    assert "rarer ones pooled" in run("inspect m").out


def test_pairs_that_other_columns_or_groups_explain_are_not_stored(run, rng):
    (X, y), _ = machines(rng, [5] * 8 + [2] * 80, deviation=0)
    level = X["machine"].factorize()[0]
    age, shift = rng.normal(size=88)[level], np.array(["day", "night"])[level % 2]
    y = y + 30 * age + 40 * (shift == "day")
    explained = RBFRegressor(kernel="linear").fit(X.assign(age=age, shift=shift), y)
    grouped = RBFRegressor(kernel="linear").fit(X, y, groups=level)
    assert stored_machines(explained) == stored_machines(grouped) == [*range(8)]
