"""The searches on four tables: a Gaussian with one width, validated by leave-one-out.

Each cell is evaluations, seconds and test error: RMSE, or the share of wrong labels. Up to 1,500
training rows of the protocol are used. The default's count leaves out its pilot search on 500 rows.
"""

from functools import partial

import tables
from timing import best_time

from rbfit import RBFClassifier, RBFRegressor, evaluate
from rbfit.searches import SEARCHES

TABLES = ["concrete", "kin8nm", "german_credit", "spambase"]


def cell(name, search):
    split = tables.split(name)
    kind = RBFRegressor if split.task == "regression" else RBFClassifier
    model = kind(kernel="gaussian", widths="shared", search=search)
    seconds, _ = best_time(partial(model.fit, split.X_train[:1500], split.y_train[:1500]), 2)
    error = evaluate(model, split.X_test, split.y_test).error
    return f"{len(model.cv_results_['params'])}, {seconds:.2f} s, {error:.4g}"


if __name__ == "__main__":
    print(__doc__)
    print(f"| search | {' | '.join(TABLES)} |\n" + "| --- " * 5 + "|")
    for search in ["auto", *SEARCHES]:
        print(f"| {search} | {' | '.join(cell(name, search) for name in TABLES)} |", flush=True)
