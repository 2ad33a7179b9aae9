import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave

from rbfit import ExpTarget, InputError, Radial, RBFClassifier, RBFRegressor, export_onnx, load
from rbfit.cli import main
from rbfit.kernels import KERNELS


@pytest.fixture
def run(tmp_path):
    def run(model, X):
        export_onnx(model, tmp_path / "m.onnx")
        graph = onnx.load(tmp_path / "m.onnx")
        onnx.checker.check_model(graph, full_check=True)
        assert {node.domain for node in graph.graph.node} == {""}
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
        if not isinstance(X, pd.DataFrame):
            return session.run(None, {"X": X})
        feed = {
            cells.name: X[[cells.name]].to_numpy(float)
            if cells.type == "tensor(double)"
            else X[[cells.name]].fillna("").to_numpy(object)
            for cells in session.get_inputs()
        }
        return session.run(None, feed)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("name", [*KERNELS, "auto"])
def test_every_kernel_agrees_with_python(name, run):
    X, y = wave(120)
    X_new = np.r_[X[:20], 3 * wave(50, seed=1)[0]]
    X_new[::7, 1] = np.nan
    model = RBFRegressor(kernel=name).fit(X, y)
    assert_allclose(run(model, X_new)[0][:, 0], model.predict(X_new), atol=1e-6, rtol=1e-9)
    for classes, labels in [(2, np.array([False, True])), (3, np.array(["a", "ß", "c"]))]:
        X, codes = blobs(90, classes)
        model = RBFClassifier(kernel=name).fit(X, labels[codes])
        predicted, probabilities = run(model, X_new)
        assert_array_equal(predicted, model.predict(X_new))
        is_single = name == "auto"  # the default classifier is, in Python
        assert_allclose(probabilities, model.predict_proba(X_new), atol=1e-5 if is_single else 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"target_transform": "log"},
        {"target_transform": ExpTarget(-0.5), "trend": "linear"},
        {"widths": "full", "scale": "rank"},
        {"kernel": "gaussian", "penalty": "l1", "alpha": 1e9},
        {"kernel": "laplace", "sigma": 40, "alpha": 0.1},
    ],
)
def test_links_trends_gaps_and_several_targets(parameters, run):
    X, y = wave(150, d=40 if "sigma" in parameters else 3)
    X[::9, 0], X[:, 1] = np.nan, X[:, 1] + 1e6
    model = RBFRegressor(**parameters).fit(X, np.c_[np.exp(y), y + 9])
    assert_allclose(run(model, X + 0.1)[0], model.predict(X + 0.1), atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'id'")
def test_text_gaps_and_levels_never_seen(houses, run):
    y = houses.pop("price")
    houses["street"], houses["id"] = [f"s{row % 70}" for row in range(160)], range(160)
    new = houses.assign(
        town=houses["town"].replace("Cork", "Derry"), street=houses["street"].shift()
    )
    model = RBFRegressor().fit(houses, y)
    assert_allclose(run(model, new)[0][:, 0], model.predict(new), rtol=1e-7)
    model = RBFClassifier().fit(houses, y > 400)
    assert_allclose(run(model, new)[1], model.predict_proba(new), atol=1e-6)


def test_other_spellings_of_a_level_or_a_gap(houses, run, tmp_path):
    y = houses.pop("price")
    model = RBFRegressor(kernel="laplace").fit(houses, y)
    new = houses[1:7].assign(town=["cork", "ÅBY", "Bree.", "N/A", "?", "null"])
    usual = houses[1:7].assign(town=["Cork", "Åby", "Bree", None, None, None])
    assert_allclose(run(model, new)[0][:, 0], model.predict(usual), rtol=1e-7)
    assert_allclose(model.predict(new), model.predict(usual))
    assert "Give 'town' as text" in onnx.load(tmp_path / "m.onnx").doc_string


def test_a_number_that_marks_a_gap(run, tmp_path):
    X, y = wave(120)
    X[::9, 1] = -999
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv(rows := tmp_path / "rows", index=False)
    main(f"fit {rows} --target y --missing -999 --kernel gaussian -o {tmp_path}/m".split())
    model = load(tmp_path / "m")
    expected = model.predict(np.where(X == -999, np.nan, X))
    assert_allclose(run(model, X)[0][:, 0], expected, atol=1e-6)
    assert_allclose(model.predict(X), expected)


def test_the_users_own_kernel_is_refused_before_writing(tmp_path):
    model = RBFRegressor(kernel=Radial(lambda r: 1 / (1 + r))).fit(*wave(30))
    with pytest.raises(InputError, match="holds no code"):
        export_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_text", [False, True])
def test_the_metadata_names_every_column_and_class(has_text, run, tmp_path):
    X, y = blobs(60, 3, d=23)
    frame = pd.DataFrame(X[:, ::-1], columns=[f"größe {j}" for j in range(23, 0, -1)])
    frame = frame.assign(kind=["a", "b"] * 30) if has_text else frame
    export_onnx(RBFClassifier(kernel="linear").fit(frame, np.array([*"zyx"])[y]), tmp_path / "m")
    file = onnx.load(tmp_path / "m")
    metadata = {entry.key: json.loads(entry.value) for entry in file.metadata_props}
    assert metadata == {"columns": list(frame.columns), "classes": [*"xyz"]}
    assert ", ".join(map(repr, frame.columns[:23])) in file.doc_string


@pytest.mark.parametrize("name", ["prediction", "probabilities", "value1", "constant0"])
def test_an_input_keeps_its_name(name, houses, tmp_path):
    X = houses[["town", "area"]].dropna().set_axis(["town", name], axis=1)
    model = RBFClassifier(kernel="linear").fit(X, X[name] > 100)
    export_onnx(model, tmp_path / "m")
    feed = {"town": X[["town"]].to_numpy(object), name: X[[name]].to_numpy()}
    predicted, _ = onnxruntime.InferenceSession(tmp_path / "m").run(None, feed)
    assert_array_equal(predicted, model.predict(X))
