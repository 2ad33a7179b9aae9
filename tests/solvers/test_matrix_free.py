import numpy as np
import pytest
import reference
from bases import basis
from numpy.testing import assert_allclose
from reference import kernel, rmse, trend_columns, wave

from rbfit import InputError, RBFitWarning, RBFRegressor
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.errors import IllConditioned
from rbfit.model.terms.trend import TRENDS
from rbfit.planning import sizing
from rbfit.solvers import matrix_free
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.matrix_free import MatrixFree, _Iteration
from rbfit.solvers.partitions import partition, some_parts
from rbfit.solvers.system import System


def summed(name, X, *parts):
    bases = [(a, basis(name, X, s)) for a, s in parts]
    return KernelOperator(bases, Resources(2))


def fitted(system, matrix, solution):
    return matrix.at(system.X) @ solution.weights + system.trend @ solution.trend


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(sizing, "MAX_DENSE_ROWS", 300)


def test_a_sum_of_kernels_equals_its_formula(rng):
    X, V = wave(600)[0], rng.normal(size=(600, 2))
    K = 7 * kernel("laplace", X, X, 5) + kernel("laplace", X, X, 0.5)
    matrix = summed("laplace", X, (7, 5), (1, 0.5))
    assert_allclose(matrix.at(X).block(), K)
    assert_allclose(matrix.at(X[:9]) @ V, K[:9] @ V)
    assert_allclose(matrix @ V, K @ V)


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.DECAYING)
@pytest.mark.parametrize("trend", TRENDS)
def test_it_agrees_with_the_dense_solve(rng, name, trend):
    X, y = wave(900)
    system = System(X, np.c_[y, y**2, 0 * y], rng.uniform(0.2, 5, 900), trend_columns(trend, X))
    matrix = summed(name, X, (3, 4), (1, 1))
    dense = KernelRidge(system, matrix).solve(0.01)
    found = MatrixFree(system, matrix, 150, 1e-9, "double", seed=0).solve(0.01)
    assert_allclose(fitted(system, matrix, found), fitted(system, matrix, dense), atol=1e-7)
    assert_allclose(found.trend, dense.trend, atol=1e-6)
    assert_allclose(system.trend.T @ found.weights, 0, atol=1e-8)


@pytest.mark.parametrize("trend", ["constant", "linear"])
def test_an_early_stop_leaves_no_bias(rng, trend):
    X, y = wave(900)
    system = System(X, y[:, None], rng.uniform(0.2, 5, 900), trend_columns(trend, X))
    matrix = summed("matern32", X, (1, 4))
    found = MatrixFree(system, matrix, 30, 0.03, "double", seed=0).solve(1e-3)
    errors = system.y - fitted(system, matrix, found)
    assert_allclose(system.weights * system.trend.T @ errors / 900, 0, atol=1e-8)


@pytest.mark.parametrize("jitter", [0, 1e-9], ids=["copies", "near copies"])
def test_repeated_rows_and_a_tiny_alpha(rng, monkeypatch, jitter):
    X, y = wave(700, noise=0)
    rows = rng.integers(700, size=1500)
    X, y = X[rows] + jitter * rng.normal(size=(1500, 3)), y[rows]
    model = RBFRegressor(kernel="laplace", sigma=3, alpha=1e-7)
    dense = model.fit(X, y).predict(X + 0.05)
    monkeypatch.setattr(sizing, "MAX_DENSE_ROWS", 300)
    assert_allclose(model.fit(X, y).predict(X + 0.05), dense, atol=5e-4)


def test_single_precision_that_falls_short_is_finished_in_double(monkeypatch):
    X, y = wave(900)
    system, matrix = (
        System(X, y[:, None], np.ones(900), np.ones((900, 1))),
        summed("gaussian", X, (1, 2)),
    )
    assert MatrixFree(system, matrix, 200, 1e-5, "single", seed=0).solve(1e-3).unconverged > 1e-5
    monkeypatch.setattr("rbfit.solvers.matrix_free.ROUNDING_GROWTH", 0)
    found = MatrixFree(system, matrix, 200, 1e-5, None, seed=0).solve(1e-3)
    dense = KernelRidge(system, matrix).solve(1e-3)
    assert found.unconverged is None
    assert rmse(fitted(system, matrix, found), fitted(system, matrix, dense)) < 1e-4


@pytest.mark.slow
@pytest.mark.usefixtures("iterative")
def test_a_start_from_a_folds_weights_leaves_a_small_residual(monkeypatch):
    residuals, iterate = [], _Iteration._iterate

    def recorded(self, precision, first, tolerance):
        if len(first) == 2600:
            residuals.append(first.std() / self.system.y.std())
        return iterate(self, precision, first, tolerance)

    monkeypatch.setattr(_Iteration, "_iterate", recorded)
    X, y = wave(2600, d=5, noise=0.03)
    RBFRegressor(kernel="laplace").fit(X, y)
    assert residuals[0] < 0.1


@pytest.mark.usefixtures("iterative")
def test_a_diverged_result_is_never_returned():
    model = RBFRegressor(kernel="gaussian", sigma=3, alpha=1e-8, precision="single")
    with pytest.raises(InputError, match=r"did not converge.*residual"):
        model.fit(*wave(900, noise=0.5))


@pytest.mark.usefixtures("iterative")
def test_stopping_short_of_the_users_alpha_warns(monkeypatch):
    monkeypatch.setattr(matrix_free, "MAX_STEPS", 6)
    monkeypatch.setattr(matrix_free, "MAX_ROUNDS", 1)
    with pytest.warns(RBFitWarning, match="residual"):
        model = RBFRegressor(kernel="laplace", sigma=3, alpha=0.1).fit(*wave(900))
    assert model.alpha_ == [0.1]


@pytest.mark.usefixtures("iterative")
def test_an_automatic_alpha_is_raised_until_the_solve_succeeds(monkeypatch):
    solve = MatrixFree.solve

    def fragile(self, alpha, leave_one_out=False):
        if alpha < 0.5:
            raise IllConditioned("diverged")
        return solve(self, alpha)

    monkeypatch.setattr(MatrixFree, "solve", fragile)
    X, y = wave(600)
    for widths in ("shared", "per_column"):
        model = RBFRegressor(kernel="laplace", widths=widths).fit(X, y)
        assert 0.5 <= model.alpha_[0] < 50
        assert rmse(model.predict(X), y) < 0.9 * y.std()


def test_partitions_are_even_and_compact(rng):
    points = rng.random((1000, 2))
    found = partition(points, 90)
    assert sorted(np.concatenate(found)) == list(range(1000))
    assert {len(cell) for cell in found} <= {83, 84}
    assert np.mean([points[cell].var(axis=0).sum() for cell in found]) < points.var() / 4


def test_some_parts_are_those_of_the_whole_partition(rng):
    points = rng.normal(size=(5003, 3))
    parts = partition(points, 400)
    assert sorted(np.concatenate(parts)) == list(range(5003))
    assert {len(part) for part in parts} == {384, 385}
    assert np.mean([points[part].var(axis=0).mean() for part in parts]) < 0.45
    for number, part in zip([7, 0, 12], some_parts(points, 400, np.array([7, 0, 12])), strict=True):
        assert list(part) == list(parts[number])
