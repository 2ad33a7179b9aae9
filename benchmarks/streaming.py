"""`rbfit fit` on files of Friedman's function in 10 columns.

The command tunes, fits and measures on held-out rows. The noise alone has an RMSE of 1. The run
`container` has no flags and a CSV file: start this script in a cgroup that limits its memory.
"""

import argparse
import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from isolated import command, measured
from synthetic import friedman

ROWS_PER_WRITE = 500_000
RUNS = {
    "default": ("parquet", "--memory-budget 2GB"),
    "container": ("csv", ""),
}


def _frame(n, seed=0):
    X, y = friedman(n, seed)
    return pl.DataFrame(X).with_columns(y=y)


def _write(path, n):
    if path.suffix == ".parquet":
        _frame(n).write_parquet(path)
        return
    with path.open("wb") as file:  # in parts, since a container cannot hold them all
        for start in range(0, n, ROWS_PER_WRITE):
            _frame(min(ROWS_PER_WRITE, n - start), start).write_csv(file, include_header=not start)


@contextmanager
def written(n, kind="parquet"):
    with TemporaryDirectory() as folder:
        path = Path(folder, f"rows.{kind}")
        measured(partial(int, n), partial(_write, path))
        yield path


def fit(path, *flags):
    """The seconds, the peak in GB and the held-out RMSE."""
    seconds, peak, out = command("fit", path, "--target", "y", "--json", *flags)
    return seconds, peak, json.loads(out)["test"]["error"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=RUNS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    given = parser.parse_args()
    kind, flags = RUNS[given.run]
    print(__doc__, "\n| rows | file GB | seconds | peak GB | test RMSE |\n" + "| --- " * 5 + "|")
    for n in given.rows:
        with written(n, kind) as path:
            size, (seconds, peak, error) = path.stat().st_size / 1e9, fit(path, *flags.split())
        print(f"| {n:,} | {size:.2f} | {seconds:.0f} | {peak:.2f} | {error:.4f} |", flush=True)
