import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbfit.compute.resources import Resources
from rbfit.tables.hashing import row_hashes
from rbfit.tables.statistics import each_column, extremes, mean_and_deviation, taken
from rbfit.tables.table import Table


@pytest.mark.parametrize("n_rows", [1, 64, 65, 200])
@pytest.mark.parametrize("order", "CF")
def test_extremes_are_numpys_wherever_they_stand(rng, n_rows, order):
    for row in range(n_rows):
        values = np.array(rng.normal(size=(n_rows, 4)), order=order)
        values[row, 1:] = -9, 9, np.nan
        assert_array_equal(extremes(values), [values.min(axis=0), values.max(axis=0)])


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_the_moments_of_blocks_join_to_those_of_all_rows(rng, unit):
    X = np.sort(rng.normal(size=(150_000, 3)), axis=0) * [1, 0, 1] + [0, 0.1, 1e6]
    weights = rng.random(len(X)) * (np.arange(len(X)) > 50_000)  # a whole block weighs nothing
    mean = np.average(X, axis=0, weights=weights)
    deviation = np.average(np.square(X - mean), axis=0, weights=weights) ** 0.5 * [1, 0, 1]
    assert_allclose(mean_and_deviation(unit * X, weights), unit * np.array([mean, deviation]), 1e-8)


@pytest.mark.parametrize("threads", [1, 3])
def test_passes_over_a_large_table_miss_no_row_or_column(rng, threads):
    X = rng.integers(5, size=(140_000, 11)).astype(float)
    X[X == 4] = np.nan
    table, rows = Table(X, levels={3: tuple("abcd")}), rng.permutation(len(X))
    with Resources(threads).gathered():
        sums = each_column(lambda number, cells: number + np.nansum(cells), X)
        shuffled, hashes = taken(X, rows), row_hashes(table)
    assert_array_equal(sums, np.arange(11) + np.nansum(X, axis=0))
    assert_array_equal(shuffled, X[rows])
    assert_array_equal(hashes[rows[:50]], row_hashes(table.take(rows[:50])))
