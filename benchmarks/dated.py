"""Default rbfit against Prophet, LightGBM and a naive forecast, on tables with a date.

The first four fifths of the dates train, and all the rest are predicted at once. Error is RMSE.
The ten tables are for the reported figure: experiment on --others.
"""

import argparse
import logging
import time
import warnings
from pathlib import Path

import dated_tables
import numpy as np
import pandas as pd
import stored

import rbfit

LEVEL = 0.9
RESULTS = Path(__file__).parent / "results" / "dated"


def ours(split, **parameters):
    with warnings.catch_warnings(action="ignore", category=rbfit.RBFitWarning):
        rbfit.RBFRegressor(**parameters).fit(split.train[:400], "y")  # loads the compiled code
        start = time.perf_counter()
        model = rbfit.RBFRegressor(**parameters).fit(split.train, "y")
        seconds = time.perf_counter() - start
        ends = model.predict_interval(split.test, LEVEL)
        return {"predicted": model.predict(split.test), "ends": ends, "fit_seconds": seconds}


def undated(split):
    return ours(split, order_by=None)


def _by_series(split):
    """Each series' training rows, and the places and the rows of its test. A new one gets all."""
    train, test = (part.assign(series=part.get("series", "")) for part in split)
    for name, places in test.groupby("series").indices.items():
        own = train[train["series"] == name]
        yield own if len(own) > 1 else train, places, test.iloc[places]


def prophet(split):
    from prophet import Prophet

    logging.disable(logging.WARNING)
    columns = [name for name in split.train if name not in ("date", "y", "series")]
    numbers = pd.get_dummies(pd.concat(split)[["y", *columns]], dtype=float).drop(columns="y")
    numbers = numbers.fillna(numbers.loc[split.train.index].median())
    found = np.empty((len(split.test), 3))
    for train, places, test in _by_series(split):
        model = Prophet(interval_width=LEVEL)
        for name in numbers:
            model.add_regressor(name)
        model.fit(numbers.loc[train.index].assign(ds=train["date"], y=train["y"]))
        asked = numbers.loc[test.index].assign(ds=test["date"])
        order = asked.reset_index(drop=True).sort_values("ds").index  # as Prophet sorts them
        found[places[order]] = model.predict(asked)[["yhat", "yhat_lower", "yhat_upper"]]
    return {"predicted": found[:, 0], "ends": found[:, 1:]}


def lightgbm(split):
    from lightgbm import LGBMRegressor

    table = pd.concat(split)
    date, y = table.pop("date"), table.pop("y")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")).assign(
        days=(date - date.min()).dt.total_seconds() / 86_400,
        day_of_year=date.dt.day_of_year,
        weekday=date.dt.day_of_week,
        hour=date.dt.hour,
    )
    n = len(split.train)
    model = LGBMRegressor(n_estimators=300, learning_rate=0.05, verbose=-1)
    return {"predicted": model.fit(table[:n], y[:n]).predict(table[n:])}


def naive(split):
    """The same point of the last week, or for rows a week or more apart, of the last year."""
    predicted = np.empty(len(split.test))
    for train, places, test in _by_series(split):
        means = train.groupby("date")["y"].mean()
        known, asked = (
            (own - means.index[-1]) / pd.Timedelta("1D") for own in (means.index, test["date"])
        )
        step = np.median(np.diff(known))
        cycle = 7 if step < 7 else 364 if step == 7 else 365.2425
        back = (asked - cycle * np.ceil((asked - step / 2) / cycle)).to_numpy()
        predicted[places] = means.to_numpy()[
            np.abs(known.to_numpy() - back[:, None]).argmin(axis=1)
        ]
    return {"predicted": predicted}


MODELS = {
    "rbfit": ours,
    "undated": undated,
    "prophet": prophet,
    "lightgbm": lightgbm,
    "naive": naive,
}
PEERS = ["prophet", "lightgbm", "naive"]


def measured(name, make_split):
    y, row = make_split().test["y"].to_numpy(), {}
    for model, contender in MODELS.items():
        found = stored.result(contender, make_split, RESULTS / f"{name}-{model}.npz")
        row[model] = np.sqrt(np.mean(np.square(found["predicted"] - y)))
        if "ends" in found:
            row[f"{model} covers"] = np.mean(
                (found["ends"][:, 0] <= y) & (y <= found["ends"][:, 1])
            )
        if "fit_seconds" in found:
            row[f"{model} s"] = float(found["fit_seconds"])
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", action="store_true", help="43 tables from R's packages")
    arguments = parser.parse_args()
    splits = dated_tables.others() if arguments.others else dated_tables.reported()
    table = pd.DataFrame({name: measured(name, own) for name, own in splits.items()}).T
    table["over best"] = table["rbfit"] / table[PEERS].min(axis=1)
    table["time"] = table["rbfit s"] / table["undated s"]
    print(table.to_string(float_format="{:.4g}".format))
    rivals = table[[*PEERS, "undated"]]
    if not arguments.others:
        rivals = rivals.join(
            pd.read_csv(dated_tables.FOLDER / "peers.csv", index_col="name")["chronos"]
        )
    for name, errors in rivals.items():
        print(f"RMSE over {name}: {np.exp(np.log(table['rbfit'] / errors).mean()):.3f}")
    print(f"Over the best of the peers: {table['over best'].max():.2f} at most")
    for name in ("rbfit", "prophet"):
        covered = table[f"{name} covers"]
        print(f"{name} covers {covered.mean():.1%} on average, and {covered.min():.1%} at least")
    print(
        f"Time over order_by=None: {table['time'].median():.2f}, {table['time'].max():.2f} at most"
    )


if __name__ == "__main__":
    main()
