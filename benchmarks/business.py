"""Default rbfit against CatBoost as an expert runs it, on business tables of TabArena.

Up to 8,000 rows, three quarters of the shuffled rows train and the rest test. Above that, 6,000
train and up to 6,000 test. Error is 1 − AUC for two classes, log loss for more, and RMSE for
regression, over the peer's. The peer is the mean of five CatBoost models, each stopped early on a
fold of its own. For seed 0 its errors come from peers.csv, unless it is among --models.
Seed 0 is for the reported figure: experiment on others.
"""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import stored
import tables
from accuracy_report import print_table, summary
from contenders import VARIANTS, bagged_catboost, chimeraboost, default, lightgbm, warm_up
from sklearn.metrics import roc_auc_score

FOLDER = Path(os.environ.get("RBFIT_BUSINESS", tables.DEFAULT_FOLDER.parent / "business"))
PEERS = {"catboost": bagged_catboost, "lightgbm": lightgbm, "chimeraboost": chimeraboost}
MODELS = {"rbfit": default, **PEERS, **VARIANTS}


def listing(file):
    if not (FOLDER / file).exists():
        raise SystemExit(f"No {file} in {FOLDER}. Set RBFIT_BUSINESS to the folder of tables.")
    return pd.read_csv(FOLDER / file, index_col="name")


def split(name, seed):
    entry = listing("index.csv").loc[name]
    X = pd.read_csv(FOLDER / f"{name}.csv.gz", low_memory=False)
    y = X.pop(entry["target"]).to_numpy()
    if entry["task"] == "classification":
        y = np.unique(y, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order[:12_000], [3 * len(y) // 4 if len(y) <= 8000 else 6000])
    return tables.Split(entry["task"], X.iloc[train], y[train], X.iloc[test], y[test])


def error(split, predicted):
    if split.task == "regression":
        return np.sqrt(np.mean(np.square(predicted - split.y_test)))
    if predicted.shape[1] == 2:
        return 1 - roc_auc_score(split.y_test, predicted[:, 1])
    return -np.log(predicted[np.arange(len(predicted)), split.y_test].clip(1e-6)).mean()


def measure(model, name, seed, folder):
    """The error and the seconds of the fit."""
    path = folder / f"{model}-{name}-{seed}.npz"
    result = stored.result(MODELS[model], partial(split, name, seed), path)
    if "prediction" not in result:
        return np.nan, np.nan
    return error(split(name, seed), result["prediction"]), float(result["fit_seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=["rbfit"])
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results" / "business",
        help="a run resumes from what is here",
    )
    flags, peers = parser.parse_args(), listing("peers.csv")
    names = flags.tables or list(peers.index)
    models = dict.fromkeys([*flags.models, *["catboost"] * bool(flags.seed)])
    warm_up()
    found = {m: {n: measure(m, n, flags.seed, flags.results) for n in names} for m in models}
    errors, seconds = (pd.DataFrame(found).map(lambda pair, k=k: pair[k]) for k in range(2))
    peer = errors.pop("catboost") if "catboost" in errors else peers["catboost_error"][names]
    ratios = errors.div(peer, axis=0)
    # No default was chosen by looking at every third table of the index.
    unseen = ratios.index.isin(listing("index.csv").index[::3])
    print(__doc__)
    print_table("Error over the peer's", pd.concat([ratios, summary(ratios)]))
    if unseen.any():
        print_table("The unseen tables alone", summary(ratios[unseen]))
    print_table("Seconds to fit", seconds.sum().map("{:.0f}".format).to_frame("total"))


if __name__ == "__main__":
    main()
