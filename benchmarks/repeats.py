"""The default on tables of a few categories, whose inputs repeat.

Each seeded case draws 1 to 4 columns of 2 to 100 levels, as text or as whole numbers, 50 to 5,000
rows, a task, and the strength of a signal that is a random effect for each cell, or for each level.
Error is the RMSE or the root of the Brier score on 4,000 new rows, over the better of the cell
means and the constant. Every third case is fitted again with a column of noise, which ends repeats.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import rbfit

TEST_ROWS = 4000


def case(seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice([2, 3, 5, 10, 20, 50, 100], rng.integers(1, 5))
    rows = int(rng.choice([50, 150, 500, 1500, 5000]))
    signal, by_cell, as_text = rng.choice([0.3, 1, 3, 10]), rng.random() < 0.6, rng.random() < 0.7
    codes = rng.integers(levels, size=(rows + TEST_ROWS, len(levels)))
    cell = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    effect = rng.normal(size=cell.max() + 1)[cell]
    if not by_cell:
        parts = [rng.normal(size=k)[column] for k, column in zip(levels, codes.T, strict=True)]
        effect = sum(parts) / np.sqrt(len(levels))
    if classifies := seed % 2:
        y = 1.0 * (rng.random(len(cell)) < expit(signal * effect))
        y[:2] = 0, 1
    else:
        y = signal * effect + rng.normal(size=len(cell))
    X = pd.DataFrame(codes).add_prefix("x")
    about = {
        "levels": "×".join(map(str, levels)),
        "rows": rows,
        "task": "classes" if classifies else "regression",
        "signal": signal,
        "by cell": by_cell,
        "text": as_text,
    }
    return X.map("L{}".format) if as_text else X, y, cell, about


def measure(seed):
    X, y, cell, about = case(seed)
    train, test = slice(about["rows"]), slice(about["rows"], None)

    def error(predicted):
        return np.sqrt(np.square(predicted - y[test]).mean())

    def fitted(X):
        if about["task"] == "classes":
            return rbfit.RBFClassifier().fit(X[train], y[train]).predict_proba(X[test])[:, 1], None
        model = rbfit.RBFRegressor().fit(X[train], y[train])
        return model.predict(X[test]), model.predict_interval(X[test])

    mean = y[train].mean()
    means = pd.Series(y[train]).groupby(cell[train]).mean().reindex(cell[test]).fillna(mean)
    predicted, ends = fitted(X)
    # Cell means that make no error leave no ratio, so errors count from a hundredth of the spread.
    about["ratio"] = error(predicted) / max(min(error(means), error(mean)), 0.01 * y.std())
    if ends is not None:
        about["covered"] = np.mean((ends[:, 0] <= y[test]) & (y[test] <= ends[:, 1]))
    if seed % 3 == 0:
        noise = np.random.default_rng([seed, 1]).normal(size=len(X))
        about["with noise"] = error(fitted(X.assign(noise=noise))[0]) / error(predicted)
    return about


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 120], metavar=("FIRST", "END"))
    seeds = range(*parser.parse_args().seeds)
    warnings.simplefilter("ignore", rbfit.RBFitWarning)
    found = pd.DataFrame([measure(seed) for seed in seeds], index=seeds)
    ratio, noise = found["ratio"], found["with noise"].dropna()
    print(__doc__)
    print(found.nlargest(8, "ratio").round(3).to_string(), end="\n\n")
    print(f"median {ratio.median():.3f}, worst {ratio.max():.3f}, {sum(ratio > 1.1)} above 1.1")
    print(
        f"90% intervals cover {found['covered'].mean():.1%}, at least {found['covered'].min():.1%}"
    )
    print(f"with noise over without: median {noise.median():.3f}, least {noise.min():.3f}")


if __name__ == "__main__":
    main()
