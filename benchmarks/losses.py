"""The default's time to fit under another loss, over its time under the squared loss.

In brackets is the test error over the squared loss's, as in accuracy.py. Each table gives at most
the stated training rows.
"""

import warnings
from functools import partial

import tables
from accuracy_report import error
from contenders import predictions, warm_up
from timing import best_time

from rbfit import RBFClassifier, RBFitWarning, RBFRegressor

TABLES = {
    "regression": {"yacht": 170, "concrete": 772, "abalone": 3000, "california_housing": 8000},
    "classification": {"german_credit": 750, "segment": 800, "phoneme": 4000},
}
LOSSES = {"regression": ["huber", "poisson", "gamma"], "classification": ["logistic"]}


def measured(split, n_rows, **given):
    kind = RBFRegressor if split.task == "regression" else RBFClassifier
    fit = partial(kind(**given).fit, split.X_train[:n_rows], split.y_train[:n_rows])
    seconds, model = best_time(fit, 1)
    return seconds, error(split, predictions(model, split, split.X_test))


if __name__ == "__main__":
    print(__doc__)
    warnings.simplefilter("ignore", RBFitWarning)
    warm_up()
    for task, losses in LOSSES.items():
        print("\n| table | rows | squared, s |", *(f"{loss} |" for loss in losses))
        print("| --- " * (3 + len(losses)) + "|")
        for name, n_rows in TABLES[task].items():
            usual, least = measured(split := tables.split(name), n_rows)
            found = (measured(split, n_rows, loss=loss) for loss in losses)
            cells = (f"{seconds / usual:.1f}× ({own / least:.2f}) |" for seconds, own in found)
            print(f"| {name} | {n_rows:,} | {usual:.1f} |", *cells, flush=True)
