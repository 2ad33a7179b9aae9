"""Starting, against `import sklearn.svm`, and what a first fit spends on compiling.

Each start is the best of 7 new processes. `rbfit predict` has an empty Numba cache, one row, and
the default model of california_housing. The compile time is that of a default fit of Friedman's
function in a process with an empty cache, less that of the same process with a full one.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import tables
from timing import best_time

from rbfit import RBFRegressor

RBFIT = Path(sys.executable).with_name("rbfit")
FIT = "import rbfit, synthetic; rbfit.RBFRegressor().fit(*synthetic.friedman({}))"


def seconds(command, repeats, cache):
    given = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "cwd": Path(__file__).parent}
    run = partial(subprocess.run, command, check=True, capture_output=True, **given)
    return best_time(run, repeats)[0]


def starts(folder):
    split, model, row = tables.split("california_housing"), f"{folder}/model", f"{folder}/row.csv"
    RBFRegressor().fit(split.X_train, split.y_train).save(model)
    split.X_test[:1].to_csv(row, index=False)
    peer = seconds([sys.executable, "-c", "import sklearn.svm"], 7, folder)
    for arguments in (["--help"], ["predict", model, row]):
        ours = seconds([RBFIT, *arguments], 7, folder)
        print(f"rbfit {arguments[0]}: {ours:.2f} s, the import {peer:.2f} s: {ours / peer:.2f}×")
    assert not list(Path(folder).glob("rbfit*/*")), "the cache did not stay empty"


if __name__ == "__main__":
    print(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        starts(folder)
    for n_rows in (100, 700, 7000):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", FIT.format(n_rows)]
            cold, warm = (seconds(command, 1, folder) for _ in range(2))
        print(
            f"compiling for {n_rows:,} rows: {cold - warm:.1f} s, beside {warm:.1f} s", flush=True
        )
