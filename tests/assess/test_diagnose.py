import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import ring, rmse, wave
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import rbfit
from rbfit import InputError, Polynomial, RBFClassifier, RBFRegressor, diagnose

SIGMAS, ALPHAS = np.geomspace(0.003, 300, 16), np.geomspace(1e-8, 1e4, 13)


def curve(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 1))
    return X, np.sin(4 * X[:, 0]) + 0.3 * rng.normal(size=n)


def surface(n, seed):
    return wave(n, d=2, noise=0.3, seed=seed)


def noisy_ring(n, seed):
    X, y = ring(n, seed)
    return X + 0.5 * np.random.default_rng([seed, 1]).normal(size=X.shape), y


def gaussian(kind=RBFRegressor, **parameters):
    return kind(kernel="gaussian", widths="shared", **parameters)


DEGREES = [Polynomial(degree) for degree in (1, 2, 3, 5, 7, 10, 14, 20)]
# The data, its rows, the model, and the path from simple to complex that defines the truth.
CASES = {
    "huge sigma": (surface, 200, gaussian(sigma=30, alpha=0.1), "sigma", SIGMAS[::-1]),
    "tiny sigma": (surface, 200, gaussian(sigma=0.03, alpha=0.1), "sigma", SIGMAS[::-1]),
    "huge alpha": (surface, 200, gaussian(sigma=0.8, alpha=300), "alpha", ALPHAS[::-1]),
    "tiny alpha": (surface, 200, gaussian(sigma=0.8, alpha=1e-8), "alpha", ALPHAS[::-1]),
    "tuned": (surface, 200, gaussian(), "sigma", SIGMAS[::-1]),
    "line": (curve, 40, RBFRegressor(kernel=Polynomial(1), alpha=1e-6), "kernel", DEGREES),
    "degree 20": (curve, 40, RBFRegressor(kernel=Polynomial(20), alpha=1e-6), "kernel", DEGREES),
    "degree 5": (curve, 150, RBFRegressor(kernel=Polynomial(5), alpha=1e-6), "kernel", DEGREES),
    "blunt classes": (
        noisy_ring,
        300,
        gaussian(RBFClassifier, sigma=100, alpha=0.1),
        "sigma",
        SIGMAS[::-1],
    ),
    "sharp classes": (
        noisy_ring,
        300,
        gaussian(RBFClassifier, sigma=0.01, alpha=0.1),
        "sigma",
        SIGMAS[::-1],
    ),
    "tuned classes": (noisy_ring, 300, gaussian(RBFClassifier), "sigma", SIGMAS[::-1]),
}


def true_verdict(model, name, path, train, test):
    """From real refits, judged on many fresh rows."""

    def error(fitted):
        return rbfit.evaluate(fitted, *test).error

    held = clone(model).set_params(alpha=model.alpha_[0])
    if name != "kernel":
        held.set_params(sigma=model.sigma_[0])
    errors = [error(clone(held).set_params(**{name: value}).fit(*train)) for value in path]
    if error(model) <= 1.1 * min(errors):
        return "good"
    best, own = path[np.argmin(errors)], held.get_params()[name]
    best_is_simpler = best.degree < own.degree if name == "kernel" else best > own
    return "overfit" if best_is_simpler else "underfit"


@pytest.mark.slow
def test_verdicts_agree_with_the_true_errors():
    results = {}
    for label, (data, n, model, name, path) in CASES.items():
        for seed in range(3):
            train, test = data(n, seed), data(5000, 100 + seed)
            fitted = clone(model).fit(*train)
            truth = true_verdict(fitted, name, path, train, test)
            results[label, seed] = truth, diagnose(fitted, *train).verdict
    wrong = {case: pair for case, pair in results.items() if pair[0] != pair[1]}
    print(f"{len(results) - len(wrong)} of {len(results)} right; wrong: {wrong}")
    assert {truth for truth, _ in results.values()} == {"good", "underfit", "overfit"}
    assert len(wrong) <= 0.1 * len(results)


def test_a_laplace_model_that_interpolates_is_good():
    X, y = wave(300, noise=0.02)
    found = diagnose(RBFRegressor(kernel="laplace", sigma=5, alpha=1e-8).fit(X, y), X, y)
    assert found.training_error < 1e-3 * found.held_out_error
    assert found.verdict == "good"


def test_the_curves_are_those_of_real_refits():
    X, y = wave(40)
    model = gaussian(sigma=1.0, alpha=0.1, scale="none")
    path = diagnose(model.fit(X, y), X, y).curves["sigma"]
    assert path.values[path.own] == 1
    other = clone(model).set_params(sigma=path.values[path.own + 1])
    left_out = cross_val_predict(other, X, y, cv=LeaveOneOut())
    assert_allclose(path.held_out[path.own + 1], rmse(left_out, y))
    assert_allclose(path.training[path.own + 1], rmse(other.fit(X, y).predict(X), y))


@pytest.mark.slow
def test_the_default_blend_is_rebuilt_exactly(houses):
    y = houses.pop("price")
    model = RBFRegressor().fit(houses, y)
    found = diagnose(model, houses, y)
    assert_allclose(found.training_error, rmse(model.predict(houses), y), rtol=1e-6)
    assert found.verdict == "good"
    assert found.learning_curve.held_out[0] > found.learning_curve.held_out[-1]


@pytest.mark.slow
def test_a_large_table_is_judged_in_partitions():
    X, y = wave(4000)
    found = diagnose(gaussian(sigma=20, alpha=1).fit(X, y), X, y)
    assert found.verdict == "underfit"
    assert "partitions" in found.method


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (gaussian(prototypes=3, sigma=0.7, alpha=0.01), "prototypes="),
        (RBFClassifier(kernel="linear", loss="logistic"), "degree="),
        (gaussian(RBFClassifier, loss="hinge", sigma=300, alpha=1), "sigma="),
    ],
)
def test_the_next_step_names_what_to_change(model, step):
    X, y = ring(150) if isinstance(model, RBFClassifier) else surface(200, 0)
    found = diagnose(model.fit(X, y), X, y)
    assert found.verdict == "underfit"
    assert step in found.next_step


def test_no_skill_is_said_and_groups_are_heeded(rng):
    groups = np.arange(150) // 5
    X = rng.normal(size=(30, 4))[groups] + 0.01 * rng.normal(size=(150, 4))
    y = rng.normal(size=30)[groups]
    model = gaussian().fit(X, y, groups=groups)
    assert "no validated skill" in diagnose(model, X, y, groups=groups).evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "gaussian", "sigma": 1.0, "alpha": 0.3},
        {"kernel": "laplace", "sigma": 1.0, "alpha": 2.0, "trend": "none"},
        {"kernel": "matern32", "sigma": 1.0, "alpha": 0.1, "prototypes": 9, "trend": "linear"},
        {"kernel": "box", "sigma": 1.0, "alpha": 1.0},
        {"kernel": Polynomial(3), "alpha": 0.5},
    ],
)
def test_bias_and_variance_agree_with_monte_carlo(parameters, rng):
    X, truth = wave(30, d=2, noise=0)
    X, truth = np.r_[X, X[:4]], 5 + np.r_[truth, truth[:4]]
    weights, noise = rng.uniform(0.5, 2, 34), 0.25
    model = RBFRegressor(**parameters).fit(X, truth, weights)
    found = rbfit.bias_variance(model, X, truth, noise, weights)
    # Each target of a fit with given σ and λ is a refit of its own.
    samples = truth[:, None] + rng.normal(0, noise**0.5, (34, 1500))
    fits = np.hstack([clone(model).fit(X, y, weights).predict(X) for y in np.hsplit(samples, 30)])
    assert_allclose(found.bias, model.predict(X) - truth, atol=1e-8)
    assert_allclose(found.bias, fits.mean(axis=1) - truth, atol=0.05)
    assert_allclose(found.variance, fits.var(axis=1), rtol=0.15)
    assert_allclose(found.expected_error, found.bias**2 + found.variance + noise)


def test_the_bias_of_a_blend_is_its_own_residual():
    X, y = wave(80)
    model = RBFRegressor().fit(X, y)
    assert_allclose(rbfit.bias_variance(model, X, y, 0.01).bias, model.predict(X) - y, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        RBFClassifier(kernel="linear"),
        RBFRegressor(kernel="linear", penalty="l1"),
        RBFRegressor(kernel="linear", target_transform="log"),
    ],
)
def test_fits_that_are_not_linear_in_y_are_refused(model):
    X, y = ring(40)
    with pytest.raises(InputError, match="linear in y"):
        rbfit.bias_variance(model.fit(X, y + 1), X, y + 1, 1.0)


@pytest.mark.parametrize(("n_columns", "least", "most"), [(1, 0, 3), (12, 24, 40)])
def test_more_rows_are_advised_for_a_true_gain_and_not_for_noise(n_columns, least, most):
    """From 30 rows to 60, a line gains under 2% with one column, and about 15% with twelve."""
    advised = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, n_columns))
        y = 2 * X.sum(axis=1) + rng.normal(size=60)
        step = diagnose(RBFRegressor(kernel="linear").fit(X, y), X, y).next_step
        advised += step.startswith("Get more rows")
    assert least <= advised <= most
