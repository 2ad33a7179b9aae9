"""How late a default fit ends under a time_budget, and how good it is by then.

On the training rows of california_housing, after a small fit that loads the compiled loops.
"""

import time
import warnings

import tables

from rbfit import RBFitWarning, RBFRegressor, evaluate

if __name__ == "__main__":
    print(__doc__)
    warnings.simplefilter("ignore", RBFitWarning)
    split = tables.split("california_housing")
    RBFRegressor().fit(split.X_train[:1000], split.y_train[:1000])
    print("| budget, s | time over budget | rows used | test RMSE |\n" + "| --- " * 4 + "|")
    for budget in (0.5, 2, 5, 20):
        start = time.perf_counter()
        model = RBFRegressor(time_budget=budget).fit(split.X_train, split.y_train)
        ratio = (time.perf_counter() - start) / budget
        rows = model.n_prototypes_ // len(model.sigma_)
        error = evaluate(model, split.X_test, split.y_test).error
        print(f"| {budget} | {ratio:.2f} | {rows:,} | {error:,.0f} |", flush=True)
