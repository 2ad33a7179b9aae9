"""Without a budget, the machine's or the container's memory is the limit."""

import numpy as np
import polars as pl
import pytest
from reference import rmse, wave
from sklearn.model_selection import ShuffleSplit

from rbfit import RBFRegressor
from rbfit.compute import memory
from rbfit.files import source

GIVEN = {"kernel": "matern32", "sigma": 1.5, "alpha": 0.05}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "1500"}, [1500]),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "900", "c/memory.max": "1"}, [900]),
        ("5:cpu:/x\n4:memory:/docker/7\n0::/", {"memory/memory.limit_in_bytes": "700"}, [700]),
        ("4:cpu,memory:/job", {"memory/job/memory.limit_in_bytes": "800"}, [800]),
        (None, {}, []),
    ],
)
def test_the_limits_of_a_cgroup_and_of_those_above_it(membership, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.cgroup_limits(tmp_path)) == expected


class TestInASmallContainer:
    @pytest.fixture(autouse=True)
    def limit(self, monkeypatch):
        monkeypatch.setattr(memory, "limit", lambda: 14e6)

    def test_rows_that_are_too_many_for_it_stream(self):
        (X, y), test = wave(12_000, d=2), wave(500, d=2, seed=1)
        model = RBFRegressor(**GIVEN).fit(pl.DataFrame(X).with_columns(y=y).lazy(), "y")
        assert model._model.is_local
        assert len(model._training.y) < 8000
        assert rmse(model.predict(test[0]), test[1]) < 0.12

    @pytest.mark.parametrize(
        "parameters",
        [{**GIVEN, "prototypes": 600}, {**GIVEN, "prototypes": 20, "cv": ShuffleSplit(1)}],
    )
    def test_only_a_budget_refuses_what_is_asked_for(self, parameters):
        X, y = wave(8000, d=2)
        model = RBFRegressor(**parameters).fit(pl.DataFrame(X).with_columns(y=y).lazy(), "y")
        assert model.n_prototypes_ == parameters["prototypes"]
        assert np.corrcoef(model.predict(X), y)[0, 1] > 0.9


def test_a_sample_of_a_file_lets_go_of_the_other_rows_text(monkeypatch):
    monkeypatch.setattr(source, "SAMPLED_CELLS", 1)
    cells = pl.DataFrame({"note": [f"{row:040}" for row in range(100_000)] + [None] * 5000})
    held = [source.Held(source.Piece.of_rows(cells))]
    sample = source.Source(["note"], True, len(cells), lambda: iter(held)).sample()
    assert sample.cells.equals(cells[sample.places - 1])
    held = sample.cells.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
    assert held < 0.1 * 40 * len(cells)
