"""One row from a model of 300 prototypes, in Python and in onnxruntime, against an SVR.

All are fitted on 3,000 training rows. The SVR gets only the numbers, already standardized, and is
tuned over 3 C by 3 gamma. Times are the best of 20 means of 200 calls, in microseconds.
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

from rbfit import RBFRegressor, export_onnx


def microseconds(work):
    return min(timeit.repeat(work, number=200, repeat=20)) / 200 * 1e6


def session(model):
    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, Path(folder) / "model.onnx")
        return onnxruntime.InferenceSession(Path(folder) / "model.onnx")


def svr_time(X, y):
    numbers = X.select_dtypes("number")
    numbers = numbers.fillna(numbers.median()).to_numpy()
    Z = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.25, 1, 4]) / Z.shape[1]}
    peer = GridSearchCV(SVR(), grid, cv=3, n_jobs=-1).fit(Z, (y - y.mean()) / y.std())
    return microseconds(partial(peer.best_estimator_.predict, Z[:1]))


def cells(X, y, **parameters):
    model = RBFRegressor(prototypes=300, **parameters).fit(X, y)
    runtime, row = session(model), X[:1].to_numpy()
    feed = {"X": row}
    if row.dtype == object:
        feed = {
            name: np.array([[cell]], object if isinstance(cell, str) else float)
            for name, cell in zip(X, row[0], strict=True)
        }
    return microseconds(partial(model.predict, row)), microseconds(partial(runtime.run, None, feed))


if __name__ == "__main__":
    print(__doc__)
    print("| table | kernel | SVR | Python | onnxruntime |\n" + "| --- " * 5 + "|")
    for name in ("kin8nm", "power_plant", "california_housing"):
        split = tables.split(name)
        X, y = split.X_train[:3000], split.y_train[:3000]
        svr = svr_time(X, y)
        for kernel in ("auto", "gaussian"):
            ours = " | ".join(f"{t:.1f} ({svr / t:.1f}×)" for t in cells(X, y, kernel=kernel))
            print(f"| {name} | {kernel} | {svr:.0f} | {ours} |", flush=True)
