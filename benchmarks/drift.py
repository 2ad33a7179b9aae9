"""How often `predict` warns of drift in held-out rows, which have none, and what the check costs.

Each table of RBFIT_TABLES is shuffled, and half of it trains. The other half is cut into up to 300
batches of each size; the largest batch is the whole half where that is smaller.
"""

import timeit
import warnings
from functools import partial

import numpy as np
import tables

from rbfit import RBFitWarning, RBFRegressor

SIZES = (1, 100, 10_000)


def warns(model, batch):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(batch)
    return any("unlike training" in str(warning.message) for warning in caught)


def cost(model, row):
    """The time of one row with the check, over the time without."""
    watch, best = model._watch, {}
    for model._watch in 20 * [watch, None]:
        seconds = timeit.timeit(partial(model.predict, row), number=20)
        best[model._watch] = min(seconds, best.get(model._watch, np.inf))
    return best[watch] / best[None]


def measured(X):
    X = X.iloc[np.random.default_rng(0).permutation(len(X))]
    train, test = X[: len(X) // 2], X[len(X) // 2 :]
    model = RBFRegressor(kernel="gaussian", sigma=5, alpha=1, prototypes=min(300, len(train) // 2))
    model.fit(train, np.random.default_rng(0).normal(size=len(train)))
    counts = []
    for size in SIZES:
        starts = range(0, max(len(test) - size + 1, 1), size)[:300]
        counts.append((sum(warns(model, test[k : k + size]) for k in starts), len(starts)))
    is_numeric = not len(X.select_dtypes(exclude="number").columns)
    return counts, cost(model, test[:1].to_numpy(float) if is_numeric else test[:1])


if __name__ == "__main__":
    warnings.simplefilter("ignore", RBFitWarning)
    print(__doc__, "\n| table | 1 row | 100 rows | 10,000 rows | time for one row |")
    print("| --- " * 5 + "|")
    results = []
    for name in tables.index().index:
        results.append(measured(tables.load(name)[0]))
        cells = " | ".join(f"{warned} of {count}" for warned, count in results[-1][0])
        print(f"| {name} | {cells} | {results[-1][1]:.3f} |", flush=True)
    totals, costs = np.sum([counts for counts, _ in results], axis=0), [c for _, c in results]
    cells = " | ".join(f"{warned} of {count}" for warned, count in totals)
    print(f"| all | {cells} | {np.median(costs):.3f} in the median, {max(costs):.3f} at most |")
