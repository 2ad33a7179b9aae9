"""Reading a CSV of numbers, text and dates for `rbfit fit`, at ten times the rows and the columns.

Seconds are for finding the layout and the columns' kinds, and converting every row. Each file is
read in a process of its own, whose peak includes the libraries.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from isolated import measured

from rbfit.cli import columns
from rbfit.cli.datasets import Roles
from rbfit.cli.flags import ColumnFlags


def write(path, shape):
    rng, (n, width) = np.random.default_rng(0), shape
    kinds = 8 * [lambda: rng.normal(size=n).round(4)] + [
        lambda: rng.choice(["north", "south", "east"], n),
        lambda: np.datetime64("2020-01-01") + rng.integers(1000, size=n),
    ]
    pl.DataFrame({f"c{j}": kinds[j % 10]() for j in range(width)}).write_csv(path)


def read(path):
    source, reader, _ = columns.for_training(path, Roles("c0"), None, ColumnFlags())
    return sum(len(reader(piece).y) for piece in source.pieces())


if __name__ == "__main__":
    print(__doc__, "\n| rows | columns | seconds | peak GB |\n" + "| --- " * 4 + "|")
    first = None
    for shape in [(50_000, 20), (500_000, 20), (50_000, 200)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.csv")
            measured(partial(tuple, shape), partial(write, path))
            costs = np.array(measured(partial(Path, path), read)[:2])
        first = costs if first is None else first
        cells = (
            f"{cost:.2f} ({ratio:.1f}×)" for cost, ratio in zip(costs, costs / first, strict=True)
        )
        print("| {:,} | {} | {} | {} |".format(*shape, *cells), flush=True)
