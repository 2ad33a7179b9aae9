import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rbfit.tables.statistics import extremes


@pytest.mark.parametrize("n_rows", [1, 64, 65, 200])
@pytest.mark.parametrize("order", "CF")
def test_extremes_are_numpys_wherever_they_stand(rng, n_rows, order):
    for row in range(n_rows):
        values = np.array(rng.normal(size=(n_rows, 4)), order=order)
        values[row, 1:] = -9, 9, np.nan
        assert_array_equal(extremes(values), [values.min(axis=0), values.max(axis=0)])
