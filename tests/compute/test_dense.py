import numpy as np
import pytest
from numpy.testing import assert_allclose

from rbfit.compute import dense
from rbfit.compute.resources import Resources

pytestmark = pytest.mark.parametrize("size", [1, 50, 769])


def test_cholesky_and_its_inverse(rng, size):
    B = rng.normal(size=(size, size + 5))
    A = B @ B.T + np.eye(size)
    L = A.copy(order="F")
    assert dense.cholesky(L, Resources(3))
    assert_allclose(np.tril(L), np.linalg.cholesky(A), atol=1e-10)
    assert_allclose(dense.inverse_diagonal(L, Resources(3)), np.diag(np.linalg.inv(A)))
    dense.invert_lower(L)
    dense.square_lower(L)
    assert_allclose(np.tril(L), np.tril(np.linalg.inv(A)), atol=1e-10)


def test_cholesky_reports_an_indefinite_matrix(size):
    A = np.eye(size, order="F")
    A[-1, -1] = -1
    assert not dense.cholesky(A, Resources(2))


@pytest.mark.parametrize("triangular", [False, True])
def test_folding_rows_adds_their_normal_matrix(rng, size, triangular):
    R = np.asfortranarray(np.triu(rng.normal(size=(size, size))))
    rows = np.triu(rng.normal(size=(size, size))) if triangular else rng.normal(size=(30, size))
    expected = R.T @ R + rows.T @ rows
    dense.fold_rows(R, np.asfortranarray(rows), Resources(3), triangular)
    assert not np.tril(R, -1).any()
    assert_allclose(R.T @ R, expected, atol=1e-9)
