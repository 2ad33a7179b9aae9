"""Past a limit, the refusal names it. Near the sizes that crash other tools, nothing does."""

import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from paths import RELEASED
from reference import rmse, wave

from rbfit import RBFRegressor


def table(header, rows):
    Path("data").write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))


def archive(*chunks, member="model.json"):
    with (
        zipfile.ZipFile("data", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        file.open(member, "w") as out,
    ):
        for chunk in chunks:
            out.write(chunk)


def names(count):
    return ["y", *(f"x{j}" for j in range(count))]


def nested(depth):
    start = json.dumps({"format": "rbfit", "version": 4, "arrays": 0})[:-1]
    archive(f'{start}, "model": {"[" * depth}{"]" * depth}}}'.encode())
    with zipfile.ZipFile("data", "a") as file:
        file.writestr("checksums", f"model.json {file.getinfo('model.json').CRC:08x}\n")


FIT = "fit data --target y"
# What to write, the command, and the limit that it must name.
PAST_A_LIMIT = {
    "columns": (lambda: table(names(20_000), [[1] * 20_001] * 3), FIT, "20,000"),
    "encoded columns": (
        lambda: table(names(1100), ([k, *[f"v{k % 50}"] * 1100] for k in range(200))),
        f"{FIT} --test data",
        "50,000",
    ),
    "cell length": (lambda: table(names(1), [[1, 2], [2, "a" * 1_000_001]]), FIT, "1000000"),
    "line length": (lambda: table(names(1), [[1, "a," * 10_000_001]]), FIT, "20,000,000"),
    "classes": (lambda: table(names(1), ([f"c{k}", k] for k in range(1001))), FIT, "1,000"),
    "monomials": (
        lambda: table(names(40), np.random.default_rng(0).random((30, 41))),
        f"{FIT} --kernel polynomial:9",
        "16,000",
    ),
    "LIBSVM cells": (
        lambda: Path("data").write_text("1 19000:1\n" * 30_000),
        f"predict {RELEASED}/format1/gaussian.rbfit data",  # not sparse
        "500,000,000",
    ),
    "unpacked size": (lambda: archive(*[bytes(2**24)] * 33), "inspect data", "536,870,912"),
    "manifest size": (lambda: archive(*[bytes(2**24)] * 5), "inspect data", "67,108,864"),
    "nesting": (lambda: nested(40), "inspect data", "32 levels"),
    "endless nesting": (lambda: nested(10**6), "inspect data", "32 levels"),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_refusal_names_the_limit(run, limit):
    write, command, named = PAST_A_LIMIT[limit]
    write()
    assert named in run(command, code=2).err


def test_so_does_that_of_too_many_categories(run, monkeypatch):
    monkeypatch.setattr("rbfit.tables.codings.MAX_CATEGORIES", 3)
    assert (
        "'town' has 4 categories. The limit is 3"
        in run("fit houses.csv --target price", code=2).err
    )


@pytest.mark.slow
@pytest.mark.parametrize("n", [25_000, 33_000])
def test_every_row_is_a_prototype_where_lapack_would_crash(n):
    X, y = wave(n, d=2)
    model = RBFRegressor(kernel="gaussian", sigma=0.7, alpha=1, prototypes="all").fit(X, y)
    assert model.n_prototypes_ == n
    assert rmse(model.predict(X[:2000]), y[:2000]) < 0.11


@pytest.mark.slow
def test_an_interrupted_fit_stops_and_leaves_the_earlier_model(run):
    X, y = wave(60_000, d=8)
    table(names(8), np.c_[y, X].round(4))
    Path("m").write_text("earlier")
    command = [sys.executable, "-m", "rbfit", *FIT.split(), "-o", "m"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A job that a shell started in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as fit:
        assert any("Tuning" in line for line in fit.stderr)
        fit.send_signal(signal.SIGINT)
        rest = fit.stderr.read()
    assert fit.returncode == 130
    assert "Traceback" not in rest
    assert "Fitting" not in rest
    assert Path("m").read_text() == "earlier"
