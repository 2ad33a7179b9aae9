"""The additive member, the trees, and the kernel on matching levels."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from all_losses import LOSSES
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, rmse
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import rbfit
from rbfit import RBFClassifier, RBFRegressor
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.kernels import Matching
from rbfit.kernels.basis import Basis
from rbfit.members import additive, trees
from rbfit.model.classes import signs
from rbfit.model.description import term_texts
from rbfit.planning.plan import Columns, make_plan
from rbfit.planning.problem import Problem
from rbfit.solvers import evidence
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import unscaled
from rbfit.tables.table import Table

ADDITIVE, TREES = additive.AdditiveMember(), trees.TreesMember(4, 0.2, 80)


def term_of(member, X, y):
    """As a function of rows, in the units of y or as logits; and the term itself."""
    labels = np.unique(y) if y.dtype == bool else None
    config = (
        RBFRegressor(target_transform="none") if labels is None else RBFClassifier()
    )._parsed()
    rows = Rows.merge(Table(X), y[:, None] + 0, np.ones(len(y)))
    plan = make_plan(config, rows, Columns.of(rows, {}, config), labels)
    (term,) = member.fit(member, Problem(rows, plan), 1.0).terms
    return lambda at: term(at, Resources())[:, 0], term


def shops(rng, n):
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    shop, kind = rng.integers(80, size=n), rng.integers(3, size=n)
    X["shop"], X["kind"] = [f"s{k}" for k in shop], [f"k{k}" for k in kind]
    y = (X["a"] > 0.3) + X["a"] * X["b"] + np.sin(7 * shop * (1 + kind)) + 0.2 * rng.normal(size=n)
    X.loc[::11, "b"] = np.nan
    return X, y.to_numpy()


class TestEvidence:
    def fitted(self, loss, Z, y):
        found = evidence.Evidence(LOSSES[loss], y, np.ones(len(y)), 0.0, Resources())
        size = Z.shape[1] - 1
        groups = evidence.Groups(np.zeros(size, int), np.ones(size), np.zeros(1, int), np.ones(1))
        return found, found.fit(Z, groups, updates=30)[0]

    def test_the_variance_maximizes_the_gaussian_density(self, rng):
        Z = np.c_[np.ones(80), rng.normal(size=(80, 15))]
        y = Z @ rng.normal(0, 0.3, (16, 1)) + 0.5 * rng.normal(size=(80, 1))
        found, variance = self.fitted("squared", Z, y)

        def nll(v):
            covariance = v * Z[:, 1:] @ Z[:, 1:].T + 100 + found.noise * np.eye(80)
            return -multivariate_normal(cov=covariance).logpdf(y[:, 0])

        assert_allclose(variance, minimize_scalar(nll, bounds=(1e-3, 1)).x, rtol=1e-3)
        peer = Ridge(found.noise / variance).fit(Z[:, 1:], y)
        assert_allclose(found.weights[1:, 0], peer.coef_.ravel(), atol=1e-4)

    @pytest.mark.parametrize("classes", [2, 3])
    def test_the_weights_are_a_logistic_regression(self, classes):
        X, y = blobs(90, classes)
        found, variance = self.fitted("logistic", Z := np.c_[np.ones(90), X], signs(y, classes))
        peer = LogisticRegression(C=variance, tol=1e-10).fit(X, y)
        logits = Z @ found.weights
        if classes > 2:  # a shift of all the logits changes no probability
            logits -= logits.mean(axis=1, keepdims=True)
        assert_allclose(logits, peer.decision_function(X).reshape(90, -1), atol=0.02)


class TestAdditive:
    def test_it_finds_the_one_pair_that_matters(self, rng):
        X = rng.normal(size=(3000, 8))
        f = np.sin(2 * X[:, 0]) + np.tanh(X[:, 2]) * np.tanh(X[:, 5])
        scores, term = term_of(ADDITIVE, X[:1000], f[:1000] + 0.3 * rng.normal(size=1000))
        assert_array_equal(term.splines.columns[term.splines.pairs[:, 0]], [2, 5])
        assert rmse(scores(X[1000:]), f[1000:]) < 0.17

    def test_passes_bring_in_the_rows_beyond_its_sample(self, rng):
        X = rng.normal(size=(60_000, 3))
        scores, term = term_of(
            ADDITIVE, X, y := np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=len(X))
        )
        Z = term.splines(X)
        exact = np.linalg.solve(Z.T @ Z + np.diag(term.penalties), Z.T @ y)
        assert rmse(scores(X), Z @ exact) < 0.002

    def test_it_is_level_far_outside_the_data(self, rng):
        X = rng.normal(size=(200, 3))
        scores, _ = term_of(ADDITIVE, X, X.sum(axis=1))
        assert_allclose(*scores(np.array([[9.0] * 3, [1e300] * 3])))


@pytest.mark.parametrize("kind", [float, bool])
def test_trees_find_a_rule_in_two_columns(kind, rng):
    X = np.c_[rng.normal(size=(1800, 2)), rng.integers(3, size=1800)]
    y = (X[:, 0] > 0.5) & (X[:, 2] == 1)
    scores, _ = term_of(TREES, X[:900], y[:900].astype(kind))
    assert np.mean((scores(X[900:]) > 0.5 * (kind is float)) == y[900:]) > 0.99


def test_the_matching_kernel_counts_the_categories_that_differ(rng):
    X = rng.integers(3, size=(30, 4)) / 8
    basis = Basis(Matching(0.7), X, unscaled(X, None, None), np.eye(4)[:, :3])
    differences = (X[:, None, :3] != X[:, :3]).sum(axis=2)
    assert_allclose(
        KernelOperator([(1.0, basis)], Resources()).at(X).block(), np.exp(-0.7 * differences)
    )


@pytest.mark.slow
def test_pairs_of_many_levels_are_learned(rng):
    """No level has an effect by itself, so its mean target says nothing."""
    codes = rng.integers([70, 4, 90], size=(2400, 3))
    X = pd.DataFrame(codes).map("level {}".format)
    effects = rng.normal(size=(70, 4))
    f = (effects - effects.mean(axis=1, keepdims=True))[codes[:, 0], codes[:, 1]]
    model = RBFRegressor().fit(X[:900], f[:900] + 0.1 * rng.normal(size=900))
    assert rmse(model.predict(X[900:]), f[900:]) < 0.9 * f.std()


@pytest.mark.slow
def test_a_rare_class_falls_far_below_the_floor_of_the_squared_loss(rng):
    X = rng.normal(size=(6000, 4))
    p = expit(2.5 * X[:, 0] - X[:, 1] - 6)
    y = rng.random(6000) < p
    found = RBFClassifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    squared = RBFClassifier(penalty="kernel").fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    hopeless = p[1000:] < 1e-4
    assert np.median(found[hopeless]) < np.median(squared[hopeless]) / 5
    assert log_loss(y[1000:], found) < 1.1 * log_loss(y[1000:], p[1000:])


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_member_saves_exports_and_compresses(classes, every_member, rng, tmp_path):
    X, y = shops(rng, 530)
    y = np.digitize(y, [0, 1][: classes - 1]) if classes else y
    model = (RBFClassifier if classes else RBFRegressor)().fit(X[:500], y[:500])
    words = {text.split()[0] for text in term_texts(model._model)}
    assert {"matching:", "additive:", "boosted"} <= words
    new = X[500:].assign(shop=["unheard of", *X["shop"][501:]])
    method = "predict_proba" if classes else "predict"
    expected = getattr(model, method)(new)
    assert_allclose(getattr(model, method)(new[3:4]), expected[3:4])

    model.save(tmp_path / "m")
    assert_array_equal(getattr(rbfit.load(tmp_path / "m"), method)(new), expected)
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    feed = {name: new[[name]].to_numpy(float if name in "ab" else object) for name in new}
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)[-1]
    assert_allclose(exported.reshape(expected.shape), expected, atol=1e-6)

    assert "additive and trees" in rbfit.diagnose(model, X[:400], y[:400]).method
    if classes == 2:
        small = rbfit.compress(model, X[:400], y[:400], n_prototypes=60)
        assert len(small._model.ensemble.terms) == 1
        assert np.mean(small.predict(X) == model.predict(X)) > 0.85


def test_bias_and_variance_rebuild_every_term(every_member, rng):
    X, y = shops(rng, 200)
    model = RBFRegressor().fit(X := X.drop(columns="shop"), y, weights := rng.uniform(1, 3, 200))
    assert len(model._model.ensemble.others) == 2
    model._model = replace(model._model, bounds=None)
    found = rbfit.bias_variance(model, X, y, 1.0, weights)
    assert_allclose(found.bias, model.predict(X) - y, atol=1e-3)


@pytest.mark.slow
def test_column_order_and_units_do_not_change_the_members(every_member, rng):
    X, y = shops(rng, 200)
    other = X[X.columns[::-1]].assign(a=1e6 * X["a"] - 3)
    expected = RBFRegressor().fit(X, y).predict(X)
    assert_allclose(RBFRegressor().fit(other, y / 7).predict(other) * 7, expected, atol=0.02)


@pytest.mark.slow
def test_streamed_rows_get_an_additive_term(small_memory, every_member, rng):
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    f = np.sin(2 * X["a"]) + (X["b"] > 0)
    model = RBFRegressor().fit(
        pl.DataFrame({**X.to_dict("list"), "y": f + rng.normal(size=3000)}).lazy(), "y"
    )
    assert model._model.is_local
    assert any(text.startswith("additive") for text in term_texts(model._model))
    assert rmse(model.predict(X), f) < 0.2


@pytest.mark.parametrize("named", [{"alpha": 0.1}, {"trend": "linear"}, {"loss": "squared"}])
def test_they_stay_out_where_they_would_ignore_a_parameter(named, every_member, rng):
    assert not RBFRegressor(**named).fit(*shops(rng, 60))._model.ensemble.others
