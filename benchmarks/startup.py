"""`rbfit --help` against `import sklearn.svm`, and what the first run spends on compiling.

Each start is the best of 7 new processes. The compile time is that of a process with an empty
Numba cache, less that of the same process with a full one.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_time

FIT_AND_PREDICT = """
import rbfit
X = [[0], [1], [2]]
rbfit.RBFRegressor(precision={!r}).fit(X, [0, 1, 0]).predict(X)
"""


def seconds(command, repeats, **environment):
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | environment)
    return best_time(partial(run, command), repeats)[0]


if __name__ == "__main__":
    print(__doc__)
    ours = seconds([Path(sys.executable).with_name("rbfit"), "--help"], 7)
    peer = seconds([sys.executable, "-c", "import sklearn.svm"], 7)
    print(f"rbfit --help {ours:.3f} s, import sklearn.svm {peer:.3f} s: ratio {ours / peer:.2f}")
    with tempfile.TemporaryDirectory() as cache:
        for precision in ("double", "single"):
            command = [sys.executable, "-c", FIT_AND_PREDICT.format(precision)]
            cold, warm = (seconds(command, 1, NUMBA_CACHE_DIR=cache) for _ in range(2))
            print(f"compiling for {precision} precision: {cold - warm:.1f} s")
