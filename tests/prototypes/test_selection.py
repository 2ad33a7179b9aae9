import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import UNPROCESSED, kernel, rmse, wave

from rbfit import RBFRegressor, prototypes

SELECTIONS = ["random", *prototypes.SELECTIONS]


def chosen(selection, count, X, y, seed=0):
    settings = {"kernel": "gaussian", "sigma": 1, "alpha": 0.01, "cv": 2, **UNPROCESSED}
    model = RBFRegressor(prototypes=count, selection=selection, random_state=seed, **settings)
    return model.fit(X, y)._model.kernels[0].basis.prototypes


def test_kmeans_finds_the_means_of_clusters(rng):
    X = 20 * np.repeat(np.eye(3), 30, axis=0) + rng.normal(size=(90, 3))
    found = chosen("kmeans", 3, X, X[:, 0])
    assert_allclose(found[np.argsort(found.argmax(axis=1))], X.reshape(3, 30, 3).mean(axis=1))


def test_greedy_equals_forward_selection_by_refits():
    X, y = wave(50)
    Z, picked = kernel("gaussian", X, X, 1), []
    for _ in range(6):
        picked.append(
            min(
                set(range(50)) - set(picked),
                key=lambda j: np.linalg.lstsq(Z[:, [*picked, j]], y)[1][0],
            )
        )
    assert set(map(tuple, chosen("greedy", 6, X, y))) == set(map(tuple, X[picked]))


def test_pivoted_explains_the_kernel_better_than_random_rows(rng):
    X = np.r_[0.3 * rng.normal(size=(500, 2)), rng.uniform(-6, 6, (60, 2))]

    def unexplained(C):
        Z = kernel("gaussian", X, C, 1)
        return len(X) - np.sum(Z @ np.linalg.pinv(kernel("gaussian", C, C, 1)) * Z)

    assert unexplained(chosen("pivoted", 70, X, X[:, 0])) < 0.1 * unexplained(
        chosen("random", 70, X, X[:, 0])
    )


@pytest.mark.slow
@pytest.mark.parametrize("selection", SELECTIONS)
def test_each_selection_tunes_to_a_good_small_model(selection):
    model = RBFRegressor(prototypes=40, selection=selection).fit(*wave(400))
    X_new, y_new = wave(1000, seed=1)
    assert 10 < model.n_prototypes_ <= 40
    assert rmse(model.predict(X_new), y_new) < 0.25 * y_new.std()


@pytest.mark.parametrize("selection", SELECTIONS)
def test_few_distinct_rows_and_many_prototypes(selection):
    X, y = (np.repeat(part, 20, axis=0) for part in wave(10))
    model = RBFRegressor(
        kernel="gaussian", sigma=1, alpha=1e-4, prototypes=100, selection=selection
    )
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-3)
