"""Small models: test RMSE over that of the full default model, fitted on 3,000 training rows.

The full model is compressed to 300 prototypes. Beside it are direct fits with 300 prototypes from
k-means or at random, and a tuned l1 penalty, which keeps as many as it likes (in brackets).
"""

from functools import partial

import tables
from timing import best_time

from rbfit import RBFRegressor, compress, evaluate

TABLES = ["kin8nm", "power_plant", "california_housing"]
RIVALS = {
    "l1": {"penalty": "l1"},
    "kmeans": {"prototypes": 300, "selection": "kmeans"},
    "random": {"prototypes": 300, "selection": "random"},
}


if __name__ == "__main__":
    print(__doc__)
    print(
        "| table | compressed | l1 | kmeans | random | seconds to compress |\n" + "| --- " * 6 + "|"
    )
    for name in TABLES:
        split = tables.split(name)
        X, y = split.X_train[:3000], split.y_train[:3000]
        fitting, full = best_time(partial(RBFRegressor().fit, X, y), 2)
        seconds, small = best_time(partial(compress, full, X, y, 300), 2)
        models = [full, small, *(RBFRegressor(**given).fit(X, y) for given in RIVALS.values())]
        base, *errors = (evaluate(model, split.X_test, split.y_test).error for model in models)
        cells = [f"{error / base:.3f}" for error in errors]
        cells[1] += f" ({models[2].n_prototypes_})"
        print(
            f"| {name} | {' | '.join(cells)} | {seconds:.0f} ({seconds / fitting:.1f} fits) |",
            flush=True,
        )
