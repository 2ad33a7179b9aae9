"""The accuracy benchmark's stored predictions, as Markdown tables."""

from functools import cache

import numpy as np
import pandas as pd
import tables

# No default was chosen by looking at these.
UNSEEN = ["power_plant", "abalone", "phoneme", "segment", "mammography", "magic"]

splits = cache(lambda name: [tables.split(name, seed) for seed in tables.seeds(name)])


def judges_intervals(name):
    entry = tables.index().loc[name]
    return entry["task"] == "regression" and entry["rows"] > 4000


def squares(split, result):
    predicted = result["prediction"]
    if split.task == "regression":
        return np.square(predicted - split.y_test)
    return np.square(predicted - np.eye(predicted.shape[1])[split.y_test]).sum(axis=1)


def error(split, result):
    return np.sqrt(squares(split, result).mean())


def error_without_copies(split, result):
    train, test = (
        pd.util.hash_pandas_object(X, index=False) for X in (split.X_train, split.X_test)
    )
    return np.sqrt(squares(split, result)[~test.isin(train)].mean())


def log_loss(split, result):
    if split.task == "regression":
        return np.nan
    own = result["prediction"][np.arange(len(split.y_test)), split.y_test]
    return -np.log(own.clip(1e-15)).mean()


def coverage(split, result):
    low, high = result["interval"].T
    return np.mean((low <= split.y_test) & (split.y_test <= high))


def median_width(split, result):
    return np.median(np.diff(result["interval"]))


def measured(results, measure, needs="prediction"):
    """Tables by models, averaged over the seeds."""
    means = {
        key: np.mean(list(map(measure, splits(key[1]), runs)))
        for key, runs in results.items()
        if all(needs in run for run in runs)
    }
    models, names = (list(dict.fromkeys(part)) for part in zip(*results, strict=True))
    return pd.DataFrame({m: {n: means.get((m, n), np.nan) for n in names} for m in models})


def over_catboost(frame):
    others = frame.drop(columns=["catboost", "conformal_catboost"], errors="ignore")
    return others.div(frame["catboost"], axis=0)


def summary(ratios):
    wins = (ratios < 1).sum().astype(str) + " of " + ratios.count().astype(str)
    means = np.exp(np.log(ratios).mean())
    rows = {"median": ratios.median(), "geometric mean": means, "worst": ratios.max(), "wins": wins}
    return pd.DataFrame(rows).T


def print_table(title, frame):
    def cell(value):
        return value if isinstance(value, str) else "" if pd.isna(value) else f"{value:.3f}"

    print(f"\n{title}\n\n| | {' | '.join(frame.columns)} |\n{'| --- ' * (frame.shape[1] + 1)}|")
    for name, row in frame.iterrows():
        print(f"| {name} | {' | '.join(map(cell, row))} |")


def draw(results, path):
    import matplotlib.pyplot as plt

    ratios = over_catboost(measured(results, error))["rbfit"].sort_values(ascending=False)
    figure, axes = plt.subplots(figsize=(7, 5), layout="constrained")
    colours = np.where(ratios < 1, "#1f6fb2", "#c8553d")
    bars = axes.barh(ratios.index, ratios - 1, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.3f}" for ratio in ratios], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="rbfit's test error over default CatBoost's (lower is better)")
    axes.margins(x=0.1, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def show(results):
    ratios = over_catboost(measured(results, error))
    seconds = pd.Series(
        {
            key: sum(run.get("fit_seconds", run["seconds"]) for run in runs)
            for key, runs in results.items()
        }
    )
    seconds = seconds.unstack(0).drop(columns="conformal_catboost", errors="ignore")
    columns = ratios.copy()
    if "rbfit" in ratios:
        columns["rbfit, no copies"] = over_catboost(measured(results, error_without_copies))[
            "rbfit"
        ]
        columns["rbfit, log loss"] = over_catboost(measured(results, log_loss))["rbfit"]
    unseen = columns.index.isin(UNSEEN)
    print_table("Error over CatBoost's", pd.concat([columns, summary(columns)]))
    if unseen.any():
        print_table("The unseen tables alone", summary(columns[unseen]))

    seconds = seconds.astype(float).loc[ratios.index]
    seconds.loc["total"] = seconds.sum()
    seconds.loc["over CatBoost's"] = seconds.loc["total"] / seconds.loc["total", "catboost"]
    print_table(
        "Seconds to fit, and for scikit-learn's models to predict too", seconds.map("{:.1f}".format)
    )
    if "rbfit" in ratios:
        peaks = measured(results, lambda _, run: run["megabytes"], "megabytes")["rbfit"]
        print_table(
            "rbfit's highest peaks of memory", peaks.nlargest(3).map("{:.0f}".format).to_frame("MB")
        )
    if {"rbfit", "conformal_catboost"} <= {model for model, _ in results}:
        covered, widths = (measured(results, m, "interval") for m in (coverage, median_width))
        intervals = {
            "rbfit covers": covered["rbfit"],
            "conformal CatBoost covers": covered["conformal_catboost"],
            "median width over its": widths["rbfit"] / widths["conformal_catboost"],
        }
        print_table("90% intervals", pd.DataFrame(intervals).dropna())
