"""An ordered category keeps its order."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from onnx_runs import in_onnx
from reference import rmse

import rbfit
from rbfit import InputError, RBFClassifier, RBFRegressor

GRADES = ["AAA", "AA", "A", "BBB", "BB", "B", "CCC", "CC", "C"]
RISKS = ["low", "medium", "high", "severe"]


def graded(rng, n, effects, order=GRADES, without=None):
    position = rng.choice([k for k in range(len(order)) if k != without], n)
    grades = pd.Categorical.from_codes(position, order, ordered=True)
    X = pd.DataFrame({"grade": grades, "x": rng.uniform(0, 10, n)})
    return X, np.asarray(effects)[position] + X["x"].to_numpy() + rng.normal(size=n)


def each_of(order, x=5.0):
    return {"grade": order, "x": [x] * len(order)}


@pytest.mark.slow
def test_a_grade_that_training_lacked_lies_between_its_neighbours(run, rng):
    X, y = graded(rng, 400, 10 * np.arange(9), without=7)
    model = RBFRegressor().fit(X, y)
    expected = model.predict(each_of(GRADES))
    assert_allclose(expected, 5 + 10 * np.arange(9), atol=2)
    assert model.predict({"grade": "cc", "x": 5}) == pytest.approx(expected[7])
    backwards = pd.DataFrame(each_of(pd.Categorical(GRADES, GRADES[::-1], ordered=True)))
    assert_allclose(model.predict(backwards), expected)

    model.save("m")
    pd.DataFrame(each_of(GRADES)).to_csv("new", index=False)
    assert_allclose(pd.read_csv(io.StringIO(run("predict m new").out))["prediction"], expected)
    said = run("inspect m").out
    assert "grade: ordered category with 9 levels" in said
    assert "9 levels of 'grade'" in said

    why = rbfit.explain(model, each_of(GRADES))
    assert_allclose(why.base + why.contributions.sum(axis=1), expected)
    assert np.all(np.diff(why.contributions[:, 0]) > 5)
    assert rbfit.drift(model, graded(rng, 300, np.zeros(9), without=7)[0]).moved == []
    assert rbfit.drift(model, X.assign(grade="CC")).moved == ["grade"]
    as_text = X.astype({"grade": str})
    assert_allclose(rbfit.refit(model, as_text, y).predict(each_of(GRADES)), expected, atol=3)
    assert rmse(rbfit.compress(model, as_text, y, 30).predict(X), y) < 1.2


@pytest.mark.parametrize("constraint", [None, {"grade": 1}])
def test_onnx_knows_the_order(rng, tmp_path, constraint):
    X, y = graded(rng, 100, 10 * np.arange(9), without=7)
    X.loc[:4, "grade"] = None
    model = RBFRegressor(kernel="linear", monotonic_cst=constraint).fit(X, y)
    new = pd.DataFrame(each_of([*GRADES, "cc", "unheard of", None]))
    assert_allclose(in_onnx(model, new, tmp_path)[0][:, 0], model.predict(new))


@pytest.mark.slow
def test_each_grade_may_be_a_series(rng):
    week, position = np.divmod(np.arange(4 * 70), 4)
    X = pd.DataFrame({"week": week, "risk": pd.Categorical.from_codes(position, RISKS, True)})
    y = np.array([50, 10, 80, 30])[position] + np.array([1, 0, -0.5, 0.5])[position] * week
    model = RBFRegressor(order_by="week").fit(X[:240], y[:240] + rng.normal(size=240))
    assert rmse(model.predict(X[240:]), y[240:]) < 1.5


@pytest.mark.parametrize(
    "contained",
    [
        lambda X: dict(X.items()),
        lambda X: {"grade": X["grade"].array, "x": X["x"].to_numpy()},
        lambda X: pl.from_pandas(X).cast({"grade": pl.String}).cast({"grade": pl.Enum(GRADES)}),
    ],
)
def test_each_container_declares_the_same_order(rng, contained):
    X, y = graded(rng, 100, 10 * np.arange(9), without=7)
    model, other = (RBFRegressor(kernel="linear").fit(rows, y) for rows in (X, contained(X)))
    assert_allclose(other.predict(each_of(GRADES)), model.predict(each_of(GRADES)))
    assert 65 < other.predict({"grade": "CC", "x": 5})[0] < 85


@pytest.mark.slow
def test_streamed_rows_keep_their_order(rng, small_memory):
    X, y = graded(rng, 4000, 10 * np.arange(9), without=7)
    frame = pl.from_pandas(X.astype({"grade": str}).assign(y=y)).cast({"grade": pl.Enum(GRADES)})
    model = RBFRegressor(kernel="gaussian").fit(frame.lazy(), "y")
    assert_allclose(model.predict(each_of(GRADES)), 5 + 10 * np.arange(9), atol=5)


@pytest.mark.slow
def test_effects_in_no_order_cost_nothing(rng):
    effects = rng.normal(0, 10, 9)
    (X, y), (new, truth) = graded(rng, 300, effects), graded(rng, 2000, effects)
    ordered, plain = (RBFRegressor().fit(rows, y) for rows in (X, X.astype({"grade": str})))
    assert rmse(ordered.predict(new), truth) < 1.03 * rmse(plain.predict(new), truth)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The data runs against")
@pytest.mark.parametrize("kernel", ["auto", "gaussian", "linear"])
def test_a_constraint_holds_in_the_declared_order(run, rng, kernel):
    X, y = graded(rng, 200, [0, 10, 9, 20], RISKS)
    X.loc[:4, "grade"], y[:5] = None, X["x"][:5] + 40
    model = RBFRegressor(kernel=kernel, monotonic_cst={"grade": 1}).fit(X, y)
    model.save("m")
    assert "4 levels, constrained to be increasing" in run("inspect m").out
    X.assign(y=y).to_csv("data", index=False)
    run("refit m data --target y -o again")
    for each in (model, rbfit.load("again")):
        assert_allclose(each.predict(each_of(RISKS)), [5, 14.5, 14.5, 25], atol=1)
        assert each.predict({"grade": None, "x": 5})[0] > 35
        for x in (-5, 0, 3, 10, 50):
            assert np.diff(each.predict(each_of(RISKS, x))).min() > -1e-9
    rbfit.write_report(model, *graded(rng, 100, [0, 10, 9, 20], RISKS), "r.html")
    plot = (
        Path("r.html").read_text(encoding="utf-8").partition("Effect of grade (held increasing)")[2]
    )
    places = [plot.index(f">{risk} (") for risk in RISKS]
    assert places == sorted(places)


def test_a_constraint_is_about_the_positive_class(rng):
    X, y = graded(rng, 300, [0, 4, 3, 8], RISKS)
    model = RBFClassifier(kernel="linear", pos_label="bad", monotonic_cst={"grade": 1})
    chances = model.fit(X, np.where(y > 9, "bad", "good")).predict_proba(each_of(RISKS))[:, 0]
    assert np.diff(chances).min() > -1e-9
    assert chances[0] < 0.3 < 0.7 < chances[-1]


def test_what_cannot_be_constrained_is_refused(rng):
    X, y = graded(rng, 900, np.zeros(80), [f"g{k}" for k in range(80)])
    with pytest.raises(InputError, match=r"'grade' has 80\. Give their positions"):
        RBFRegressor(monotonic_cst={"grade": 1}).fit(X, y)
    with pytest.raises(InputError, match=r"no order\. An ordered categorical has one"):
        RBFRegressor(monotonic_cst={"grade": 1}).fit(X.astype({"grade": str}), y)
    with pytest.raises(InputError, match="periods needs numbers"):
        RBFRegressor(periods={"grade": 80}).fit(X, y)


@pytest.mark.parametrize(("form", "count"), [("p{:03}@example.org", 12), ("Name {:03}", 200)])
def test_people_that_training_lacks_are_not_stored(run, rng, form, count):
    people = list(map(form.format, range(count)))
    X, y = graded(rng, 100, np.arange(8), people[:8])
    X["grade"] = X["grade"].cat.set_categories(people)
    RBFRegressor(kernel="gaussian", prototypes=X[:20]).fit(X, y).save("m")
    text = zipfile.Path("m", "model.json").read_text()
    assert [person for person in people if person in text] == people[:8]
    assert json.loads(run("inspect m --json").out)["levels_in_model"] == {"grade": 8}
