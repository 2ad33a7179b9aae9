"""`rbfit.explain` against brute force, and against shap's KernelExplainer, on the churn table.

Errors are shares of the deviation of the training rows' logits. "exact" fits 8 columns, and takes
every set of them over every training row. "speed" fits all 19. Its reference, for a few rows, is
KernelExplainer with every training row as the background; the peer then gets ever larger samples of
the background and of the sets, and its time for a row is multiplied by 1,000.
"rows" times several tables' first 1,000 rows, set-up included, and then single rows beside predict.
"""

import argparse
import pickle
import time
import timeit
import warnings
from functools import partial
from itertools import product
from math import comb

import business
import numpy as np
import pandas as pd
import shap

import rbfit

N_SINGLE_ROWS = 30


def fitted(n_columns):
    """With the logits as a function of arrays, which spares KernelExplainer the reading of text."""
    data = business.split("churn", seed=0)
    X = pd.concat([data.X_train, data.X_test])
    model = rbfit.RBFClassifier().fit(data.X_train, data.y_train)
    if n_columns < X.shape[1]:
        X = X.iloc[:, np.sort(np.argsort(-model.feature_importances_)[:n_columns])]
        model.fit(X[: len(data.y_train)], data.y_train)
    table = model._table(X)
    train, test = np.split(table.values, [len(data.y_train)])

    def logits(values):
        return model.decision_function(type(table)(values, table.names, table.levels))

    return model, logits, X[len(train) :], train, test


def sizes(errors, deviation):
    errors = np.abs(errors) / deviation
    return f"root mean square {np.sqrt(np.mean(errors**2)):.2%}, largest {errors.max():.2%}"


def exact(n_rows=10, size=8):
    model, logits, frame, train, test = fitted(size)
    truth = np.zeros((n_rows, size))
    for present in map(np.array, product([False, True], repeat=size)):
        count = present.sum()
        shares = np.where(present, 1 / max(count, 1), -1 / max(size - count, 1)) / comb(size, count)
        mixed = np.where(present, test[:n_rows, None], train).reshape(-1, size)
        truth += logits(mixed).reshape(n_rows, -1).mean(axis=1)[:, None] * shares
    why = rbfit.explain(model, frame[:n_rows])
    print("error:", sizes(why.contributions - truth, logits(train).std()))
    print("stated:", sizes(why.errors, logits(train).std()))


def speed(n_rows=3):
    model, logits, frame, train, test = fitted(19)
    start = time.perf_counter()
    why = rbfit.explain(model, frame[:1000])
    ours, deviation = time.perf_counter() - start, logits(train).std()
    gap = why.base + why.contributions.sum(axis=1) - logits(test[:1000])
    print(f"rbfit: {ours:.1f} s for 1,000 rows; the sums are off by {np.abs(gap).max():.0e}")

    def peer(n_background, n_sets):
        np.random.seed(0)  # noqa: NPY002  (shap draws from it)
        explainer = shap.KernelExplainer(logits, shap.sample(train, n_background))
        start = time.perf_counter()
        found = explainer.shap_values(test[:n_rows], nsamples=n_sets, l1_reg=False, silent=True)
        return found, (time.perf_counter() - start) * 1000 / n_rows

    reference = peer(len(train), 1000)[0]
    print("  error:", sizes(why.contributions[:n_rows] - reference, deviation))
    for n_background, n_sets in product([30, 100, 300, 1000], [100, 200, 400]):
        found, seconds = peer(n_background, n_sets)
        print(
            f"shap with {n_background:>4} rows and {n_sets} sets: {seconds / ours:6.1f} times as "
            f"long, {sizes(found - reference, deviation)}",
            flush=True,
        )


def rows():
    for name in [
        "credit_card_clients_default",
        "heloc",
        "churn",
        "healthcare_insurance_expenses",
        "miami_housing",
    ]:
        data = business.split(name, seed=0)
        kind = rbfit.RBFRegressor if data.task == "regression" else rbfit.RBFClassifier
        model, X = kind().fit(data.X_train, data.y_train), data.X_test[:1000]
        rbfit.explain(pickle.loads(pickle.dumps(model)), X[:1])  # compiles the loops
        seconds = timeit.timeit(partial(rbfit.explain, model, X), number=1)
        each = [
            [
                min(timeit.repeat(partial(work, X[k : k + 1]), number=1, repeat=3))
                for k in range(N_SINGLE_ROWS)
            ]
            for work in (partial(rbfit.explain, model), model.predict)
        ]
        ratios = np.divide(*each)
        print(
            f"{name}: {len(X):,} rows {seconds:.2f} s; one {1000 * np.median(each[0]):.1f} ms, "
            f"{np.median(ratios):.0f} times predict, and {ratios.max():.0f} at most",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["exact", "speed", "rows"])
    warnings.simplefilter("ignore")
    shap.explainers._kernel.log.disabled = True
    {"exact": exact, "speed": speed, "rows": rows}[parser.parse_args().what]()
