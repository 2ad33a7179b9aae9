from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose
from reference import rmse, wave
from scipy.stats import multivariate_normal

from rbfit import InputError, Radial, RBFClassifier, RBFRegressor
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.kernels import KERNELS
from rbfit.model.classes import signs
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import System
from rbfit.tables.scaling import softened
from rbfit.widths.criteria import CRITERIA
from rbfit.widths.geometry import Geometry
from rbfit.widths.objective import LOG_ALPHA, Evaluation, Objective
from rbfit.widths.priors import Priors

N = 40


def problem(rng, name, criterion, n_outputs, two_scales=True, replicated=False, mixing_sd=0.3):
    """Every kind of parameter, on three numbers and two levels that share a width."""
    X, y = wave(N)
    X = np.c_[X, X[:, 1] > 0, X[:, 1] <= 0]
    Y = np.c_[y, X[:, 0] ** 2, y**2][:, :n_outputs]
    if criterion == "log_loss":
        Y = signs(np.argsort(y) % max(2, n_outputs), max(2, n_outputs))
    weights, is_number = rng.uniform(0.5, 1.5, N), np.arange(5) < 3
    priors = Priors(0.5, 0.4, mixing_sd, two_scales=two_scales, variance_sd=0.6)
    scaler = softened(0.5)(X, weights, is_number)
    geometry = Geometry(KERNELS[name], priors, scaler, X, np.array([0, 1, 2, 3, 3]), is_number)
    units = Replicates.single(Y)
    if replicated:  # half of the rows are three observations each
        row = np.r_[np.arange(N), np.arange(N) // 2]
        observed, share = Y[np.r_[np.arange(N), rng.permutation(N)]], rng.uniform(1, 2, 2 * N)
        share /= np.bincount(row, share)[row]
        Y = np.column_stack([np.bincount(row, share * column) for column in observed.T])
        units = Replicates(row, share, observed - Y[row])
    objective = Objective(geometry, Y, weights, units, Resources(2))
    vector = objective.start + 0.3 * rng.normal(size=len(objective.start))
    return objective, vector, System(X, Y, weights, np.ones((N, 1)))


def evaluated(objective, vector, criterion, cuts=()):
    blocks = [objective.block(rows) for rows in np.split(np.arange(N), cuts)]
    blocks = [replace(block, tries_single=False) for block in blocks]
    return Evaluation(objective, blocks, criterion, vector)


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.DECAYING)
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("replicated", [False, True])
def test_gradients_agree_with_finite_differences(rng, name, criterion, n_outputs, replicated):
    mixing_sd = 0.3 * (replicated or n_outputs == 3)
    objective, vector, _ = problem(
        rng, name, criterion, n_outputs, n_outputs == 1, replicated, mixing_sd
    )
    gradient, chosen = (
        evaluated(objective, vector, criterion, [25]).gradient,
        np.r_[:8, 8 : len(vector) : 7],
    )
    ahead, behind = (
        np.array(
            [evaluated(objective, vector + step, criterion, [25]).value for step in steps[chosen]]
        )
        for steps in (1e-7 * np.eye(len(vector)), -1e-7 * np.eye(len(vector)))
    )
    assert_allclose(gradient[chosen], (ahead - behind) / 2e-7, atol=1e-4 * np.abs(gradient).max())


def learned_matrix(objective, vector, X):
    components = [objective.geometry.component(at, a) for a, at in objective.components(vector)]
    shape = LearnedKernel(
        objective.geometry.kernel, components, sigma=components[-1].sigma, alpha=1.0
    )
    return KernelOperator(shape.parts(X), Resources())


@pytest.mark.parametrize(
    ("name", "mixing_sd"), [("laplace", 0), ("matern32", 0), ("gaussian", 0.3)]
)
def test_the_curvature_is_the_average_information(rng, name, mixing_sd):
    objective, vector, system = problem(rng, name, "likelihood", 1, mixing_sd=mixing_sd)
    contrasts = np.linalg.qr(np.ones((N, 1)), mode="complete")[0][:, 1:]

    def covariance(at):
        K = learned_matrix(objective, at, system.X).at(system.X).block()
        return contrasts.T @ (K + np.diag(np.exp(at[LOG_ALPHA]) / system.weights)) @ contrasts

    A, y = covariance(vector), contrasts.T @ system.y[:, 0]
    w, steps = np.linalg.solve(A, y), 1e-5 * np.eye(len(vector))
    W = np.column_stack(
        [(covariance(vector + s) - covariance(vector - s)) @ w / 2e-5 for s in steps]
    )
    expected = W.T @ np.linalg.solve(A, W) - np.outer(w @ W, w @ W) / (y @ w)
    J = evaluated(objective, vector, "likelihood").curvature().root
    assert_allclose(J.T @ J, expected * (N - 1) / (2 * y @ w), atol=1e-3)


def unmerged(system, units):
    """Each observation as a row of its own."""
    part = system.take(units.row)
    return replace(part, y=part.y + units.deviation, weights=part.weights * units.share)


@pytest.mark.parametrize("replicated", [False, True])
def test_the_criterion_is_the_leave_one_out_error_of_the_model_that_is_kept(rng, replicated):
    objective, vector, system = problem(rng, "laplace", "squared_error", 1, True, replicated)
    objective.precision[:], system = 0, unmerged(system, objective.units)
    solver = KernelRidge(system, learned_matrix(objective, vector, system.X))
    residuals = solver.solve(np.exp(vector[LOG_ALPHA]), leave_one_out=True).left_out - system.y
    expected = N / 2 * np.log(system.weights @ residuals[:, 0] ** 2)
    assert_allclose(evaluated(objective, vector, "squared_error").value, expected, rtol=1e-6)


@pytest.mark.parametrize("replicated", [False, True])
def test_the_likelihood_is_a_gaussian_density(rng, replicated):
    objective, vector, system = problem(rng, "matern32", "likelihood", 1, True, replicated)
    objective.precision[:], system = 0, unmerged(system, objective.units)
    contrasts = np.linalg.qr(np.ones((len(system), 1)), mode="complete")[0][:, 1:]
    y, gaps = contrasts.T @ system.y[:, 0], []
    for at in (vector, objective.start):
        A = learned_matrix(objective, at, system.X).at(system.X).block()
        A = contrasts.T @ (A + np.diag(np.exp(at[LOG_ALPHA]) / system.weights)) @ contrasts
        density = multivariate_normal(cov=A * (y @ np.linalg.solve(A, y)) / (N - 1)).logpdf(y)
        gaps.append(evaluated(objective, at, "likelihood").value + density)
    assert_allclose(*gaps, atol=1e-4)  # equal up to a constant


def held_out_error(model, X, y, n_train):
    return rmse(model.fit(X[:n_train], y[:n_train]).predict(X[n_train:]), y[n_train:])


@pytest.mark.slow
def test_three_real_columns_are_found_among_a_hundred_of_noise(rng):
    X = rng.normal(size=(2500, 103))
    y = np.sin(2 * X[:, 7]) + X[:, 40] ** 2 / 2 + 0.8 * X[:, 90] + 0.2 * rng.normal(size=2500)
    model = RBFRegressor()
    assert held_out_error(model, X, y, 500) < 0.3 * y.std()
    assert set(np.argsort(model.feature_importances_)[-3:]) == {7, 40, 90}
    assert model.feature_importances_[[7, 40, 90]].sum() > 0.95


@pytest.mark.slow
def test_a_random_target_earns_no_skill(rng):
    coverages = []
    for _ in range(4):
        X, y = rng.normal(size=(2200, 30)), rng.normal(size=2200)
        model = RBFRegressor()
        assert held_out_error(model, X, y, 200) < 1.06 * y.std()
        assert -model.cv_results_["mean_test_score"].max() > 0.95 * y[:200].var()
        low, high = model.predict_interval(X[200:]).T
        coverages.append(np.mean((low <= y[200:]) & (y[200:] <= high)))
    assert_allclose(np.mean(coverages), 0.9, atol=0.03)
    probabilities = RBFClassifier().fit(X[:200], y[:200] > 0).predict_proba(X[200:])
    assert np.abs(probabilities - 0.5).mean() < 0.07


def test_a_full_metric_finds_an_oblique_direction(rng):
    X = rng.normal(size=(900, 6))
    y = np.sin(X.sum(axis=1)) + 0.05 * rng.normal(size=900)
    full, per_column = (
        held_out_error(RBFRegressor(kernel="gaussian", widths=widths), X, y, 300)
        for widths in ("full", "per_column")
    )
    assert full < per_column / 2


def test_widths_do_no_harm_where_all_columns_are_alike(rng):
    X = rng.normal(size=(2200, 20))
    y = np.tanh(X).sum(axis=1) + rng.normal(size=2200)
    learned, shared = (
        held_out_error(RBFRegressor(kernel="matern32", widths=widths), X, y, 200)
        for widths in ("per_column", "shared")
    )
    assert learned < 1.07 * shared


def test_a_given_sigma_is_the_geometric_mean_of_learned_widths():
    model = RBFRegressor(kernel="gaussian", widths="per_column", sigma=2.5).fit(*wave(100))
    widths = 1 / model._model.kernels[0].basis.metric
    assert_allclose([model.sigma_[0], np.exp(np.log(widths).mean())], 2.5)
    assert widths.argmax() == 1


def test_importances_are_by_the_users_columns(houses, rng):
    X = houses.drop(columns="price").assign(noise=rng.choice(list("abcdef"), 160))
    importances = pd.Series(RBFRegressor().fit(X, houses["price"]).feature_importances_, X.columns)
    assert list(importances.sort_values().index) == ["noise", "age", "town", "area"]
    assert_allclose(importances.sum(), 1)


@pytest.mark.parametrize("parameters", [{"kernel": Radial(np.cos)}, {"cv": "loo"}])
def test_widths_that_cannot_be_learned_are_refused(parameters):
    with pytest.raises(InputError, match="widths='full'"):
        RBFRegressor(widths="full", **parameters).fit(*wave(30))
