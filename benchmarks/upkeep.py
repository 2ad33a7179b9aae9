"""Drift and refits on real tables, with default models.

`alarms` draws 200 batches of 300 rows, without replacement, from each business table's test rows.
`houses` fits 2,000 sales of miami_housing. It shrinks every living area by 30% in batches of 300,
and it refits on new sales at prices 30% higher. Seed 0 is for the reported figures.
"""

import argparse
import warnings

import business
import numpy as np
import pandas as pd

import rbfit

BATCHES, ROWS = 200, 300


def warned(work, *given):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = work(*given)
    return result, " ".join(str(own.message) for own in caught)


def batches(X, seed):
    rng = np.random.default_rng(seed)
    return (X.iloc[rng.permutation(len(X))[:ROWS]] for _ in range(BATCHES))


def alarms(seed):
    found = {}
    for name in business.listing("index.csv").index:
        data = business.split(name, seed)
        if len(data.X_test) >= 3 * ROWS:
            kind = rbfit.RBFRegressor if data.task == "regression" else rbfit.RBFClassifier
            model = kind().fit(data.X_train, data.y_train)
            found[name] = np.mean(
                [
                    (
                        rbfit.drift(model, X).has_moved,
                        "you did not expect" in warned(model.predict, X)[1],
                    )
                    for X in batches(data.X_test, seed)
                ],
                axis=0,
            )
            print(f"{name}: drift {found[name][0]:.1%}, predict {found[name][1]:.1%}", flush=True)
    print(pd.DataFrame(found, ["drift", "predict"]).T.agg(["count", "mean", "max"]))


def houses(seed):
    data = business.split("miami_housing", seed)
    X, y, test, truth = data.X_train, np.asarray(data.y_train), data.X_test, np.asarray(data.y_test)
    model = rbfit.RBFRegressor().fit(X[:2000], y[:2000])
    smaller = list(batches(test.assign(TOT_LVG_AREA=0.7 * test["TOT_LVG_AREA"]), seed))
    named = np.mean([rbfit.drift(model, own).moved[:1] == ["TOT_LVG_AREA"] for own in smaller])
    said = np.mean(["'TOT_LVG_AREA' is unlike" in warned(model.predict, own)[1] for own in smaller])
    print(
        f"The area is named first in {named:.1%} of the batches, and predict warns in {said:.1%}."
    )
    print(
        rbfit.drift(model, smaller[0]),
        f"\n\nRMSE before: {rbfit.evaluate(model, test, truth).error:,.0f}",
    )
    for first, last, level in [
        (0, 2300, 1),
        (2000, 2300, 1),
        (0, 2300, 1.3),
        (2000, 2300, 1.3),
        (0, 4000, 1.3),
        (2000, 4000, 1.3),
    ]:
        prices = y * np.where(np.arange(len(y)) < 2000, 1, level)
        new, text = warned(rbfit.refit, model, X[first:last], prices[first:last])
        low, high = new.predict_interval(test).T
        covered = np.mean((low <= level * truth) & (level * truth <= high))
        error = rbfit.evaluate(new, test, level * truth).error
        print(
            f"rows {first} to {last}, prices ×{level}: covers {covered:.1%}, RMSE {error:,.0f}",
            text,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["alarms", "houses"])
    parser.add_argument("--seed", type=int, default=0)
    warnings.simplefilter("ignore")
    arguments = parser.parse_args()
    {"alarms": alarms, "houses": houses}[arguments.what](arguments.seed)
