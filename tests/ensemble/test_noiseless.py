"""The default on smooth targets without noise, and on spectra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import rmse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.linear_model import RidgeCV

from rbfit import RBFRegressor
from rbfit.model.targets import Logarithm

pytestmark = pytest.mark.filterwarnings("ignore:.*outside:rbfit.RBFitWarning")


def kernels(model):
    return {term.basis.kernel.name for term in model._model.kernels}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rows", [40, 200])
def test_it_keeps_up_with_a_gaussian_process(rows, rng):
    X = rng.random((rows + 500, 4))
    y = np.sin(2 * X[:, 0] + X[:, 1]) + X[:, 2] ** 2 - 1
    peer = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(4)), normalize_y=True)
    model = RBFRegressor().fit(X[:rows], y[:rows])
    errors = [rmse(m.predict(X[rows:]), y[rows:]) for m in (model, peer.fit(X[:rows], y[:rows]))]
    assert errors[0] < min(2 * errors[1], 0.01)
    assert kernels(model) == {"inverse_multiquadric"}
    assert not model._model.ensemble.others


@pytest.mark.parametrize(("rows", "most"), [(5, 0.05), (8, 3e-3), (15, 1e-4)])
@pytest.mark.filterwarnings("ignore:.*no validated skill")
def test_a_few_points_of_a_curve(rows, most):
    X, new = (np.linspace(0, 2, n)[:, None] for n in (rows, 101))
    model = RBFRegressor().fit(X, np.exp(X[:, 0]) - 2)
    assert rmse(model.predict(new), np.exp(new[:, 0]) - 2) < most


def test_a_product_is_taken_as_a_logarithm_without_bias(rng):
    X = rng.uniform(1, 2, (540, 5))
    y = X[:, 0] ** 2 * X[:, 1] * np.sqrt(X[:, 2]) / X[:, 3] / X[:, 4]
    model = RBFRegressor().fit(X[:40], y[:40])
    assert isinstance(model._model.link.transform, Logarithm)
    assert np.abs(model.predict(X[:40]) / y[:40] - 1).max() < 1e-3
    plain = RBFRegressor(target_transform="standard").fit(X[:40], y[:40])
    assert rmse(model.predict(X[40:]), y[40:]) < 0.5 * rmse(plain.predict(X[40:]), y[40:])


@pytest.mark.slow
def test_fine_structure_that_a_thin_sample_misses(rng):
    X = rng.uniform(0, 1, (1100, 2))
    y = np.sin(40 * X[:, 0]) * np.cos(30 * X[:, 1])
    model, inner = RBFRegressor().fit(X[:900], y[:900]), 0.1 + 0.8 * X[900:]
    assert rmse(model.predict(inner), np.sin(40 * inner[:, 0]) * np.cos(30 * inner[:, 1])) < 3e-3


def test_steps_and_noise_do_not_get_the_very_smooth_member(rng):
    X = rng.normal(size=(300, 4))
    y = (X[:, 0] > 0) + (X[:, 1] > 0.5) + 0.1 * rng.normal(size=300)
    assert "inverse_multiquadric" not in set(RBFRegressor().fit(X, y).cv_results_["param_kernel"])


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.003, 0.05])
def test_spectra_are_no_worse_than_ridge(noise, rng):
    places = np.linspace(0, 1, 200)
    peaks = np.exp(-np.square((places - rng.random((6, 1))) / 0.1))
    shares = rng.random((550, 6))
    X = shares @ peaks + noise * rng.normal(size=(550, 200))
    y = shares[:, 0] + 0.02 * rng.normal(size=550)
    model, peer = (m.fit(X[:50], y[:50]) for m in (RBFRegressor(), RidgeCV(np.logspace(-8, 3, 45))))
    assert rmse(model.predict(X[50:]), y[50:]) < 1.05 * rmse(peer.predict(X[50:]), y[50:])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_line_with_a_step_for_each_level(seed):
    rng = np.random.default_rng(seed)
    X = {"area": rng.uniform(1, 10, 80).round(2), "city": ["a", "b", "c"] * 26 + ["a", "b"]}
    model = RBFRegressor().fit(X, X["area"] + 10 * (np.arange(80) % 3))
    assert_allclose(model.predict({"area": [5] * 3, "city": [*"abc"]}), [5, 15, 25], atol=0.01)
