"""What monotone constraints cost on real tables, and exposures against a GLM on simulated counts.

`tables` splits and measures as business.py does. The signs are those that the trade expects. Both
peers get the same ones, and are the mean of five models, each stopped early on a fold of its own.
Seed 0 is for the reported figure: experiment on others.
`counts` gives the Poisson deviance on 50,000 new policies, over that of a GLM with the same offset.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import business
import contenders
import numpy as np
import pandas as pd
import stored
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold

import rbfit

RESULTS = Path(__file__).parent / "results" / "monotone"
# The increasing columns, and the decreasing ones.
SIGNS = {
    "heloc": (
        "ExternalRiskEstimate MSinceOldestTradeOpen AverageMInFile NumSatisfactoryTrades "
        "PercentTradesNeverDelq",
        "NumTrades60Ever2DerogPubRec NumTrades90Ever2DerogPubRec NumInqLast6M "
        "NetFractionRevolvingBurden NumBank2NatlTradesWHighUtilization",
    ),
    "miami_housing": ("LND_SQFOOT TOT_LVG_AREA SPEC_FEAT_VAL structure_quality", "age"),
    "healthcare_insurance_expenses": ("age bmi children", ""),
    "credit_card_clients_default": ("PAY_0 PAY_2 PAY_3", "LIMIT_BAL PAY_AMT1 PAY_AMT2 PAY_AMT3"),
    "Another-Dataset-on-used-Fiat-500": ("engine_power", "age_in_days km previous_owners"),
    "blood-transfusion-service-center": (
        "NumberOfDonations TotalBloodDonated",
        "MonthsSinceLastDonation",
    ),
    "Fitness_Club": ("months_as_member", ""),
    "QSAR_fish_toxicity": ("MLOGP", ""),
}


def signs_of(name):
    rising, falling = map(str.split, SIGNS[name])
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)


def ours(signs, split):
    kind = rbfit.RBFRegressor if split.task == "regression" else rbfit.RBFClassifier
    kind(monotonic_cst=signs).fit(split.X_train[:400], split.y_train[:400])  # loads compiled code
    model, times = contenders.timed(kind(monotonic_cst=signs).fit, split.X_train, split.y_train)
    return contenders.predictions(model, split, split.X_test) | times


def _bagged(fit, split, X, X_test):
    y, folds = split.y_train, KFold(5, shuffle=True, random_state=0).split(X)
    models = [fit(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in folds]
    each = [contenders.predictions(model, split, X_test)["prediction"] for model in models]
    return {"prediction": np.mean(each, axis=0)}


def catboost(signs, split):
    kind = CatBoostRegressor if split.task == "regression" else CatBoostClassifier
    settings = {"learning_rate": 0.05, "iterations": 2000, "early_stopping_rounds": 60}
    settings |= {"cat_features": contenders.text_columns(split.X_train), "verbose": False}

    def fit(X, y, *held_out):
        model = kind(monotone_constraints=signs, allow_writing_files=False, **settings)
        return model.fit(X, y, eval_set=held_out)

    return _bagged(fit, split, *map(contenders.without_text_gaps, (split.X_train, split.X_test)))


def lightgbm(signs, split):
    kind = LGBMRegressor if split.task == "regression" else LGBMClassifier
    both = pd.concat([split.X_train, split.X_test])
    both = both.astype(dict.fromkeys(contenders.text_columns(both), "category"))
    settings = {"monotone_constraints": [signs.get(name, 0) for name in both], "verbose": -1}
    settings |= {"monotone_constraints_method": "advanced", "learning_rate": 0.05}

    def fit(X, y, *held_out):
        stop = early_stopping(60, verbose=False)
        return kind(n_estimators=2000, **settings).fit(X, y, eval_set=[held_out], callbacks=[stop])

    return _bagged(fit, split, both[: len(split.X_train)], both[len(split.X_train) :])


def on_tables(seed):
    rows = {}
    for name in SIGNS:
        split = (make := partial(business.split, name, seed))()
        signs = signs_of(name)
        models = {"rbfit": partial(ours, signs), "free": partial(ours, None)}
        models |= {"lightgbm": partial(lightgbm, signs), "catboost": partial(catboost, signs)}
        found = {
            m: stored.result(own, make, RESULTS / f"{m}-{name}-{seed}.npz")
            for m, own in models.items()
        }
        errors = {m: business.error(split, own["prediction"]) for m, own in found.items()}
        rows[name] = {f"over {m}": errors["rbfit"] / errors[m] for m in list(models)[1:]}
        rows[name]["time over free"] = found["rbfit"]["fit_seconds"] / found["free"]["fit_seconds"]
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.median().to_frame("median").T]).round(3).to_string())


def policies(n, is_linear, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    logs = 0.4 * X["a"] - 0.3 * X["b"] + 0.2 * X["c"]
    if not is_linear:
        logs += 0.6 * np.sin(2 * X["d"]) + 0.7 * (X["a"] > 1) * (X["e"] > 0)
    X["years"] = rng.uniform(0.05, 2, n)
    return X, rng.poisson(X["years"] * np.exp(logs - 1.2))


def on_counts(seed):
    for is_linear in (True, False):
        new, truth = policies(50_000, is_linear, seed + 1000)
        for n in (500, 2000, 10_000):
            ratios = []
            for repeat in range(3):
                X, y = policies(n, is_linear, 3 * seed + repeat)
                glm = PoissonRegressor(alpha=0).fit(X.iloc[:, :-1], y / X["years"], X["years"])
                theirs = new["years"] * glm.predict(new.iloc[:, :-1])
                own = rbfit.RBFRegressor(exposure="years").fit(X, y).predict(new)
                ratios.append(
                    mean_poisson_deviance(truth, own) / mean_poisson_deviance(truth, theirs)
                )
            print(f"{'linear' if is_linear else 'curved'}, {n:,} rows: {np.mean(ratios):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["tables", "counts"])
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    print(__doc__)
    (on_tables if flags.what == "tables" else on_counts)(flags.seed)
