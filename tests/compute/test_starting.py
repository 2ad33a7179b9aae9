"""What a new process imports and compiles."""

import os
import subprocess
import sys

import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import wave

from rbfit import RBFClassifier, RBFRegressor

SLOW = "import sys; print(*sorted({'llvmlite.binding', 'sklearn'} & set(sys.modules)))"
FIT_AND_COUNT = """
import numpy, rbfit, unittest.mock
from rbfit.compute import machine_code
machine_code._compiled = counted = unittest.mock.Mock(wraps=machine_code._compiled)
X = numpy.random.default_rng(0).random((1500, 2))
model = rbfit.RBFRegressor(kernel="matern32", widths="per_column").fit(X, X.prod(axis=1))
assert abs(model.predict(X) - X.prod(axis=1)).max() < 0.01
print(counted.call_count)
"""


def last_line(code, folder, **environment):
    given = {"cwd": folder, "env": os.environ | environment, "text": True}
    return subprocess.check_output([sys.executable, "-c", code], **given).splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("classifies", [False, True])
def test_the_command_predicts_a_few_rows_without_numba_or_scikit_learn(tmp_path, classifies):
    X, y = wave(200)
    frame = pl.DataFrame(X, list("abc"))
    model = RBFClassifier().fit(frame, y > 0) if classifies else RBFRegressor().fit(frame, y)
    model.save(tmp_path / "m")
    frame[:3].write_csv(tmp_path / "rows.csv")
    command = f"predict m rows.csv -o out.csv --interval 0.8 {'--proba' if classifies else '--std'}"
    assert not last_line(f"from rbfit.cli import main; main({command.split()}); {SLOW}", tmp_path)
    expected = model.predict_proba(frame[:3])[:, 1] if classifies else model.predict(frame[:3])
    found = pl.read_csv(tmp_path / "out.csv")["p_True" if classifies else "prediction"]
    assert_allclose(found, expected, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "imported"), [(5, "sklearn"), (500_000, "llvmlite.binding sklearn")]
)
def test_only_many_rows_are_worth_the_compiler(tmp_path, n_rows, imported):
    RBFRegressor(kernel="gaussian", sigma=1, alpha=0.1).fit(*wave(300)).save(tmp_path / "m")
    code = f"import numpy, rbfit; rbfit.load('m').predict(numpy.zeros(({n_rows}, 3))); {SLOW}"
    assert last_line(code, tmp_path) == imported


@pytest.mark.slow
def test_the_default_needs_no_numba_and_a_small_search_no_compiler(tmp_path):
    code = "import numpy, rbfit, sys; X = numpy.random.default_rng(0).random((200, 4))"
    fit = "rbfit.RBFRegressor({}).fit(X, X[:, 0] > 0.5)"
    assert (
        last_line(f"{code}; {fit.format('')}; print('numba' in sys.modules)", tmp_path) == "False"
    )
    search = fit.format("kernel='gaussian', widths='shared'")
    assert last_line(f"{code}; X = X[:100]; {search}; {SLOW}", tmp_path) == "sklearn"


def test_the_loops_work_where_no_cache_can_be_written(tmp_path):
    code = """
import numba.core.caching, numpy
numba.core.caching.CacheImpl._locator_classes = []  # as when none has a folder to write to
from rbfit.compute.leaf_order import pool_violators
pool_violators(numpy.array([[0, 1]]), values := numpy.r_[3.0, 1.0], numpy.ones(2), numpy.arange(2))
print(values)
"""
    assert last_line(code, tmp_path) == "[2. 2.]"


@pytest.mark.slow
def test_machine_code_is_kept_and_a_damaged_or_unwritable_cache_is_harmless(tmp_path):
    def compilations(**environment):
        return int(last_line(FIT_AND_COUNT, tmp_path, **environment))

    assert (count := compilations(NUMBA_CACHE_DIR=str(tmp_path))) > 0
    assert compilations(NUMBA_CACHE_DIR=str(tmp_path)) == 0
    (damaged := next(tmp_path.glob("rbfit/*"))).write_bytes(damaged.read_bytes()[:-9])
    assert compilations(NUMBA_CACHE_DIR=str(tmp_path)) == 1
    assert compilations(NUMBA_CACHE_DIR=str(damaged)) == count  # which is no folder
    assert compilations(NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic") == count
