"""The routes for large tables, with their thresholds lowered to fit a test."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, raw_scores, ring, rmse, wave
from sklearn.model_selection import KFold

import rbfit
from rbfit import InputError, RBFClassifier, RBFRegressor
from rbfit.planning import sizing
from rbfit.solvers import recheck

GIVEN = {"kernel": "matern32", "sigma": 1.5, "alpha": 0.05}


def lazily(X, y):
    return pl.DataFrame(X).with_columns(y=y).lazy()


@pytest.mark.usefixtures("small_experts")
class TestLocalExperts:
    def test_they_are_about_as_good_as_one_model_and_have_no_seams(self, tmp_path):
        (X, y), test = wave(3000, d=2), wave(2000, d=2, noise=0, seed=1)
        model = RBFRegressor(**GIVEN).fit(X, y)
        assert len(model._model.kernels[0].gate.levels) >= 12
        whole = RBFRegressor(**GIVEN, prototypes="all").fit(X, y)
        assert rmse(model.predict(test[0]), test[1]) < 1.2 * rmse(whole.predict(test[0]), test[1])
        line = np.linspace([-2, -1], [2, 1.5], 20_000)
        assert np.abs(np.diff(model.predict(line))).max() < 2e-3
        model.save(tmp_path / "m")
        assert_array_equal(rbfit.load(tmp_path / "m").predict(line), model.predict(line))
        assert_allclose(model.predict(line[7:8]), model.predict(line)[7])
        with pytest.raises(InputError, match="Compress"):
            rbfit.export_onnx(model, tmp_path / "m.onnx")

    def test_within_a_cell_it_is_a_fit_to_that_cell(self):
        X, y = wave(1000, d=2)
        model = RBFRegressor(**GIVEN, scale="none").fit(X, y)
        term = model._model.kernels[0]
        cell, rows, shares = next(term.gate.route(X))
        own = np.isin(X[:, 0], term.basis.prototypes[term.gate.prototypes(cell), 0])
        alone = RBFRegressor(**GIVEN, scale="none").fit(X[own], y[own])
        inside = X[rows[shares == 1]]
        assert_allclose(model.predict(inside), alone.predict(inside), atol=1e-8)

    @pytest.mark.slow
    def test_the_default_blends_on_them_with_honest_intervals(self):
        (X, y), (X_new, y_new) = wave(1400), wave(3000, seed=1)
        model = RBFRegressor().fit(X, y)
        low, high = model.predict_interval(X_new).T
        assert model._model.is_local
        assert rmse(model.predict(X_new), y_new) < 0.125
        assert 0.86 < np.mean((low <= y_new) & (y_new <= high)) < 0.95
        assert rbfit.diagnose(model, X, y).verdict == "good"

    @pytest.mark.parametrize("loss", ["logistic", "hinge"])
    def test_other_losses_work_where_a_cell_has_one_class(self, loss):
        model = RBFClassifier(**GIVEN, loss=loss).fit(*ring(2000))
        assert model._model.is_local
        assert model.score(*ring(1000, seed=1)) == 1

    def test_a_budget_keeps_fewer_prototypes(self, monkeypatch):
        monkeypatch.setattr(sizing, "MODEL_SHARE", 3e-5)
        (X, y), test = wave(3000, d=2), wave(1000, d=2, seed=1)
        model = RBFRegressor(**GIVEN, memory_budget="1GB").fit(X, y)
        assert 8 * 5 * model.n_prototypes_ < 1.2 * 3e4
        assert rmse(model.predict(test[0]), test[1]) < 0.13

    @pytest.mark.slow
    @pytest.mark.usefixtures("small_memory")
    def test_streamed_rows_all_become_prototypes(self):
        (X, y), test = wave(5000, d=2), wave(1000, d=2, seed=1)
        model = RBFRegressor(kernel="laplace").fit(lazily(X, y), "y")
        assert len(np.unique(model._model.kernels[0].basis.prototypes, axis=0)) == 5000
        assert rmse(model.predict(test[0]), test[1]) < 0.115


@pytest.mark.usefixtures("small_memory")
class TestStreams:
    def test_nystrom_equals_the_solve_in_memory(self, rng, tmp_path):
        X, y = wave(4000)
        weights = rng.integers(0, 3, 4000)
        weights[:800] = 0
        np.save(tmp_path / "X.npy", X.astype(np.float32))
        mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
        model = RBFRegressor(**GIVEN, prototypes=X[:60], scale="none", trend="linear")
        expected = model.fit(np.array(mapped), y, weights).predict(np.array(mapped))
        assert_allclose(model.fit(mapped, y, weights).predict(mapped), expected, atol=1e-5)

    @pytest.mark.parametrize("classes", [2, 3])
    def test_logistic_nystrom_equals_newtons_method(self, classes):
        X, y = blobs(4000, classes)
        given = {"prototypes": X[:40], "scale": "none", "class_weight": "balanced"}
        model, y = RBFClassifier(**GIVEN, **given, loss="logistic"), np.array(list("abc"))[y]
        expected = raw_scores(model.fit(X, y), X)
        assert_allclose(raw_scores(model.fit(lazily(X, y), "y"), X), expected, atol=1e-3)

    def test_sorted_rows_give_the_model_of_shuffled_ones(self):
        X, y = wave(4000)
        frame = lazily(X, y + (X[:, 1] > 0)).with_columns(side=np.where(X[:, 1] > 0, "up", "down"))
        model = RBFRegressor(kernel="gaussian", widths="shared", prototypes=50)
        shuffled = model.fit(frame, "y").predict(frame)
        assert_allclose(model.fit(frame.sort("side", "y"), "y").predict(frame), shuffled, atol=1e-5)

    def test_a_class_that_the_sample_missed_keeps_its_column(self):
        X, y = blobs(6000)
        y[5] = 7
        model = RBFClassifier(kernel="linear").fit(lazily(X, y), "y")
        assert 2 not in model._training.y
        assert model.classes_.tolist() == [0, 1, 7]

    def test_alpha_is_checked_again_on_all_rows(self, monkeypatch):
        tried, walk = [], recheck.walk
        monkeypatch.setattr(recheck, "walk", lambda f, a, s: tried.append(a) or walk(f, 1e4 * a, s))
        X, y = wave(12_000)
        model = RBFRegressor(kernel="gaussian", sigma=1, prototypes=80).fit(lazily(X, y), "y")
        assert model.alpha_[0] <= 100 * tried[0]

    def test_a_small_lazy_frame_is_an_ordinary_table(self, houses):
        frame = pl.DataFrame(houses.astype(object).where(pd.notna(houses), None).to_dict("list"))
        model = RBFRegressor(kernel="laplace", cv=KFold(3))
        expected = model.fit(frame.drop("price"), frame["price"]).predict(frame)
        assert_array_equal(model.fit(frame.lazy(), "price").predict(frame.lazy()), expected)

    @pytest.mark.parametrize(
        ("parameters", "named"),
        [
            ({"loss": "hinge", "prototypes": 50}, "hinge"),
            ({"penalty": "l1"}, "l1"),
            ({"cv": KFold(3)}, "splitter"),
        ],
    )
    def test_what_needs_all_rows_is_refused_by_name(self, parameters, named):
        with pytest.raises(InputError, match=named):
            RBFClassifier(**parameters).fit(lazily(*blobs(3000)), "y")


def test_the_route_is_stated_before_the_work(capsys):
    RBFRegressor(**GIVEN, verbose=True).fit(*wave(100))
    first = capsys.readouterr().err.splitlines()[0]
    assert "Route: a dense solve, for 100 rows. Expect about" in first
