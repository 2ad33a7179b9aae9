"""The routines for columns and trees, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbfit.compute import leaves, piecewise
from rbfit.compute.machine_code import processor
from rbfit.compute.splitting import Splitter
from rbfit.kernels.splines import Splines
from rbfit.model.terms.trees import Trees, find_leaves
from rbfit.tables.scaling import SCALINGS


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [1, 131])
def test_scaled_rows(rng, scaling, order, n):
    X = np.c_[rng.lognormal(size=200), np.ones(200), rng.random(200) < 0.3]
    scaler = SCALINGS[scaling](X, np.ones(200), np.array([True, True, False]))
    new, (origin, factor) = np.asarray(3 * X[:n] - 1, order=order), rng.normal(size=(2, 3))
    found = piecewise.scaled(scaler, new, origin, factor, 2.0, np.float64)
    assert_allclose(found, ((scaler(new) - origin) * factor).clip(-2, 2), atol=1e-12)


def test_sums_of_splines(rng):
    X, low = rng.normal(size=(37, 3)), rng.normal(size=5)
    pairs = np.array([[0, 1], [3, 4]])
    splines = Splines(np.array([2, 2, 0, 1, 2]), np.array([low, low + 0.7]), rng.random(5), pairs)
    weights = rng.normal(size=(8, 2))
    assert_allclose(piecewise.spline_sums(splines, weights, X), splines(X) @ weights)


@pytest.mark.parametrize("depth", [1, 6])
def test_trees_send_rows_on_a_threshold_to_the_first_side(rng, depth):
    X, shape = rng.integers(9, size=(77, 5)).astype(float), (11, 2**depth - 1)
    thresholds = np.where(rng.random(shape) < 0.2, np.inf, rng.integers(9, size=shape))
    trees = Trees(rng.integers(1, 5, shape), thresholds, rng.normal(size=(11, 2**depth, 3)), 1, 1)
    assert_allclose(trees.scores(X, compiles=True), trees.scores(X, compiles=False))
    ranking, splits = trees.ranked
    assert_array_equal(ranking.thresholds(splits), thresholds)
    leaf = find_leaves(X, trees.columns, thresholds)[0]
    sums, _ = leaves.sum_by_leaf(ranking(X), splits[0], X, X[:, :1])
    assert_allclose(sums, np.eye(2**depth)[leaf].T @ X)


@pytest.mark.parametrize("n_columns", [3, 30])
def test_greedy_splits_explain_the_most_squares(rng, n_columns):
    bins, counts = rng.integers(200, size=(300, n_columns)), rng.uniform(1, 2, 300)
    gradient = counts[:, None] * rng.normal(size=(300, 2))
    splitter = Splitter(bins, counts, 2, 2, np.zeros(n_columns), is_greedy=True)
    splits = splitter(gradient, 1.0, n_columns, 10, rng)

    def gain(rows, column, limit):
        sides = rows & (bins[:, column] <= limit), rows & (bins[:, column] > limit)
        if min(counts[side].sum() for side in sides) < 10:
            return -1
        return sum(
            np.square(gradient[side].sum(axis=0)).sum() / counts[side].sum() for side in sides
        )

    first = bins[:, splits[0, 0]] <= splits[0, 1]
    for rows, split in zip([first | True, first, ~first], splits, strict=True):
        best = max(gain(rows, *other) for other in np.ndindex(n_columns, 200))
        assert_allclose(gain(rows, *split) if split[1] < 200 else -1, best, 1e-4)


def test_a_node_goes_on_until_a_column_varies(rng):
    bins = np.zeros((50, 70), int)
    bins[25:, 41] = 1
    splitter = Splitter(bins, np.ones(50), 1, 2, np.zeros(70), is_greedy=False)
    for _ in range(10):
        splits = splitter(bins[:, 41:42] - 0.5, 1.0, 2, 3, rng)
        assert splits[0].tolist() == [41, 0]
        assert (splits[1:, 1] == leaves.NO_SPLIT).all()


def test_a_processor_too_new_for_llvm_keeps_its_vectors(monkeypatch):
    usual = processor()
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "generic")
    assert processor.__wrapped__().features == usual.features
