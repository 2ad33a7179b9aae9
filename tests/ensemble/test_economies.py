"""The shortcuts of large fits, each against the long way."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from bases import basis
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse, wave

import rbfit
from rbfit import RBFRegressor
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.ensemble import refit
from rbfit.losses import squared
from rbfit.members.kernel import economies
from rbfit.model.terms import KernelTerm
from rbfit.solvers import sketch
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.nystrom import AllRows, Nystrom
from rbfit.solvers.system import System
from rbfit.tables.statistics import quantiles
from rbfit.tables.table import Table


def system_of(X, y):
    return System(X, y[:, None], np.ones(len(X)), np.ones((len(X), 1)))


class TestTerms:
    @pytest.mark.parametrize(("sigma", "count"), [(30, 1000), (0.1, 4000)])
    def test_only_a_broad_term_is_thinned_and_within_its_bound(self, rng, sigma, count):
        C, X, weights = rng.random((4000, 2)), rng.random((500, 2)), rng.normal(size=(4000, 1))
        term = KernelTerm(basis("laplace", C, sigma), weights, "double", 1, 1)
        thin = economies.thinned(term, 0.3, Resources(2))
        assert len(thin.weights) == count
        exact = reference.kernel("laplace", X, C, sigma) @ weights
        assert rmse(thin(X, Resources()), exact) < 0.04 * 0.3

    def test_single_precision_is_taken_only_where_it_misses_little(self, rng):
        term = KernelTerm(
            basis("matern32", rng.random((3000, 2)), 1), rng.normal(size=(3000, 1)), "double", 1, 1
        )
        terms = [term, replace(term, weights=1e4 * term.weights)]
        found = [economies.in_single(own, np.array([5e-4]), Resources()) for own in terms]
        assert [own.precision for own in found] == ["single", "double"]

    @pytest.mark.slow
    def test_a_thinned_model_keeps_its_predictions_and_deviations(self, tmp_path):
        X, y = wave(3200, d=2, noise=0.2)
        y, new = y + 0.5 * np.sign(np.sin(3 * X).prod(axis=1)), wave(300, d=2, seed=1)[0]
        whole = RBFRegressor(precision="double").fit(X, y)
        RBFRegressor().fit(X, y).save(tmp_path / "m")
        thin = rbfit.load(tmp_path / "m")
        assert thin.n_prototypes_ == whole.n_prototypes_ - 2200
        (values, deviations), expected = (m.predict(new, return_std=True) for m in (thin, whole))
        assert rmse(values, expected[0]) < 0.02
        assert_allclose(deviations, expected[1], rtol=0.01)
        why = rbfit.explain(thin, new[:3])
        assert_allclose(why.base + why.contributions.sum(axis=1), values[:3], atol=1e-3)


@pytest.mark.parametrize(("alpha", "is_exact"), [(0.1, False), (1e-7, True)])
def test_a_trial_takes_single_precision_only_with_ample_noise(alpha, is_exact):
    X, y = wave(1100)
    system, matrix = system_of(X, y), KernelOperator([(1.0, basis("gaussian", X, 1))], Resources(2))
    trial, exact = (
        KernelRidge(system, matrix, t).solve(alpha, True).left_out for t in (True, False)
    )
    assert np.array_equal(trial, exact) == is_exact
    assert rmse(trial, exact) < 1e-3


class TestNystrom:
    @pytest.fixture
    def passes(self, monkeypatch):
        """The precision of each one over many rows."""
        found, total = [], AllRows.total

        def counted(rows, kind, matrix, unknowns):
            found.extend([matrix.precision] * (rows.count > 5000))
            return total(rows, kind, matrix, unknowns)

        monkeypatch.setattr(AllRows, "total", counted)
        return found

    def solver(self, sigma, tolerance, n_rows=40_000):
        X, y = wave(n_rows)
        matrix = KernelOperator([(1.0, basis("matern32", X[:150], sigma))], Resources(2))
        return Nystrom(
            AllRows.of(system_of(X, y)), matrix, squared.LOSS, "kernel", tolerance, 0, True
        )

    def miss(self, solver, solution, alpha):
        system, matrix = solver.rows.sample, solver.operator
        exact = LeastSquares(system, matrix, "kernel").solve(alpha)
        changes = matrix.at(system.X) @ (solution.weights - exact.weights)
        return rmse(changes + solution.trend, exact.trend) / system.y.std()

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("sigma", "alpha", "precision"), [(1, 1, "single"), (100, 1e-8, "double")]
    )
    def test_they_reach_their_tolerance_in_the_precision_that_it_allows(
        self, passes, sigma, alpha, precision
    ):
        solver = self.solver(sigma, 1e-3)
        assert self.miss(solver, solver.solve(alpha), alpha) < 2e-3
        assert set(passes) == {precision}

    @pytest.mark.slow
    def test_another_alpha_and_the_held_out_rows_need_no_new_gradient(self, passes):
        solver = self.solver(1, 1e-4)
        solver.rows = replace(solver.rows, excluded=solver.rows.sample.take(slice(4000)))
        solver.solve(0.1)
        passes.clear()
        solver.solve(0.1001)
        assert not passes
        solver.include_every_row()
        assert self.miss(solver, solver.solve(30), 30) < 2e-4

    @pytest.mark.slow
    def test_a_gradient_in_single_precision_is_not_carried_into_double(self, passes):
        solver = self.solver(30, 1e-3)
        solver.solve(1e4)
        assert self.miss(solver, solver.solve(1e-7), 1e-7) < 2e-3
        assert (passes[0], passes[-1]) == ("single", "double")

    def test_leverage_draws_a_better_sketch(self, passes, monkeypatch):
        monkeypatch.setattr(sketch, "MIN_ROWS", 600)
        self.solver(100, 1e-4, 100_000).solve(1e-8)
        by_leverage = len(passes)
        monkeypatch.setattr(sketch, "ROWS_THAT_PAY_FOR_A_PILOT", np.inf)
        self.solver(100, 1e-4, 100_000).solve(1e-8)
        assert by_leverage < len(passes) - by_leverage


class TestSecondFit:
    @staticmethod
    def tunings(log):
        """The rows of each fit that started from nothing."""
        return re.findall(r"Route: .* for ([\d,]+) rows", log)

    @pytest.mark.slow
    @pytest.mark.parametrize(("ample", "count"), [(100, 1), (6000, 2)])
    def test_it_tunes_again_only_on_few_rows(self, run, houses, monkeypatch, ample, count):
        monkeypatch.setattr(refit, "AMPLE_ROWS", ample)
        tunings = self.tunings(run("fit houses.csv --target price -o m").err)
        model = rbfit.load("m")
        assert (len(tunings), model._model.usual.n_rows) == (count, len(houses))
        assert rmse(model.predict(houses), houses["price"]) < 15

    @pytest.mark.slow
    @pytest.mark.parametrize("news", ["level", "class", "zero"])
    def test_what_the_first_fit_has_no_place_for_is_tuned_again(
        self, run, capsys, monkeypatch, news
    ):
        monkeypatch.setattr(refit, "AMPLE_ROWS", 10)
        x = np.arange(100.0)
        frame = pd.DataFrame({"x": x, "kind": ["a", "b"] * 50, "y": np.exp(8 * np.sin(x / 20))})
        if news == "class":
            frame["y"] = np.where(x < 90, np.where(x % 20 < 10, "low", "high"), "late")
        else:
            frame.loc[95:, "kind" if news == "level" else "y"] = "c" if news == "level" else 0
        frame.to_csv("rows.csv", index=False)
        if news == "class":  # which could not be measured
            model = rbfit.RBFClassifier(verbose=True)
            model._fit(frame, "y", None, None, first=model._fit(frame[:80], "y", None, None))
            assert "late" in model.classes_
            log = capsys.readouterr().err
        else:
            log = run("fit rows.csv --target y --order-by x -o m").err
        # A refit makes room for a new level.
        assert self.tunings(log) == (["80"] if news == "level" else ["80", "100"])

    @pytest.mark.slow
    def test_a_stream_goes_on_to_the_exact_fit_of_all_rows(self, run, small_memory):
        X, y = wave(4000, d=2)
        pl.DataFrame(X, list("ab")).with_columns(y=y).write_parquet("rows.parquet")
        log = run("fit rows.parquet --target y --kernel gaussian --prototypes 40 -o m").err
        model = rbfit.load("m")
        term, link = model._model.kernels[0], model._model.link
        system = system_of(X, link.observed(y[:, None])[:, 0])
        matrix = KernelOperator([(1.0, term.basis)], Resources())
        exact = LeastSquares(system, matrix, "kernel").solve(term.alpha)
        assert len(self.tunings(log)) == 1
        assert_allclose(
            model.predict(X),
            link.values(matrix.at(X) @ exact.weights + exact.trend)[:, 0],
            atol=1e-4,
        )


@pytest.mark.parametrize("library", [pd, pl])
def test_one_row_of_a_frame_is_read_as_it_is_among_others(houses, library):
    houses = houses.assign(floors=np.arange(160) % 3, lift=np.arange(160) % 2 > 0)
    houses["ward"] = pd.Categorical(np.arange(160) % 4 + 1)
    for X in (houses, houses.drop(columns="lift")):
        model = RBFRegressor(kernel="gaussian", sigma=2, alpha=0.1).fit(X, "price")
        if library is pl:
            X = pl.from_pandas(X.astype({"ward": str}))
        rows = [model.predict(X[row : row + 1])[0] for row in range(45)]
        assert_allclose(rows, model.predict(X[:45]))


@pytest.mark.parametrize("levels", [2, 30, 10**6])
def test_distinct_rows_are_numpys(rng, levels):
    values = rng.integers(-levels, levels, (300, 3)).astype(float)
    values[rng.random(values.shape) < 0.05] = np.nan
    values = np.r_[values, values[:20], [[0.0, 1, 1], [-0.0, 1, 1]]]
    expected, owners = np.unique(np.nan_to_num(values, nan=1e9) + 0, axis=0, return_inverse=True)
    distinct, owner = Table(values).distinct()
    assert_array_equal(np.nan_to_num(distinct.values, nan=1e9), expected)
    assert_array_equal(owner, owners.ravel())


@pytest.mark.parametrize("n", [1, 2, 9, 10])
@pytest.mark.parametrize("level", [0, 0.3, 0.5, 1])
def test_a_quantile_of_equal_weights_is_numpys(rng, n, level):
    values = rng.normal(size=n)
    assert quantiles(values, np.ones(n), level) == np.quantile(values, level, method="inverted_cdf")
