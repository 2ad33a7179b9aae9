"""The default against scikit-learn's Gaussian process, on functions without noise.

Latin hypercubes of 25 and of 100 points train, and 2,000 uniform points test. Error is the RMSE,
as a geometric mean over the seeds. The peer is the better, on the test points, of two processes on
inputs scaled to [0, 1]: a constant times an RBF or a Matérn 5/2, with a length scale for each
column, a normalized target and one restart.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import gmean, qmc
from simulator_functions import OTHERS, USUAL
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern
from threadpoolctl import threadpool_limits

import rbfit

SIZES = (25, 100)
RANGES = USUAL | OTHERS


def design(function, n_rows, seed):
    """The training points and their values, and the same for the test."""
    low, high = RANGES[function]
    X = qmc.scale(qmc.LatinHypercube(len(low), seed=seed).random(n_rows), low, high)
    X_test = np.random.default_rng(1000 + seed).uniform(low, high, (2000, len(low)))
    return X, function(*X.T), X_test, function(*X_test.T)


def processes(n_columns, seed):
    for shape in RBF(np.ones(n_columns)), Matern(np.ones(n_columns), nu=2.5):
        yield GaussianProcessRegressor(
            ConstantKernel() * shape, normalize_y=True, n_restarts_optimizer=1, random_state=seed
        )


def rmse(model, X, y, X_test, y_test):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return np.sqrt(np.mean((model.fit(X, y).predict(X_test) - y_test) ** 2))


def peer_error(function, n_rows, seeds):
    errors = []
    for seed in seeds:
        X, y, X_test, y_test = design(function, n_rows, seed)
        X, X_test = (qmc.scale(part, *RANGES[function], reverse=True) for part in (X, X_test))
        errors.append([rmse(peer, X, y, X_test, y_test) for peer in processes(X.shape[1], seed)])
    return gmean(np.min(errors, axis=1))


def own_error(function, n_rows, seeds):
    return gmean([rmse(rbfit.RBFRegressor(), *design(function, n_rows, seed)) for seed in seeds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", action="store_true", help="twelve more functions instead")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags, ratios = parser.parse_args(), []
    print(f"{__doc__}\n| function | 25 points | 100 points |\n| --- | --- | --- |")
    for function in OTHERS if flags.others else USUAL:
        cases = [(function, n_rows, flags.seeds) for n_rows in SIZES]
        ratios += [own_error(*case) / peer_error(*case) for case in cases]
        print(f"| {function.__name__} | {ratios[-2]:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nmedian {np.median(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
