"""Fits on worker processes. There is no default client, unless a test makes one."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from threading import Timer

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, raw_scores, rmse, wave
from sklearn.model_selection import KFold

from rbfit import (
    InputError,
    RBFClassifier,
    RBFitWarning,
    RBFRegressor,
    UnreadableCellWarning,
    refit,
)
from rbfit.compute import cluster as clusters
from rbfit.compute.cluster_pieces import ClusterPieces
from rbfit.planning import sizing
from rbfit.solvers import local, sketch

pytestmark = pytest.mark.slow
GIVEN = {"kernel": "gaussian", "sigma": 1.5, "alpha": 0.05}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, **LOOPBACK) as started:
        yield started


@pytest.fixture
def watcher(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def backend(cluster, watcher, monkeypatch):
    monkeypatch.setattr(sketch, "MIN_ROWS", 0)
    return f"dask:{cluster.scheduler_address}"


def frame(n, **how):
    X, y = wave(n, **how)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def workers_of(tasks, name):
    return {task["worker"] for task in tasks.data if str(task["key"]).startswith(name)}


class TestTheModelIsOneMachines:
    def test_on_a_small_table_with_all_its_members(self, backend, watcher, houses):
        expected = RBFRegressor().fit(houses, "price")
        with get_task_stream(watcher) as tasks:
            model = RBFRegressor(backend=backend).fit(houses, "price")
        assert_allclose(model.predict(houses), expected.predict(houses), rtol=1e-4)
        assert_allclose(model.predict_interval(houses), expected.predict_interval(houses), 1e-3)
        assert len(workers_of(tasks, "learn")) == 2
        assert workers_of(tasks, "validate")
        assert workers_of(tasks, "final_solution")

    @pytest.mark.usefixtures("small_experts")
    def test_on_local_experts(self, backend, watcher):
        X, y = wave(1400, d=2)
        expected = RBFRegressor(kernel="laplace").fit(X, y).predict(X)
        with get_task_stream(watcher) as tasks:
            model = RBFRegressor(kernel="laplace", backend=backend).fit(X, y)
        assert model._model.is_local
        assert_allclose(model.predict(X), expected, atol=1e-4)
        assert len(workers_of(tasks, "solved")) == 2

    def test_by_iteration_from_a_folds_weights(self, backend, monkeypatch):
        monkeypatch.setattr(sizing, "MAX_DENSE_ROWS", 300)
        X, y = wave(3000, d=2)
        here, there = (
            RBFRegressor(kernel="laplace", backend=b).fit(X, y) for b in ("cpu", backend)
        )
        assert_allclose(there.predict(X), here.predict(X), atol=1e-3)

    @pytest.mark.usefixtures("small_experts", "small_memory")
    def test_on_rows_that_are_shuffled_to_their_experts(self, backend, watcher):
        rows = frame(5000, d=2).assign(town=np.arange(5000) % 3).astype({"town": str})
        expected = RBFRegressor().fit(pl.from_pandas(rows).lazy(), "y")
        with get_task_stream(watcher) as tasks:
            model = RBFRegressor(backend=backend).fit(dd.from_pandas(rows, 7), "y")
        assert model.n_prototypes_ == expected.n_prototypes_ > 5000
        assert_allclose(model.predict(rows), expected.predict(rows), atol=1e-3)
        assert workers_of(tasks, "('shuffle")  # whose few tasks a busy scheduler may give to one
        assert len(workers_of(tasks, "piece")) == 2

    @pytest.mark.usefixtures("small_experts", "small_memory")
    def test_with_classes_groups_and_many_levels(self, backend, rng):
        X, y = blobs(4000, classes=3)
        rows = pd.DataFrame(X).add_prefix("x").assign(y=np.array(list("abc"))[y])
        rows = rows.assign(shop=rng.integers(0, 150, 4000).astype(str), site=np.arange(4000) // 10)
        here, there = (
            RBFClassifier(kernel="laplace", backend=b).fit(
                dd.from_pandas(rows, 3), "y", None, "site"
            )
            for b in ("cpu", backend)
        )
        assert_allclose(there.predict_proba(rows), here.predict_proba(rows), atol=1e-3)

    @pytest.mark.parametrize(
        "parameters",
        [
            {"kernel": "thin_plate_spline", "sigma": 1, "alpha": 0},
            {"kernel": "gaussian", "widths": "shared", "cv": KFold(3)},
            {**GIVEN, "penalty": "l1", "prototypes": 30},
            {"kernel": "linear"},
        ],
    )
    def test_with_any_method(self, backend, parameters):
        rows = frame(200)
        expected = RBFRegressor(**parameters).fit(rows, "y").predict(rows)
        model = RBFRegressor(**parameters, backend=backend).fit(dd.from_pandas(rows, 3), "y")
        assert_allclose(model.predict(rows), expected, atol=1e-5)

    def test_by_nystrom_with_the_logistic_loss_and_the_current_client(self, cluster, backend):
        X, y = blobs(2000, classes=3)
        model = RBFClassifier(**GIVEN, prototypes=30, loss="logistic")
        expected = raw_scores(model.fit(X, y), X)
        with Client(cluster) as client, get_task_stream(client) as tasks:
            model.set_params(backend="dask").fit(X, y)
        assert_allclose(raw_scores(model, X), expected, atol=1e-3)
        assert len(workers_of(tasks, "pass")) == 2


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("where", ["cpu", "dask"])
class TestCollections:
    @pytest.mark.parametrize(
        "kind", ["arrays", "named", "one frame", "shuffled", "filtered", "array y", "values"]
    )
    def test_x_and_y_line_up(self, kind, where, backend, tmp_path):
        rows = frame(3000).assign(**{f"spare{k}": k for k in range(8)})
        columns, X = ["x0", "x1", "x2"], rows.to_numpy()[:, :3]
        dd.from_pandas(rows, 16).to_parquet(tmp_path)
        read = dd.read_parquet(tmp_path)
        mixed, some = read.shuffle("x0"), read[read["x0"] > -9]
        given = {
            "arrays": (da.from_array(X, (400, 2)), da.from_array(rows["y"].to_numpy(), 1000)),
            "named": (read[[*columns, "y"]], "y"),
            "one frame": (read[columns], read["y"]),
            "shuffled": (mixed[columns], mixed["y"]),
            "filtered": (some[columns], some["y"]),
            "array y": (read[columns], rows["y"].to_numpy()),
            "values": (read[columns].values, read["y"].values),
        }[kind]
        model = RBFRegressor(**GIVEN, prototypes=X[:50], scale="none")
        expected = model.fit(X, rows["y"]).predict(X)
        model.set_params(backend=backend if where == "dask" else where).fit(*given)
        assert_allclose(model.predict(X), expected, atol=1e-5)
        assert_allclose(model.predict(read[columns]), expected, atol=1e-5)

    def test_faults_are_named(self, where, backend):
        rows = frame(300)
        model = RBFRegressor(**GIVEN, backend=backend if where == "dask" else where)
        with pytest.raises(InputError, match="none of positive weight"):
            model.fit(dd.from_pandas(rows.assign(w=0.0), 3), "y", "w")
        with pytest.raises(InputError, match="300 rows, but what comes with it has 299"):
            model.fit(dd.from_pandas(rows, 3), dd.from_pandas(rows["y"][1:], 2))
        rows.loc[250, "y"] = np.nan
        with pytest.raises(InputError, match="In partition 2"):
            model.fit(dd.from_pandas(rows, 3), "y")


def test_a_model_from_a_cluster_is_refitted_here(backend):
    X, y = wave(200)
    model = RBFRegressor(**GIVEN, backend=backend).fit(X[:100], y[:100])
    found = refit(model, X, y).predict(X)
    assert_allclose(found, refit(model.set_params(backend="cpu"), X, y).predict(X))


class TestPredictions:
    def test_they_wait_until_asked_and_run_on_the_workers(self, backend, tmp_path):
        def noted(part):
            (tmp_path / str(os.getpid())).touch()
            return part

        rows = frame(300)
        model = RBFRegressor(**GIVEN).fit(rows, "y")
        expected = model.predict(rows)
        X = dd.from_pandas(rows, 4).map_partitions(noted, meta=rows[:0])
        found = model.set_params(backend=backend).predict(X)
        assert isinstance(found, da.Array)
        assert not list(tmp_path.iterdir())
        assert_allclose(found.compute(), expected)
        assert list(tmp_path.iterdir())
        assert not (tmp_path / str(os.getpid())).exists()

    def test_scores_and_numpy_take_them(self, backend):
        rows = frame(300)
        model, y = RBFRegressor(**GIVEN).fit(rows, "y"), rows["y"].to_numpy()
        expected, X = model.predict(rows), dd.from_pandas(rows, 4)
        assert_allclose(np.asarray(model.set_params(backend=backend).predict(X)), expected)
        assert_allclose(model.score(X, y), model.score(rows, y))

    def test_every_kind_with_empty_partitions(self, backend):
        rows = frame(300)
        X, kept = dd.from_pandas(rows.reset_index(), 6).query("index > 99"), rows[100:]
        regressor = RBFRegressor(**GIVEN, backend=backend).fit(rows, "y")
        for method in ("predict_interval", "predict_quantiles", "novelty", "gradient"):
            assert_allclose(*(getattr(regressor, method)(own) for own in (X, kept)), atol=1e-7)
        both = zip(*(regressor.predict(own, return_std=True) for own in (X, kept)), strict=True)
        for found, expected in both:
            assert_allclose(found, expected, atol=1e-7)
        labels = np.where(rows["y"] > 0, "high", "low")
        classifier = RBFClassifier(**GIVEN, backend=backend).fit(rows.drop(columns="y"), labels)
        assert_array_equal(classifier.predict(X), classifier.predict(kept))
        assert_array_equal(classifier.predict_set(X, level=0.8), classifier.predict_set(kept, 0.8))
        assert_allclose(classifier.predict_proba(X), classifier.predict_proba(kept))

    def test_a_warning_of_drift_reaches_the_user(self, backend, watcher):
        X, y = wave(300)
        found = RBFRegressor(**GIVEN, backend=backend).fit(X, y).predict(da.from_array(X + 50, 150))
        with pytest.warns(RBFitWarning, match="unlike training"):  # noqa: PT031
            watcher.compute(found).result()
            time.sleep(1)

    def test_a_warning_keeps_its_class_on_the_way(self, backend, watcher):
        model = RBFRegressor(**GIVEN, backend=backend).fit({"a": range(30)}, np.arange(30.0))
        cells = dd.from_pandas(pd.DataFrame({"a": ["1", "abc", "3"]}), npartitions=1)
        with pytest.warns(UnreadableCellWarning, match="abc"):  # noqa: PT031
            watcher.compute(model.predict(cells)).result()
            time.sleep(1)


@pytest.mark.usefixtures("small_experts", "small_memory")
class TestRowsOfTheClient:
    def test_the_scheduler_is_never_given_them(self, backend, monkeypatch):
        sizes, submit = [], clusters.Cluster.submit

        def measured(self, name, function, *given, **options):
            sizes.append(sum(len(own) for own in given if isinstance(own, bytes)))
            return submit(self, name, function, *given, **options)

        monkeypatch.setattr(clusters.Cluster, "submit", measured)
        monkeypatch.setattr(sizing, "sampled_rows", lambda *_: 200)
        rows = pl.from_pandas(frame(14_000))
        RBFRegressor(**GIVEN, backend=backend).fit(rows.lazy(), "y")
        assert sum(sizes) < rows.estimated_size() / 4

    @pytest.mark.parametrize("step", ["_parts", "_solved_region"], ids=["shuffle", "solves"])
    @pytest.mark.parametrize("kind", ["sent", "collection"])
    def test_losing_a_worker_changes_nothing(self, step, kind, backend, monkeypatch, tmp_path):
        rows = frame(5000, d=3)
        X = pl.from_pandas(rows).lazy() if kind == "sent" else dd.from_pandas(rows, 7)
        model, work = RBFRegressor(**GIVEN, backend=backend), getattr(local, step)
        expected = model.fit(X, "y").predict(rows)

        def fatal_once(*given):
            for call in range(3):
                try:
                    (tmp_path / str(call)).touch(exist_ok=False)
                except FileExistsError:
                    continue
                if call == 2:
                    os.kill(os.getpid(), signal.SIGKILL)
                break
            return work(*given)

        monkeypatch.setattr(local, step, fatal_once)
        assert_allclose(model.fit(X, "y").predict(rows), expected, atol=1e-9)
        assert (tmp_path / "2").exists()

    def test_nor_does_losing_one_between_passes(self, cluster, backend, watcher, monkeypatch):
        X, y = wave(8000)
        model = RBFRegressor(**GIVEN, prototypes=50, backend=backend)
        expected, fold, passes = model.fit(X, y).predict(X), ClusterPieces.fold, []
        before = set(watcher.nthreads())

        def fold_after_a_loss(*given):
            passes.append(None)
            if len(passes) == 2:
                cluster.workers[0].process.process.kill()
            return fold(*given)

        monkeypatch.setattr(ClusterPieces, "fold", fold_after_a_loss)
        assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-9)
        assert not before <= set(watcher.nthreads())


class TestNoWorkers:
    @pytest.fixture
    def empty(self):
        with LocalCluster(n_workers=0, **LOOPBACK) as started:
            yield started

    def test_the_fit_says_so_and_goes_on_when_one_comes(self, empty, monkeypatch):
        monkeypatch.setattr(clusters, "QUIET_SECONDS", 0)
        rows, later = frame(2000), Timer(2, empty.scale, [1])
        model = RBFRegressor(**GIVEN, backend=f"dask:{empty.scheduler_address}")
        later.start()
        with pytest.warns(RBFitWarning, match=f"dask worker {empty.scheduler_address}"):
            model.fit(pl.from_pandas(rows).lazy(), "y")
        assert rmse(model.predict(rows), rows["y"]) < 0.15

    def test_a_time_budget_ends_the_wait(self, empty):
        rows = frame(800)
        model = RBFRegressor(**GIVEN, backend=f"dask:{empty.scheduler_address}", time_budget=3)
        with pytest.warns(RBFitWarning) as caught:
            model.fit(rows, "y")
        assert "time_budget ended the fit early" in str(caught[-1].message)
        assert rmse(model.predict(rows), rows["y"]) < 0.3
        with (
            pytest.warns(RBFitWarning, match="no workers"),
            pytest.raises(InputError, match="time_budget ended while the fit waited"),
        ):
            model.fit(dd.from_pandas(rows, 2), "y")


def test_the_command_line_with_a_scheduler_and_workers_of_their_own(tmp_path):
    def start(*words):
        process = subprocess.Popen([*dask, *words, "--host", "127.0.0.1", "--no-dashboard"])
        stack.callback(process.wait)
        stack.callback(process.kill)

    def fit(name, *flags):
        command = [sys.executable, "-m", "rbfit", "fit", tmp_path / name, *flags]
        given = "--target y --kernel matern32 --sigma 1.5 --alpha 0.05 --memory-budget 20MB --json"
        return json.loads(subprocess.check_output([*command, *given.split()]))["test"]["error"]

    rows, dask = frame(20_000, d=2), [sys.executable, "-m", "dask"]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    with ExitStack() as stack:
        notice = tmp_path / "scheduler.json"
        start(
            "scheduler",
            "--port",
            "0",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            notice,
        )
        for _ in range(2):
            start("worker", "--scheduler-file", notice, "--nthreads", "1", "--no-nanny")
        with Client(scheduler_file=str(notice), set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            for name in ("rows.csv", "rows.parquet"):
                with get_task_stream(client) as tasks:
                    found = fit(name, "--backend", f"dask:{client.scheduler.address}")
                assert workers_of(tasks, "piece")
                assert found == pytest.approx(fit(name), rel=1e-6)
