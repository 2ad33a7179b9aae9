import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rmse, wave
from scipy.optimize import approx_fprime
from sklearn.metrics import log_loss

import rbfit
from rbfit import ExpTarget, InputError, RBFClassifier, RBFRegressor, compress
from rbfit.compression import distil
from rbfit.compression.student import Student
from rbfit.compute.resources import Resources
from rbfit.kernels import KERNELS
from rbfit.kernels.basis import Basis
from rbfit.solvers.system import System
from rbfit.tables.scaling import softened


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(distil, "STEPS", 30)
    monkeypatch.setattr(distil, "PILOT_STEPS", 3)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern32"])
@pytest.mark.parametrize("full", [False, True])
def test_a_students_gradient_agrees_with_finite_differences(name, full, rng):
    X, y = wave(60)
    weights = rng.uniform(0.5, 2, 60)
    metric = np.eye(3) + 0.3 * rng.normal(size=(3, 3)) if full else np.array([1, 0.5, 0.2])
    basis = Basis(KERNELS[name], X[:5], softened(0.5)(X, weights, np.ones(3, bool)), metric)
    student = Student(basis, System(X, np.c_[y, y**2], weights, np.ones((60, 1))), Resources())
    vector = 0.1 * rng.normal(size=15 + (9 if student.mixes else 3))
    expected = approx_fprime(vector, lambda at: student(at)[0], 1e-7)
    assert_allclose(student(vector)[1], expected, atol=2e-5)


@pytest.mark.slow
def test_a_blend_shrinks_with_little_loss_and_honest_intervals(tmp_path):
    (X, y), (X_new, y_new) = wave(500, noise=0.3), wave(3000, noise=0.3, seed=1)
    model = RBFRegressor().fit(X, y)
    before = model.predict(X_new)
    small = compress(model, X, y, 25, X_new, y_new)
    assert_array_equal(model.predict(X_new), before)
    assert small.n_prototypes_ == 25
    cost = small.compression_
    assert cost["error_before"] == pytest.approx(rmse(before, y_new))
    assert cost["error_after"] == pytest.approx(rmse(small.predict(X_new), y_new))
    assert cost["error_after"] < 1.05 * cost["error_before"]
    small.save(tmp_path / "m")
    assert rbfit.load(tmp_path / "m").compression_ == cost


@pytest.mark.slow
def test_intervals_widen_to_cover_what_compression_lost():
    (X, y), (X_new, y_new) = wave(600), wave(3000, seed=1)
    small = compress(RBFRegressor(kernel="gaussian", widths="shared").fit(X, y), X, y, 2)
    cost = small.compression_
    assert cost["measured_on"] == "rehearsal"
    assert cost["error_after"] > 1.5 * cost["error_before"]
    low, high = small.predict_interval(X_new).T
    assert 0.85 < np.mean((low <= y_new) & (y_new <= high)) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["auto", "hinge"])
def test_a_classifier_keeps_its_labels_and_probabilities(loss):
    labels = np.array(["a", "b", "c"])
    (X, y), (X_new, y_new) = blobs(300, 3), blobs(2000, 3, seed=1)
    model = RBFClassifier(kernel="gaussian", loss=loss, widths="shared").fit(X, labels[y])
    small = compress(model, X, labels[y], 10)
    assert np.mean(small.predict(X_new) == model.predict(X_new)) > 0.95
    before, after = (log_loss(y_new, m.predict_proba(X_new)) for m in (model, small))
    assert after < 1.05 * before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'id'")
@pytest.mark.parametrize(
    "parameters",
    [{"kernel": "box"}, {"target_transform": "log"}, {"target_transform": ExpTarget(0.002)}],
)
def test_text_gaps_and_transformed_targets(parameters, houses):
    y = houses.pop("price")
    houses.insert(0, "id", range(len(y)))
    model = RBFRegressor(widths="shared", **parameters).fit(houses, y)
    small = compress(model, houses[houses.columns[::-1]], y, 30)
    assert rmse(small.predict(houses), model.predict(houses)) < 0.25 * y.std()
    assert small.compression_["error_after"] < small.compression_["error_before"] + 0.1 * y.std()


@pytest.mark.slow
def test_a_model_that_is_small_enough_gains_no_prototypes():
    X, y = wave(40)
    model = RBFRegressor(kernel="gaussian", widths="shared").fit(X, y)
    small = compress(model, X, y)
    assert small.n_prototypes_ <= 40
    assert_allclose(small.predict(X), model.predict(X), atol=0.1)


def test_refusals():
    X, y = wave(40)
    model = RBFRegressor(kernel="linear").fit(X, y)
    for arguments, words in [
        ((model, X, y), "no prototypes"),
        ((model, X, y, 0), "positive count"),
        ((model, X, y, 5, X), "go together"),
        (("model", X, y), "not a str"),
    ]:
        with pytest.raises(InputError, match=words):
            compress(*arguments)
