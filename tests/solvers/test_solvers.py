import numpy as np
import pytest
import reference
from bases import basis
from numpy.testing import assert_allclose
from reference import UNPROCESSED, wave
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge as PeerKernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from rbfit import Radial, RBFFeatures, RBFitWarning, RBFRegressor
from rbfit.compute.operator import KernelOperator
from rbfit.compute.pieces import LocalPieces
from rbfit.compute.resources import Resources
from rbfit.losses import squared
from rbfit.model.terms.trend import TRENDS
from rbfit.planning import sizing
from rbfit.solvers import nystrom, sketch
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import System

SIGMA, ALPHA = 1.3, 0.01
PEERS = {
    "gaussian": lambda X, C: rbf_kernel(X, C, gamma=1 / (2 * SIGMA**2)),
    "laplace": lambda X, C: laplacian_kernel(X, C, gamma=1 / SIGMA),
    "exponential": Matern(SIGMA, nu=0.5),
    "matern32": Matern(SIGMA, nu=1.5),
    "matern52": Matern(SIGMA, nu=2.5),
}


def assert_equal_to_1e7(actual, expected):
    assert_allclose(actual, expected, atol=1e-7, rtol=0)


def matrix_on(C, name="matern32"):
    return KernelOperator([(1.0, basis(name, C, SIGMA))], Resources(2))


@pytest.mark.parametrize("name", reference.DECAYING)
@pytest.mark.parametrize("penalty", ["kernel", "l2"])
@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("own", [False, True], ids=["all", "own"])
def test_a_fit_minimizes_its_formula(rng, name, penalty, trend, own):
    (X, y), X_new = wave(70), rng.normal(size=(20, 3))
    weights, C = rng.uniform(0.2, 3, 70), rng.normal(size=(25, 3)) if own else X
    model = RBFRegressor(kernel=name, sigma=SIGMA, alpha=ALPHA, penalty=penalty, **UNPROCESSED)
    model.set_params(trend=trend, prototypes=C if own else "all").fit(X, y, weights)
    expected = reference.fit_and_predict(
        name, SIGMA, ALPHA, penalty, trend, C, X, y, weights, X_new
    )
    assert_equal_to_1e7(model.predict(X_new), expected)


@pytest.mark.parametrize("name", PEERS)
def test_fits_equal_scikit_learn(rng, name):
    (X, y), X_new, weights = wave(90), rng.normal(size=(20, 3)), rng.uniform(0.2, 3, 90)
    K, K_new = PEERS[name](X, X), PEERS[name](X_new, X)
    assert_equal_to_1e7(RBFFeatures(kernel=name, sigma=SIGMA).fit(X).transform(X_new), K_new)

    model = RBFRegressor(kernel=name, sigma=SIGMA, alpha=ALPHA, **UNPROCESSED)
    peer = PeerKernelRidge(kernel="precomputed", alpha=ALPHA).fit(K, y, weights)
    assert_equal_to_1e7(model.fit(X, y, weights).predict(X_new), peer.predict(K_new))

    model.set_params(penalty="l2", trend="constant")
    peer = Ridge(alpha=ALPHA).fit(K, y, weights)
    assert_equal_to_1e7(model.fit(X, y, weights).predict(X_new), peer.predict(K_new))


def test_columns_and_target_are_standardized_by_the_training_rows(rng):
    X, y = wave(60)
    X, X_new, y = X * [1, 50, 0.1] + 7, rng.normal(size=(9, 3)) + 7, 30 * y + 100
    scaled, scaled_new = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, X_new))
    peer = PeerKernelRidge(kernel="laplacian", gamma=1 / SIGMA, alpha=ALPHA)
    expected = peer.fit(scaled, y - y.mean()).predict(scaled_new) + y.mean()
    model = RBFRegressor(kernel="laplace", sigma=SIGMA, alpha=ALPHA, trend="none")
    model.set_params(target_transform="standard")
    assert_equal_to_1e7(model.fit(X, y).predict(X_new), expected)


@pytest.mark.parametrize(("definite", "penalty"), [(True, "kernel"), (False, "l2")])
def test_a_radial_equals_the_built_in_kernel_that_it_spells(definite, penalty):
    X, y = wave(60)
    radial = Radial(lambda r: np.exp(-r), "l1", positive_definite=definite)
    own = RBFRegressor(kernel=radial, sigma=SIGMA, alpha=ALPHA).fit(X, y)
    built_in = RBFRegressor(kernel="laplace", sigma=SIGMA, alpha=ALPHA, penalty=penalty).fit(X, y)
    assert_equal_to_1e7(own.predict(X + 0.1), built_in.predict(X + 0.1))


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("alpha", [1e-5, 0.5])
@pytest.mark.parametrize("route", ["all rows", "kernel", "l2"])
def test_leave_one_out_equals_real_refits(rng, trend, alpha, route):
    (X, y), weights = wave(30), rng.uniform(0.2, 3, 30)
    system = System(X, y[:, None], weights, reference.trend_columns(trend, X))
    if route == "all rows":
        C, penalty = X, "kernel"
        solver = KernelRidge(system, matrix_on(X))
    else:
        C, penalty = X[:12], route
        solver = LeastSquares(system, matrix_on(C), penalty)
    refits = [
        reference.fit_and_predict(
            "matern32", SIGMA, alpha, penalty, trend, C, X[kept], y[kept], weights[kept], X[~kept]
        )
        for kept in ~np.eye(30, dtype=bool)
    ]
    assert_equal_to_1e7(solver.solve(alpha, leave_one_out=True).left_out, refits)


def test_runs_of_many_rows_join_to_the_normal_equations(rng):
    n, alphas = 200_000, [1e-3, 1e4]
    (X, y), weights = wave(n), rng.uniform(0.2, 3, n)
    solver = LeastSquares(System(X, y[:, None], weights, np.ones((n, 1))), matrix_on(X[:10]), "l2")
    Z = np.c_[PEERS["matern32"](X, X[:10]), np.ones(n)]
    for alpha, solution in zip(alphas, solver.leaving_out(alphas), strict=True):
        inverse = np.linalg.inv(Z.T * weights @ Z + np.diag([alpha] * 10 + [0]))
        unknowns, leverages = inverse @ (weights * y @ Z), weights * (Z @ inverse * Z).sum(axis=1)
        assert_equal_to_1e7(solution.weights[:, 0], unknowns[:10])
        assert_equal_to_1e7(solution.left_out[:, 0], y - (y - Z @ unknowns) / (1 - leverages))


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["kernel", "l2"])
@pytest.mark.parametrize("name", ["gaussian", "laplace"])
def test_the_nystrom_solve_agrees_with_the_direct_one(rng, penalty, name, monkeypatch):
    X, y = wave(3000)
    rare = np.arange(3000) == 5
    trend = np.c_[reference.trend_columns("linear", X), rare]
    system = System(X, np.c_[y, y**2, 0 * y], rng.uniform(0.1, 5, 3000), trend)
    matrix = matrix_on(X[:150], name)
    direct = LeastSquares(system, matrix, penalty).solve(1e-3)
    monkeypatch.setattr(sketch, "MIN_ROWS", 0)
    rows = nystrom.AllRows(LocalPieces(lambda: [system]), len(system), system)
    iterative = nystrom.Nystrom(rows, matrix, squared.LOSS, penalty, 1e-5, seed=0).solve(1e-3)
    fitted = [matrix.at(X) @ s.weights + trend @ s.trend for s in (direct, iterative)]
    assert reference.rmse(*fitted) < 1e-4


@pytest.mark.slow
def test_a_sketch_finds_the_rows_of_long_tails(rng):
    """Drawn by weight alone, it misses the few rows that far prototypes depend on."""
    X = rng.standard_t(2, size=(20_000, 3))
    system = System(X, np.tanh(X[:, :1]), np.ones(len(X)), np.ones((len(X), 1)))
    passes = []
    pieces = LocalPieces(lambda: passes.append(None) or [system])
    rows, matrix = nystrom.AllRows(pieces, len(X), system), matrix_on(X[:400], "gaussian")
    assert (
        not nystrom.Nystrom(rows, matrix, squared.LOSS, "kernel", 1e-5, 0).solve(0.01).unconverged
    )
    assert len(passes) < 25


def test_a_solver_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(nystrom, "MAX_STEPS", 2)
    X, y = wave(2000)
    monkeypatch.setattr(sketch, "MIN_ROWS", 0)
    monkeypatch.setattr(sizing, "nystrom_pays", lambda *_: True)
    with pytest.warns(RBFitWarning, match="residual"):
        RBFRegressor(kernel="gaussian", sigma=1, alpha=1e-3, prototypes=100).fit(X, y)


def test_far_from_the_data_a_model_is_its_trend():
    X, _ = wave(50)
    X = np.c_[X, 2 * X[:, 0]]  # a dependent column
    slopes = np.array([1, -2, 3, 0])
    model = RBFRegressor(kernel="gaussian", sigma=1, alpha=0.1, trend="linear").fit(
        X, X @ slopes + 5
    )
    assert_allclose(model.predict(1000 * X), 1000 * X @ slopes + 5, rtol=1e-9)
