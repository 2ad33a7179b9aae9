"""How late a default fit ends under a time_budget, and its test error over default LightGBM's.

With the split and the error of accuracy.py, after fits that load the compiled loops.
"""

import argparse
import time
import warnings

import tables
from accuracy_report import error
from contenders import lightgbm, predictions, warm_up

from rbfit import RBFClassifier, RBFitWarning, RBFRegressor

TABLES = ["concrete", "abalone", "california_housing", "adult"]


def cell(split, budget, peer):
    kind = RBFRegressor if split.task == "regression" else RBFClassifier
    start = time.perf_counter()
    model = kind(time_budget=budget).fit(split.X_train, split.y_train)
    seconds = time.perf_counter() - start
    return f"{error(split, predictions(model, split, split.X_test)) / peer:.3f} in {seconds:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", nargs="+", type=float, default=[1, 3, 10])
    budgets = parser.parse_args().budgets
    print(__doc__)
    warnings.simplefilter("ignore", RBFitWarning)
    warm_up()
    print("| table |", *(f"{budget:g} s |" for budget in budgets))
    print("| --- " * (1 + len(budgets)) + "|")
    for name in TABLES:
        peer = error(split := tables.split(name), lightgbm(split))
        print(f"| {name} |", *(f"{cell(split, budget, peer)} |" for budget in budgets), flush=True)
