"""Error against time, from what accuracy.py and business.py have stored.

Run both first with `--models rbfit catboost lightgbm chimeraboost`. Errors are geometric means over
CatBoost's, and seconds to fit are totals. Prediction is of 50,000 rows, over LightGBM's time.
"""

import argparse
from pathlib import Path

import accuracy_report
import business
import numpy as np
import pandas as pd
import tables

RESULTS = Path(__file__).parent / "results"
NAMES = {
    "rbfit": "rbfit",
    "catboost": "CatBoost",
    "lightgbm": "LightGBM",
    "chimeraboost": "ChimeraBoost",
}


def records(folder, names, seeds, split, error):
    for name in names:
        for seed in seeds(name):
            rows = split(name, seed)
            for model in NAMES:
                run = dict(np.load(folder / f"{model}-{name}-{seed}.npz"))
                seconds = float(run["fit_seconds"]), float(run.get("predict_seconds", np.nan))
                yield model, name, error(rows, run), *seconds


def measured(*source):
    """Tables by models, for each of error, fit and predict."""
    frame = pd.DataFrame(records(*source), columns=["model", "table", "error", "fit", "predict"])
    each = {"error": "mean", "fit": "sum", "predict": "mean"}
    return frame.groupby(["table", "model"]).agg(each).unstack()


def front(found):
    ratios, seconds = found["error"].div(found["error"]["catboost"], axis=0), found["fit"].sum()
    errors = {"error": np.exp(np.log(ratios).mean()), "median": ratios.median()}
    times = {"seconds": seconds, "over CatBoost's": seconds / seconds["catboost"]}
    return pd.DataFrame(errors | times).loc[list(NAMES)].rename(NAMES)


def draw(fronts, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for axes, (title, points) in zip(panels, fronts.items(), strict=True):
        for name, (error, seconds) in points[["error", "seconds"]].iterrows():
            axes.plot(seconds, error, "o", color="#1f6fb2" if name == "rbfit" else "#777777")
            place = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            axes.annotate(name, (seconds, error), **place)
        axes.set(title=title, xscale="log", xlabel="seconds to fit them all")
        axes.margins(0.2)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("test error over CatBoost's")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="of accuracy.py")
    parser.add_argument("--business", type=Path, default=RESULTS / "business", help="the same")
    parser.add_argument("--picture", type=Path, help="an image file to draw in")
    flags = parser.parse_args()
    sets = {
        "22 tables, default CatBoost": measured(
            flags.results, tables.index().index, tables.seeds, tables.split, accuracy_report.error
        ),
        "29 business tables, five CatBoosts": measured(
            flags.business,
            business.listing("peers.csv").index,
            lambda name: [0],
            business.split,
            lambda split, run: business.error(split, run["prediction"]),
        ),
    }
    print(__doc__)
    fronts = {title: front(found) for title, found in sets.items()}
    for title, points in fronts.items():
        accuracy_report.print_table(title, points)
    seconds = pd.concat(sets.values())["predict"][["rbfit", "lightgbm"]]
    seconds["ratio"] = seconds["rbfit"] / seconds["lightgbm"]
    seconds.loc["median"] = seconds.median()
    accuracy_report.print_table("Seconds to predict", seconds)
    if flags.picture:
        draw(fronts, flags.picture)


if __name__ == "__main__":
    main()
