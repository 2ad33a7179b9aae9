"""`rbfit predict` with 100 prototypes on a CSV of numbers, text and dates, against polars.

Seconds are the best of six turns each in one process, after the libraries have started. The peak is
that of the command in a process of its own.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from isolated import command, measured
from timing import best_time

from rbfit import RBFRegressor
from rbfit.cli import main


def rows(n, width):
    rng = np.random.default_rng(0)
    kinds = 8 * [lambda: rng.normal(size=n).round(4)] + [
        lambda: rng.choice(["north", "south", "east"], n),
        lambda: np.datetime64("2020-01-01") + rng.integers(1000, size=n),
    ]
    return pl.DataFrame({f"c{j}": kinds[j % 10]() for j in range(width)})


def write(folder, shape):
    rows(*shape).write_csv(folder / "rows.csv")
    train = rows(2000, shape[1])
    noise = np.random.default_rng(1).normal(size=len(train))
    y = train["c0"].to_numpy() + np.sin(2 * train["c1"].to_numpy()) + 0.1 * noise
    RBFRegressor(prototypes=100).fit(train, y).save(folder / "model")


def predicting(folder):
    return ["predict", *(str(folder / name) for name in ("model", "rows.csv")), "-o", f"{folder}/o"]


def seconds(folder):
    works = partial(main, predicting(folder)), partial(pl.read_csv, folder / "rows.csv")
    return np.min([[best_time(work, 1)[0] for work in works] for _ in range(6)], axis=0)


if __name__ == "__main__":
    print(__doc__, "\n| rows | columns | rbfit | `polars.read_csv` | ratio | peak GB |")
    print("| --- " * 6 + "|")
    for shape in [(500_000, 20), (5_000_000, 20), (50_000, 200)]:
        with tempfile.TemporaryDirectory() as name:
            measured(partial(tuple, shape), partial(write, folder := Path(name)))
            ours, theirs = measured(partial(Path, folder), seconds)[2]
            peak = command(*predicting(folder))[1]
        cells = f"{ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f}× | {peak:.2f}"
        print(f"| {shape[0]:,} | {shape[1]} | {cells} |", flush=True)
