"""Fits by passes over the rows, against the first release, which is taken from git.

`wide`: 150,000 rows of Friedman's function in 100 columns, with 2,000 Gaussian prototypes,
sigma = 11 and alpha = 0.15. It is the better of two fits, and the error is on 20,000 new rows.

`long`: `rbfit fit --prototypes 2000 --memory-budget 2GB -o MODEL` on a Parquet file of
sin(2·x1) + x2 with noise 0.1, in 10 normal columns. The error is the saved model's, on 200,000 new
rows. A small file goes first, so that neither side is timed on compiling.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from isolated import command, measured
from synthetic import friedman
from timing import best_time

RELEASE = "24fe101"
HERE = Path(__file__).resolve().parent


def fit_wide():
    from rbfit import RBFRegressor

    model = RBFRegressor(kernel="gaussian", prototypes=2000, sigma=11, alpha=0.15)
    train, (X, y) = friedman(150_000, n_columns=100), friedman(20_000, seed=1, n_columns=100)
    seconds = best_time(partial(model.fit, *train), 2)[0]
    print(json.dumps([seconds, np.sqrt(np.mean(np.square(model.predict(X) - y)))]))


def wide(_folder):
    code = "import first_release; first_release.fit_wide()"
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=HERE))


def write(path, n):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 10))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=n)
    pl.DataFrame(X).with_columns(y=y).write_parquet(path)


def long(folder):
    flags = (
        *["--target", "y", "--prototypes", "2000", "--memory-budget", "2GB", "-o"],
        folder / "model",
    )
    command("fit", folder / "small.parquet", *flags)
    seconds = command("fit", folder / "train.parquet", *flags)[0]
    result = command("evaluate", folder / "model", folder / "test.parquet", "--json")[2]
    return seconds, json.loads(result)["error"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["wide", "long"])
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the long table")
    flags, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            source.extractall(folder, filter="data")
        sizes = {"small": 2000, "train": flags.rows, "test": 200_000}
        for part, n in sizes.items() if flags.case == "long" else ():
            measured(partial(int, n), partial(write, folder / f"{part}.parquet"))
        for side, root in {"now": HERE.parent, RELEASE: folder}.items():
            os.environ["PYTHONPATH"] = str(root / "src")
            results.append({"wide": wide, "long": long}[flags.case](folder))
            print("{}: {:.1f} s, RMSE {:.5f}".format(side, *results[-1]), flush=True)
    print(f"{results[1][0] / results[0][0]:.2f}× as fast")


if __name__ == "__main__":
    main()
