"""Reads damaged tables for so many seconds, and prints each failure that is no InputError."""

import bz2
import gzip
import io
import lzma
import random
import zipfile
from pathlib import Path

import polars as pl
from harness import fuzz, mutated

from rbfit.cli import columns
from rbfit.cli.datasets import Roles
from rbfit.cli.flags import ColumnFlags

CELLS = [
    *("", " ", "?", "NA", "y", "Total", "true", "1e999", "-inf", "1,234", "1.234,5", "5%", "€3"),
    *("12 kg", "2020-02-30", "31/12/99", "1/2/2020 25:61", "9999-12-31", "Mar 3rd, 2021", "٣", "²"),
    *('"', '""', "\0", "\r", "\ufeff", "\ue000", "^x$", "*", "9" * 400, "1:2", "sep=;", "-0"),
    *(
        "<0.5",
        "2.5M",
        "'-4",
        '="3"',
        "North Total",
        "1682899200",
        "Mai 2020",
        "2020年1月",
        "USD 1.5",
    ),
]


def table():
    kinds = [
        lambda: str(round(random.gauss(0, 1000), 2)),
        lambda: str(random.randrange(3)),
        lambda: random.choice(["a", "B", "b", "Åby"]),
        lambda: f"{random.randint(1, 28)}/{random.randint(1, 12)}/2021",
        lambda: random.choice(CELLS),
    ]
    kinds, damage = random.choices(kinds, k=random.randint(1, 5)), random.choice([0, 0.02, 0.3])
    rows = [["y", "a", "b", "c", "d"][: len(kinds)]]
    rows += [[kind() for kind in kinds] for _ in range(random.choice([0, 1, 3, 30]))]
    if random.random() < 0.2:
        rows = [[*row, "", random.choice(["", "", "a note"])] for row in rows]
    if random.random() < 0.2:
        rows.insert(1, [random.choice(["", "low", "high"]) for _ in rows[0]])
    if random.random() < 0.2:
        rows += [[""] * len(rows[0]), list("pqrstuv")[: len(rows[0])], *rows[-2:]]
    return [[random.choice(CELLS) if random.random() < damage else c for c in row] for row in rows]


def zipped(data):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows", data)
    return out.getvalue()


def content():
    rows, form, out = table(), random.random(), io.BytesIO()
    if form < 0.15:
        frame = pl.DataFrame(rows[1:], list("yabcdef")[: len(rows[0])], orient="row")
        frame = frame.with_columns(
            pl.col("y").cast(pl.Float64, strict=False).fill_nan(None).clip(-1e9, 1e9)
        )
        writers = ["parquet", "excel", "excel", "ndjson", "json", "ipc", "ipc_stream"]
        getattr(frame, f"write_{random.choice(writers)}")(out)
    elif form < 0.2:
        lines = (
            f"{k % 2} 1:{k} {random.randint(2, 9)}:{row[0]}\n" for k, row in enumerate(rows[1:])
        )
        out.write("".join(lines).encode())
    else:
        text = "\n".join(map(random.choice(",;\t| ").join, rows))
        out.write(text.encode(random.choice(["utf-8", "utf-16", "cp1252"]), "replace"))
    pack = random.choice([gzip.compress, bz2.compress, lzma.compress, zipped])
    whole = pack(out.getvalue()) if random.random() < 0.15 else out.getvalue()
    return mutated(whole) if random.random() < 0.4 else whole


def read(path: Path):
    for target in ("y", "1"):
        source, reader, _ = columns.for_training(path, Roles(target), None, ColumnFlags(), False)
        assert sum(len(reader(piece).y) for piece in source.pieces()) <= source.n_rows


if __name__ == "__main__":
    fuzz(content, read)
