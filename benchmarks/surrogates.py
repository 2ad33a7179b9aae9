"""Speed against SciPy's interpolator and scikit-learn's Gaussian process, and the cost of a refit.

Each time is the least of three runs, on all cores. The spline fits 5,000 points of Franke's
function and is evaluated at 200,000. The process is one of `simulators.py`, on 500 points.
"""

import warnings
from functools import partial
from time import perf_counter

import numpy as np
import tables
from scipy.interpolate import RBFInterpolator
from scipy.stats import qmc
from simulator_functions import borehole, franke, robot_arm
from simulators import RANGES, design, processes

import rbfit


def seconds(work):
    times = []
    for _ in range(3):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def splines():
    X, y, *_ = design(franke, 5000, seed=0)
    grid = np.random.default_rng(1).random((200_000, 2))
    peer = seconds(lambda: RBFInterpolator(X, y)(grid))
    for name, settings in ("one width", {"widths": "shared"}), ("learned widths", {}):
        model = rbfit.RBFRegressor(kernel="thin_plate_spline", alpha=0, **settings)
        own = seconds(lambda model=model: model.fit(X, y).predict(grid))
        print(f"spline, {name}: {own:.2f} s; RBFInterpolator {peer:.2f} s, {peer / own:.1f}×")


def against_processes():
    for function in borehole, robot_arm:
        X, y, *_ = design(function, 500, seed=0)
        own = seconds(partial(rbfit.RBFRegressor().fit, X, y))
        unit = qmc.scale(X, *RANGES[function], reverse=True)
        peers = [seconds(partial(peer.fit, unit, y)) for peer in processes(X.shape[1], seed=0)]
        print(f"{function.__name__}: {own:.2f} s; RBF {peers[0]:.2f} s, Matérn {peers[1]:.2f} s")


def refits():
    cases = {"borehole": design(borehole, 500, seed=0)[:2]}
    for name in "concrete", "kin8nm", "california_housing":
        cases[name] = (split := tables.split(name)).X_train, split.y_train
    for name, (X, y) in cases.items():
        start = perf_counter()
        model = rbfit.RBFRegressor().fit(X, y)
        fit = perf_counter() - start
        print(
            f"{name}: a refit takes {seconds(partial(rbfit.refit, model, X, y)) / fit:.2f} of a fit"
        )


if __name__ == "__main__":
    print(__doc__)
    warnings.simplefilter("ignore")
    splines()
    against_processes()
    refits()
