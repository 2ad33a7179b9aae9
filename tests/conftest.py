from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from rbfit.cli import main
from rbfit.compute import fused  # noqa: F401  (so that no test depends on those before it)
from rbfit.ensemble import blend, select
from rbfit.members import trees
from rbfit.planning import sizing
from rbfit.solvers import sketch
from rbfit.tables import lazy


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def houses(rng):
    """Numbers, text and gaps, with a price that depends on all of them."""
    n = 160
    frame = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, n).round(1),
            "age": rng.integers(0, 80, n).astype(float),
            "town": rng.choice(["Åby", "Bree", "Cork"], n),
        }
    )
    premium = frame["town"].map({"Åby": 0, "Bree": 80, "Cork": -40})
    frame["price"] = (200 + 2 * frame["area"] - frame["age"] + premium + rng.normal(0, 5, n)).round(
        2
    )
    frame.loc[::17, "age"] = np.nan
    frame.loc[::41, "town"] = None
    return frame


@pytest.fixture
def run(capsys, houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses.to_csv("houses.csv", index=False)

    def run(command, code=0):
        try:
            main(command.split())
            actual = 0
        except SystemExit as stop:
            actual = stop.code
        out, err = capsys.readouterr()
        assert actual == code, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def rows(rng, run):
    """y is 3a + b. In the file `new`, it would be 8 and 32."""
    frame = pd.DataFrame(rng.uniform(1, 10, (60, 2)).round(2), columns=["a", "b"])
    Path("new").write_text("a,b\n1,5\n9,5\n")
    return frame.assign(y=(3 * frame["a"] + frame["b"]).round(2))


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(sizing, "sampled_rows", lambda *_: 1000)
    monkeypatch.setattr(sketch, "MIN_ROWS", 0)
    monkeypatch.setattr(lazy, "CELLS_PER_PIECE", 8 * 700)


@pytest.fixture
def small_experts(monkeypatch):
    monkeypatch.setattr(sizing, "LOCAL_ROWS", (250, 250))
    monkeypatch.setattr(sizing, "MAX_DENSE_ROWS", 600)
    monkeypatch.setattr(sizing, "MAX_ITERATED_WORK", 0)


@pytest.fixture
def every_member(monkeypatch):
    """Equal shares, so that none is dropped."""
    monkeypatch.setattr(blend, "EVIDENCE_PER_ROW", 0)
    monkeypatch.setattr(select, "_simplest", lambda tuned, thinned: tuned)
    monkeypatch.setattr(trees, "HOPELESS", dict.fromkeys(trees.HOPELESS, np.inf))


@pytest.fixture
def fit_by(capsys):
    """Fits a model by a large table's route, which a small memory_budget brings about."""

    def fit_by(route, model, X, y):
        parameters, statement = {
            "iterative": ({"memory_budget": 2001 * (len(y) + 400)}, "conjugate gradients"),
            "local": ({"memory_budget": 4.85e6}, "local experts"),  # from 2,100 rows
            "nystrom": ({"prototypes": 1000}, "Nyström"),  # from 6,001 rows
        }[route]
        fitted = clone(model).set_params(**parameters, verbose=True).fit(X, y)
        assert statement in capsys.readouterr().err
        return fitted.set_params(memory_budget=None)

    return fit_by
