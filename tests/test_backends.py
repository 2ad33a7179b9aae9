import subprocess
import sys
from itertools import count

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose
from reference import DEVICES, blobs, raw_scores, wave

from rbfit import InputError, RBFClassifier, RBFRegressor
from rbfit.compute.cluster import ClusterPieces
from rbfit.kernels import KERNELS, Decaying
from rbfit.planning import sizing
from rbfit.solvers import sketch
from rbfit.solvers.replicates import Replicates
from rbfit.widths import blocks, on_device
from rbfit.widths.criteria import CRITERIA

GIVEN = {"kernel": "gaussian", "sigma": 1.5, "alpha": 0.05}


@pytest.mark.parametrize("device", DEVICES)
class TestTorch:
    @pytest.mark.parametrize(
        "parameters",
        [
            {**GIVEN, "trend": "linear"},
            {**GIVEN, "prototypes": 40},
            {"kernel": "laplace", "widths": "shared"},
        ],
    )
    def test_a_fit_equals_the_cpus(self, device, parameters):
        X, y = wave(200)
        expected = RBFRegressor(**parameters).fit(X, y).predict(X)
        model = RBFRegressor(**parameters, backend=f"torch:{device}").fit(X, y)
        assert_allclose(model.predict(X), expected, atol=1e-7)

    @pytest.mark.parametrize("prototypes", ["all", "auto"], ids=["iterative", "cells"])
    def test_so_do_the_large_routes(self, device, prototypes, monkeypatch):
        monkeypatch.setattr(sizing, "MOST_DENSE_ROWS", 300)
        monkeypatch.setattr(sizing, "LOCAL_ROWS", (250, 250))
        monkeypatch.setattr(sizing, "MOST_ITERATED_WORK", 0)
        X, y = wave(700)
        model = RBFRegressor(**GIVEN, prototypes=prototypes)
        expected = model.fit(X, y).predict(X)
        model.set_params(backend=f"torch:{device}").fit(X, y)
        assert_allclose(model.predict(X), expected, atol=1e-3)

    @pytest.mark.parametrize("name", [k.name for k in KERNELS.values() if isinstance(k, Decaying)])
    @pytest.mark.parametrize("criterion", CRITERIA)
    def test_the_gradients_of_the_widths_equal_the_cpus(self, device, name, criterion, rng):
        U, y = rng.normal(size=(40, 3)), np.sign(rng.normal(size=(40, 1)))
        parts, weights = [(3.0, U / 4), (1.0, U)], rng.uniform(0.5, 2, 40)
        row, y[:10] = np.r_[:40, :10], 0  # ten rows are one observation of each class
        deviation = np.r_[np.ones(10), np.zeros(30), -np.ones(10)][:, None]
        units = Replicates(row, 1 / np.bincount(row)[row], deviation)
        asked = blocks.BlockInputs(
            KERNELS[name], parts, 0.2 / weights, y, weights, criterion, 0.1, False, units
        )
        ours, theirs = blocks.gradient(asked), on_device.gradient(asked, device)
        for field in ("value", "by_logs", "by_rows", "squares"):
            assert_allclose(getattr(theirs, field), getattr(ours, field), rtol=1e-3, atol=1e-3)

    def test_its_model_predicts_without_pytorch(self, device, tmp_path):
        X, y = blobs(120)
        model = RBFClassifier(backend=f"torch:{device}").fit(X, y)
        model.save(tmp_path / "m")
        code = (
            "import sys, rbfit\n"
            "model = rbfit.load(sys.argv[1])\n"
            "print(model.predict_proba([[0, 1, 0]])[0, 1], 'torch' in sys.modules)"
        )
        out = subprocess.check_output(
            [sys.executable, "-c", code, tmp_path / "m"], text=True
        ).split()
        assert_allclose(float(out[0]), model.predict_proba([[0, 1, 0]])[0, 1])
        assert out[1] == "False"


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"backend": f"torch:cuda:{torch.cuda.device_count()}"}, "device 'cuda"),
        ({"backend": "torch:abacus"}, "abacus"),
        ({"backend": "gpu"}, "backend must be"),
        ({"backend": "torch:cpu", "kernel": "box"}, "box"),
        ({"backend": "dask"}, r"Client\(\)"),
    ],
)
def test_a_backend_that_cannot_work_is_named(parameters, named):
    with pytest.raises(InputError, match=named):
        RBFRegressor(**parameters).fit(*wave(30))


@pytest.fixture(scope="class")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


class TestDask:
    @pytest.fixture(autouse=True)
    def small_sketch(self, monkeypatch):
        monkeypatch.setattr(sketch, "FEWEST_ROWS", 0)

    @pytest.mark.parametrize("kind", ["arrays", "dask arrays", "dask frame"])
    def test_it_agrees_with_one_process_and_both_workers_work(self, client, kind):
        X, y = wave(3000)
        given = {
            "arrays": (X, y),
            "dask arrays": (da.from_array(X, chunks=(400, 2)), da.from_array(y, chunks=1000)),
            "dask frame": (
                dd.from_pandas(pd.DataFrame(X, columns=list("abc")).assign(y=y), 6),
                "y",
            ),
        }[kind]
        expected = RBFRegressor(**GIVEN, prototypes=50).fit(X, y).predict(X)
        with get_task_stream(client) as tasks:
            model = RBFRegressor(**GIVEN, prototypes=50, backend="dask").fit(*given)
        assert_allclose(model.predict(given[0]), expected, atol=1e-5)
        assert len({task["worker"] for task in tasks.data if "folded" in str(task["key"])}) == 2

    def test_a_named_scheduler_and_the_logistic_loss(self, client):
        X, y = blobs(2000, classes=3)
        model = RBFClassifier(**GIVEN, prototypes=30, loss="logistic")
        expected = raw_scores(model.fit(X, y), X)
        model.set_params(backend=f"dask:{client.scheduler.address}").fit(X, y)
        assert_allclose(raw_scores(model, X), expected, atol=1e-3)

    def test_a_pass_returns_as_much_for_ten_times_the_rows(self, client):
        def bytes_of_a_pass(n):
            X, y = wave(n)
            with get_task_stream(client) as tasks:
                RBFRegressor(**GIVEN, prototypes=50, backend="dask").fit(da.from_array(X, 500), y)
            folds = [task for task in tasks.data if "folded" in str(task["key"])]
            return sum(task["nbytes"] for task in folds[-2:])

        assert bytes_of_a_pass(20_000) == bytes_of_a_pass(2000) < 2000

    def test_losing_a_worker_changes_nothing(self, client, monkeypatch):
        X, y = wave(3000)
        model = RBFRegressor(**GIVEN, prototypes=50, backend="dask")
        expected, fold, passes = model.fit(X, y).predict(X), ClusterPieces.fold, count()
        before = set(client.nthreads())

        def fold_after_a_loss(*arguments):
            if next(passes) == 2:
                client.cluster.workers[0].process.process.kill()
            return fold(*arguments)

        monkeypatch.setattr(ClusterPieces, "fold", fold_after_a_loss)
        assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-6)
        assert not before <= set(client.nthreads())
