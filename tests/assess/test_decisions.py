"""From a score to a decision: metrics, thresholds, sets by class, and their flags."""

import io
import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, ndtr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import rbfit
from rbfit import InputError, RBFClassifier

PEERS = {
    "roc_auc": lambda y, p, **w: metrics.roc_auc_score(y, p, multi_class="ovr", **w),
    "average_precision": metrics.average_precision_score,
    "log_loss": metrics.log_loss,
}


def given(n_classes):
    """A classifier whose X is already its probabilities."""
    return SimpleNamespace(classes_=np.arange(n_classes), predict_proba=lambda X: X)


def both(chances):
    return np.c_[1 - chances, chances]


def rare(rng, n):
    X = rng.normal(size=(n, 3))
    return X, np.where(rng.random(n) < expit(1.5 * X[:, 0] + X[:, 1] - 4), "yes", "no")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("metric", [*PEERS, "brier"])
def test_a_metric_of_classes_equals_scikit_learns(metric, n_classes, rng):
    counts = 1 + rng.integers(4, size=(300, n_classes))  # with many ties
    chances, weights = counts / counts.sum(axis=1, keepdims=True), rng.integers(3, size=300)
    y = (rng.random((300, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    found = rbfit.evaluate(given(n_classes), chances, y, metric, sample_weight=weights)
    if metric == "brier":
        classes = [1] if n_classes == 2 else range(n_classes)
        parts = (
            metrics.brier_score_loss(y == k, chances[:, k], sample_weight=weights) for k in classes
        )
        assert_allclose(found.error, sum(parts))
    else:
        own = chances[:, 1] if n_classes == 2 else chances
        assert_allclose(found.error, PEERS[metric](y, own, sample_weight=weights))
    assert found.low < found.error < found.high
    assert found.rows == np.count_nonzero(weights)


@pytest.mark.parametrize(
    ("metric", "peer"),
    [
        ("mae", metrics.mean_absolute_error),
        ("poisson_deviance", metrics.mean_poisson_deviance),
        ("gamma_deviance", metrics.mean_gamma_deviance),
    ],
)
def test_a_metric_of_numbers_equals_scikit_learns(metric, peer, rng):
    predicted, weights = rng.uniform(0.5, 3, (2, 100))
    y, model = (
        rng.poisson(predicted) + (metric == "gamma_deviance"),
        SimpleNamespace(predict=lambda X: X),
    )
    found = rbfit.evaluate(model, predicted, y, metric, sample_weight=weights)
    assert_allclose(found.error, peer(y, predicted, sample_weight=weights))
    if metric != "mae":
        with pytest.raises(InputError, match="0 or less"):
            rbfit.evaluate(model, predicted - 1, y, metric)


@pytest.mark.slow
def test_intervals_of_auc_hold_the_truth_for_a_rare_class(rng):
    def holds():
        y = rng.random(600) < 0.05
        found = rbfit.evaluate(given(2), both(expit(rng.normal(size=600) + 1.2 * y)), y, "roc_auc")
        return found.low < ndtr(1.2 / 2**0.5) < found.high

    assert 0.85 < np.mean([holds() for _ in range(300)]) < 0.95


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_the_jackknife_leaves_out_each_group(metric, rng):
    y, groups, weights = rng.random(200) < 0.4, rng.integers(25, size=200), rng.uniform(1, 2, 200)
    a, b = (expit(y + size * rng.normal(size=200)) for size in (0.5, 2))
    models = [
        SimpleNamespace(classes_=[False, True], predict_proba=lambda X, p=p: both(p))
        for p in (a, b)
    ]
    found = rbfit.compare(*models, a, y, metric, groups=groups, sample_weight=weights)
    gains = [
        np.subtract(*(PEERS[metric](y[kept], p[kept], sample_weight=weights[kept]) for p in (a, b)))
        for kept in (groups != group for group in range(25))
    ]
    assert_allclose((found.high - found.low) / 2, 1.711 * np.sqrt(24 * np.var(gains)), rtol=0.01)
    assert "the first is better" in str(found)


def test_odd_cases_of_a_ranking(rng):
    X, y = rare(rng, 300)
    assert rbfit.evaluate(SVC().fit(X, y), X, y, "roc_auc").error > 0.8
    with pytest.raises(InputError, match="gives probabilities"):
        rbfit.evaluate(SVC().fit(X, y), X, y, "log_loss")
    with pytest.raises(InputError, match="two classes"):
        rbfit.evaluate(LogisticRegression().fit(X, y), X[y == "no"], y[y == "no"], "roc_auc")
    chances = both(np.linspace(0, 1, 10))
    perfect = rbfit.evaluate(given(2), chances, np.arange(10) > 5, "roc_auc")
    assert perfect.low < 0.9 < perfect.error == perfect.high == 1
    assert rbfit.evaluate(given(2), chances, np.arange(10) == 7, "roc_auc").low == 0


def test_a_threshold_needs_no_fit_and_is_saved_and_exported(rng, tmp_path):
    X, y = rare(rng, 500)
    model = RBFClassifier(kernel="gaussian").fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert_array_equal(model.predict(X) == "yes", chances > 0.5)
    labels = model.set_params(threshold=0.1).predict(X)
    assert_array_equal(labels == "yes", chances > 0.1)
    assert model.predict_set(X)[labels == "yes", 1].all()
    model.save(tmp_path / "m")
    assert_array_equal(rbfit.load(tmp_path / "m").predict(X), labels)
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})
    assert_array_equal(exported[0], labels)
    assert_allclose(exported[1][:, 1], chances, atol=1e-7)
    with pytest.raises(InputError, match="from 0 to 1"):
        model.set_params(threshold=20).predict(X)
    with pytest.raises(InputError, match="two classes"):
        RBFClassifier(threshold=0.2).fit(X, np.arange(500) % 3)


def test_sets_by_class_cover_a_rare_class_where_plain_sets_do_not(rng):
    model, (X, y) = RBFClassifier(kernel="linear").fit(*rare(rng, 4000)), rare(rng, 40_000)
    plain, by_class = model.predict_set(X), model.predict_set(X, by_class=True)
    assert plain[y == "yes", 1].mean() < 0.5
    assert_allclose([by_class[y == "no", 0].mean(), by_class[y == "yes", 1].mean()], 0.9, atol=0.05)
    assert by_class.any(axis=1).all()


@pytest.mark.slow
def test_the_command_line_ranks_and_explains(run, rng):
    X, y = rare(rng, 1500)
    pd.DataFrame(X.round(2), columns=["a", "=b", "c"]).assign(left=y).to_csv("t.csv", index=False)
    out = run("fit t.csv --target left --kernel gaussian --threshold 0.2 -o m --report r.html").out
    assert "roc_auc 0." in out
    assert "log_loss 0." in out
    with open("r.html", encoding="utf-8") as file:
        page = file.read()
    for text in [
        "labels find",
        "Gain",
        "ROC",
        "against recall",
        "Choosing a threshold",
        "a = ",
    ]:
        assert text in page
    assert "by their log loss" in page
    assert "'yes' above a probability of 0.2" in run("inspect m").out
    for flag, threshold in [("", 0.2), ("--threshold 0.6", 0.6)]:
        found = pd.read_csv(io.StringIO(run(f"predict m t.csv --proba --explain 2 {flag}").out))
        assert list(found) == ["prediction", "p_no", "p_yes", "reason_1", "reason_2"]
        assert_array_equal(found["prediction"] == "yes", found["p_yes"] > threshold)
    top = found["p_yes"].idxmax()
    assert found["reason_1"][top].startswith(f"a = {X[top, 0]:.2f}".rstrip("0"))
    assert found["reason_2"][top].startswith("'=b = ")
    measured = json.loads(run("evaluate m t.csv --metric roc_auc --json").out)
    assert_allclose(measured["error"], metrics.roc_auc_score(y, found["p_yes"]))
    assert "is for regression" in run("predict m t.csv --quantiles 0.5", code=2).err
    assert "--metric must be one of" in run("fit t.csv --target left --metric mae", code=2).err


@pytest.mark.slow
def test_a_report_does_not_call_a_model_good_that_misses_most(rng, tmp_path):
    (X, y), (new, truth) = rare(rng, 600), rare(rng, 1000)
    swapped = [np.where(own == "yes", "bad", "fine") for own in (y, truth)]
    model = RBFClassifier(kernel="linear", loss="logistic").fit(X, swapped[0])
    rbfit.write_report(model, new, swapped[1], tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    found = np.sum((model.predict(new) == "bad") & (truth == "yes"))
    assert f"find {found} of the {np.sum(truth == 'yes')} rows of “bad”, and miss the rest" in page
    assert "Good" not in page


@pytest.mark.slow
def test_the_command_line_fits_counts(run, rng):
    x = rng.uniform(0, 3, 300)
    pd.DataFrame({"x": x, "n": rng.poisson(np.exp(x - 1))}).to_csv("t.csv", index=False)
    command = "fit t.csv --target n --kernel gaussian -o m --json --report r.html"
    summary = json.loads(run(f"{command} --metric poisson_deviance").out)
    assert summary["test"]["error"] < summary["baseline"]["error"] / 2
    assert "Poisson deviance" in run("inspect m").out
    found = pd.read_csv(io.StringIO(run("predict m t.csv --quantiles 0.1 0.9").out))
    assert_allclose(
        found[["q_0.1", "q_0.9"]], rbfit.load("m").predict_quantiles({"x": x}, [0.1, 0.9])
    )
    run(f"{command} --loss tweedie:1.5")
    assert rbfit.load("m").loss == rbfit.Tweedie(1.5)
    for flag in ("--proba", "--threshold 0.3"):
        assert "classes" in run(f"predict m t.csv {flag}", code=2).err
