"""A likelihood from outside the library, for right-censored targets: one file and one line."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import norm

import rbfit
from rbfit.likelihoods import LIKELIHOODS
from rbfit.likelihoods.gaussian import Gaussian
from rbfit.losses.loss import Loss, LossFunction
from rbfit.model.targets import Target

LIMIT, NOISE = 1.0, 0.3  # of a gauge, which shows the limit for anything above it


def hazard(z):
    return np.exp(-z * z / 2 - log_ndtr(-z)) / np.sqrt(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Tobit(LossFunction):
    """Twice the negative log likelihood, in units of the noise and with the limit at 0."""

    y: np.ndarray
    weights: np.ndarray

    def each(self, scores):
        return np.where(self.y >= 0, -2 * log_ndtr(scores), np.square(scores - self.y))

    def value(self, scores):
        return float(np.sum(self.weights * self.each(scores)))

    def gradient(self, scores):
        return 2 * self.weights * np.where(self.y >= 0, -hazard(-scores), scores - self.y)

    def hessian(self, scores):
        bend = np.maximum(hazard(-scores) * (hazard(-scores) + scores), 0)
        return 2 * self.weights * np.where(self.y >= 0, bend, 1), None


class TobitLoss(Loss):
    regresses = True


class Censored(Gaussian):
    is_bounded = False

    def target(self, rows):
        return Target(np.array([LIMIT]), np.array([NOISE]))

    def costs(self, validated):
        scaled = self.target(validated.rows).standardized
        return Tobit(scaled(validated.rows.y), 1).each(scaled(validated.by_observation))[:, 0]

    def error(self, validated):
        return np.average(self.costs(validated), weights=validated.rows.weight)

    def errors(self, link, rows, scores):
        """A censored row's error is drawn from those that reach the limit."""
        above = ndtr(scores) * np.random.default_rng(0).uniform(size=scores.shape)
        return np.where(rows.y >= LIMIT, -ndtri(above), link.errors(rows.y, scores))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    likelihood = Censored(TobitLoss("censored", "newton", Tobit))
    monkeypatch.setitem(LIKELIHOODS["regression"], "censored", likelihood)


def rows(n, seed):
    """With the true targets, of which about two in five are above the limit."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X, 0.8 + X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + NOISE * rng.normal(size=n)


def fitted(**parameters):
    X, y = rows(400, seed=0)
    return rbfit.RBFRegressor(**parameters).fit(X, np.minimum(y, LIMIT))


def test_a_linear_fit_is_the_maximum_of_the_likelihood():
    X, y = rows(400, seed=0)

    def cost(beta):
        means = beta[0] + X @ beta[1:]
        shown, beyond = norm.logpdf(y, means, NOISE), norm.logsf(LIMIT, means, NOISE)
        return -np.where(y < LIMIT, shown, beyond).sum()

    model = fitted(loss="censored", kernel="linear", alpha=1e-6)
    assert_allclose([model.intercept_, *model.coef_], minimize(cost, np.zeros(4)).x, atol=1e-3)


@pytest.mark.slow
def test_the_default_model_sees_past_the_limit(tmp_path):
    model, (X, y) = fitted(loss="censored"), rows(2000, seed=1)
    assert rmse(model.predict(X), y) < 1.2 * NOISE
    assert rmse(fitted().predict(X), y) > 1.5 * NOISE
    low, high = model.predict_interval(X).T
    assert 0.83 < np.mean((low <= y) & (y <= high)) < 0.96
    assert_allclose(rbfit.evaluate(model, X, y).error, rmse(model.predict(X), y))

    model.save(path := tmp_path / "m")
    assert_array_equal(rbfit.load(path).predict_interval(X), model.predict_interval(X))
    assert rbfit.load(path).loss == "censored"
