"""`rbfit fit --prototypes 2000 --memory-budget 2GB` on Parquet files of Friedman's function.

The command tunes, fits and measures on held-out rows. The noise alone has an RMSE of 1.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from isolated import command, measured
from synthetic import friedman


def write(path, n):
    X, y = friedman(n)
    pl.DataFrame(X).with_columns(y=y).write_parquet(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    print(
        __doc__,
        "\n| rows | seconds | over the first | peak GB | test RMSE |\n" + "| --- " * 5 + "|",
    )
    first = None
    for n in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.parquet")
            measured(partial(int, n), partial(write, path))
            flags = "--target y --prototypes 2000 --memory-budget 2GB --json"
            seconds, peak, out = command("fit", path, *flags.split())
        first, error = first or seconds, json.loads(out)["test"]["error"]
        print(
            f"| {n:,} | {seconds:.0f} | {seconds / first:.1f}× | {peak:.2f} | {error:.4f} |",
            flush=True,
        )
