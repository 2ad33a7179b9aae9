"""Small models: test RMSE over that of the full default model, fitted on 3,000 training rows.

The full model is compressed to 300 prototypes. Beside it are direct fits with 300 prototypes from
k-means or at random, and a tuned l1 penalty, which keeps as many as it likes (in brackets).

Then one row is predicted by the compressed model, in Python and in onnxruntime, and by an SVR on
the same rows' numbers, standardized and tuned over 3 C by 3 gamma. The SVR gets an array that is
already scaled. Times are the best of 20 means of 200 calls.
"""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import tables
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR
from timing import best_time

from rbfit import RBFRegressor, compress, evaluate, export_onnx

TABLES = ["kin8nm", "power_plant", "california_housing"]
RIVALS = {
    "l1": {"penalty": "l1"},
    "kmeans": {"prototypes": 300, "selection": "kmeans"},
    "random": {"prototypes": 300, "selection": "random"},
}


def microseconds(work):
    return min(timeit.repeat(work, number=200, repeat=20)) / 200 * 1e6


def session(model):
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, Path(folder) / "model.onnx")
        return onnxruntime.InferenceSession(Path(folder) / "model.onnx")


def one_row(small, X, y, test_row):
    runtime = session(small)
    numbers = X.select_dtypes("number")
    numbers = numbers.fillna(numbers.median()).to_numpy()
    Z = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.25, 1, 4]) / Z.shape[1]}
    peer = GridSearchCV(SVR(), grid, cv=3, n_jobs=-1).fit(Z, (y - y.mean()) / y.std())
    if len(runtime.get_inputs()) == 1:
        test_row = test_row.to_numpy(float)
        feed = {"X": test_row}
    else:
        feed = {name: test_row[[name]].to_numpy() for name in X}
        test_row = test_row.to_numpy()
    svr = microseconds(partial(peer.best_estimator_.predict, Z[:1]))
    ours = [
        microseconds(partial(small.predict, test_row)),
        microseconds(partial(runtime.run, None, feed)),
    ]
    return f"{svr:.0f} | " + " | ".join(f"{time:.1f} ({svr / time:.1f}×)" for time in ours)


if __name__ == "__main__":
    print(__doc__)
    print(
        "| table | compressed | l1 | kmeans | random | seconds to compress |\n" + "| --- " * 6 + "|"
    )
    speeds = []
    for name in TABLES:
        split = tables.split(name)
        X, y = split.X_train[:3000], split.y_train[:3000]
        full = RBFRegressor().fit(X, y)
        seconds, small = best_time(partial(compress, full, X, y, 300), 1)
        models = [full, small, *(RBFRegressor(**given).fit(X, y) for given in RIVALS.values())]
        base, *errors = (evaluate(model, split.X_test, split.y_test).error for model in models)
        cells = [f"{error / base:.3f}" for error in errors]
        cells[1] += f" ({models[2].n_prototypes_})"
        print(f"| {name} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)
        speeds.append(f"| {name} | {one_row(small, X, y, split.X_test[:1])} |")
    print(
        "\n| one row, µs | SVR | Python | onnxruntime |\n" + "| --- " * 4 + "|", *speeds, sep="\n"
    )
