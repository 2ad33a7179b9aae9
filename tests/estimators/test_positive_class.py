"""`pos_label`: naming the first class must equal renaming the classes so that it sorts second."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import in_onnx
from sklearn import metrics
from sklearn.linear_model import RidgeClassifier

import rbfit
from rbfit import InputError, RBFClassifier


def loans(rng, n=300):
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["debt", "income", "bureau"])
    is_bad = 1.5 * X["debt"] - X["income"] + X["bureau"] - 1 > rng.logistic(size=n)
    return X, np.where(is_bad, "Bad", "Good")


@pytest.fixture
def model(rng):
    return RBFClassifier(kernel="linear", pos_label="Bad").fit(*loans(rng))


def test_the_threshold_is_the_positive_classes_in_a_file_and_in_onnx(model, rng, tmp_path):
    X, _ = loans(rng)
    model.set_params(threshold=0.2).save(tmp_path / "m")
    expected = np.where(model.predict_proba(X)[:, 0] > 0.2, "Bad", "Good")
    assert model.classes_.tolist() == ["Bad", "Good"]
    assert_array_equal(rbfit.load(tmp_path / "m").predict(X), expected)
    assert_array_equal(in_onnx(model, X, tmp_path)[0], expected)


def test_metrics_are_of_the_positive_class(model, rng):
    X, y = loans(rng)
    f1 = metrics.f1_score(y, model.predict(X), pos_label="Bad")
    area = metrics.average_precision_score(y == "Bad", model.predict_proba(X)[:, 0])
    assert rbfit.evaluate(model, X, y, "f1").error == pytest.approx(f1)
    assert rbfit.evaluate(model, X, y, "average_precision").error == pytest.approx(area)
    peer = RidgeClassifier().fit(*loans(rng))
    theirs = metrics.average_precision_score(y == "Bad", -peer.decision_function(X))
    assert rbfit.compare(peer, model, X, y, "average_precision").error == pytest.approx(
        theirs - area
    )


def test_constraints_offsets_scorers_and_reasons_follow_it(rng):
    X, y = loans(rng)
    known = {
        "kernel": "gaussian",
        "monotonic_cst": {"debt": 1},
        "offset": "bureau",
        "scoring": "f1",
    }
    named = RBFClassifier(pos_label="Bad", **known).fit(X, y)
    renamed = RBFClassifier(**known).fit(X, 1 * (y == "Bad"))
    assert_allclose(named.predict_proba(X)[:, 0], renamed.predict_proba(X)[:, 1], atol=0.05)
    assert_allclose(named.gradient(X[:5])[:, 2], -1)
    why = rbfit.explain(named, X[:5])
    assert_allclose(why.base + why.contributions.sum(axis=1), -named.decision_function(X[:5]))


@pytest.mark.parametrize(
    ("labels", "given"),
    [([0, 1], "0"), ([False, True], "false"), ([-1.0, 1.0], -1), (["1", "2"], 1)],
)
def test_a_label_may_be_spelled_as_on_the_command_line(labels, given, rng):
    X, y = loans(rng)
    model = RBFClassifier(kernel="linear", pos_label=given, threshold=0)
    assert set(model.fit(X, np.where(y == "Bad", *labels)).predict(X)) == {labels[0]}


def test_a_wrong_one_is_refused_before_the_fit(rng):
    X, y = loans(rng)
    with pytest.raises(InputError, match=r"'Poor', but the classes are \['Bad', 'Good'\]"):
        RBFClassifier(pos_label="Poor").fit(X, y)
    with pytest.raises(InputError, match="two classes, and there are 3"):
        RBFClassifier(pos_label=0).fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize("flags", ["", "--positive Bad --threshold 0.15"])
def test_every_reason_pushes_toward_the_label_that_the_row_got(flags, run, rng):
    X, y = loans(rng)
    X.assign(risk=y).to_csv("loans.csv", index=False)
    run(f"fit loans.csv --target risk --kernel linear -o m {flags}")
    run("predict m loans.csv --explain 3 -o out.csv")
    out, model = pd.read_csv("out.csv"), rbfit.load("m").set_params(pos_label="Bad")
    toward = (
        rbfit.explain(model, X).to_frame().mul(np.where(out["prediction"] == "Bad", 1, -1), axis=0)
    )
    for (_, own), texts in zip(
        toward.iterrows(), out.filter(like="reason").to_numpy(), strict=True
    ):
        given = [text.split(" = ")[0] for text in texts if isinstance(text, str)]
        assert given == own[own > 0].sort_values(ascending=False).index.tolist()


def test_another_positive_class_keeps_what_a_saved_threshold_means(model, run, rng):
    X, y = loans(rng)
    X.assign(risk=y).to_csv("new.csv", index=False)
    model.set_params(threshold=0.2).save("m")
    assert run("predict m new.csv --positive Good").out == run("predict m new.csv").out
    found = json.loads(
        run("evaluate m new.csv --target risk --positive Good --metric f1 --json").out
    )
    assert found["error"] == pytest.approx(metrics.f1_score(y, model.predict(X), pos_label="Good"))
    facts = json.loads(run("inspect m --json").out)
    assert (facts["positive"], facts["threshold"]) == ("Bad", 0.2)


@pytest.mark.slow
def test_the_report_prices_each_threshold(model, rng, tmp_path):
    X, y = loans(rng)
    model.set_params(pos_label="Good")  # the commoner class
    rbfit.write_report(model, X, y, path := tmp_path / "r.html", costs=(3, 5))
    flags = model.predict_proba(X)[:, 1] > 3 / 8
    cost = np.mean(3 * (flags & (y == "Bad")) + 5 * (~flags & (y == "Good")))
    assert f"<td>0.375</td><td>{cost:.3g}</td><td>← by your costs" in path.read_text()
    with pytest.raises(InputError, match="two numbers above 0"):
        rbfit.write_report(model, X, y, path, costs=(3, -5))
