"""Each row meets its own target, and the target means one thing."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs, wave
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import KFold

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor


def line():
    return RBFRegressor(kernel="linear", alpha=1e-9)


@pytest.fixture
def frame(rng):
    x = rng.uniform(1, 9, 300)
    return pd.DataFrame({"k": rng.integers(100, size=300), "x": x, "y": 2 * x})


def test_an_index_in_another_order_is_refused(frame):
    X, y = frame[["x"]], frame["y"].sample(frac=1, random_state=0)
    model = line().fit(X, frame["y"])
    for use in (
        lambda: line().fit(X, y),
        lambda: line().fit(X, frame["y"], sample_weight=y),
        lambda: line().fit({"x": X["x"], "z": y}, frame["y"].to_numpy()),
        lambda: line().fit(dd.from_pandas(X, 1), dd.from_pandas(y, 1, sort=False)),
        lambda: model.score(X, y),
        lambda: rbfit.evaluate(model, X, y),
        lambda: rbfit.refit(model, X, y),
    ):
        with pytest.raises(InputError, match=r"index labels.*y\.loc\[X\.index\].*y\.to_numpy"):
            use()
    assert line().fit(X, y.loc[X.index]).score(X, frame["y"]) > 0.999
    assert line().fit(X.loc[y.index].reset_index(drop=True), y.to_numpy()).coef_ == pytest.approx(2)
    assert model.score(X[:100].set_axis(range(500, 600)), frame["y"][:100]) > 0.999


def grouped(rows):
    return rows.group_by("k").agg(pl.col("x", "y").sum(), n=pl.len())


QUERIES = {
    "group_by": grouped,
    "a sort with ties": lambda rows: grouped(rows).sort("n"),
    "unique": lambda rows: rows.unique("k"),
    "a sample": lambda rows: rows.filter(pl.int_range(pl.len()).shuffle() < 200),
    "a shuffle": lambda rows: rows.sort(pl.int_range(pl.len()).shuffle()),
}


@pytest.mark.filterwarnings("ignore:.*seen in training")
@pytest.mark.parametrize("y_is_lazy", [True, False])
@pytest.mark.parametrize("query", QUERIES)
def test_a_lazy_frame_of_open_order_is_aligned_or_refused(frame, query, y_is_lazy):
    rows, model = QUERIES[query](pl.from_pandas(frame).lazy()), line().fit(frame[["x"]], frame["y"])
    X, y = rows.select("x"), rows.select("y") if y_is_lazy else rows.collect()["y"].to_numpy()
    for miss in (
        lambda: line().fit(X, y).coef_[0] - 2,
        lambda: model.score(X, y) - 1,
        lambda: rbfit.evaluate(model, X, y).error,
    ):
        try:
            found = miss()
        except InputError as refusal:
            found = "fit(frame, 'y')" not in str(refusal)
        assert abs(found) < 1e-5
    assert line().fit(rows.select("x", "y"), "y").coef_ == pytest.approx(2)


def test_a_lazy_frame_of_fixed_order_takes_any_y(frame):
    rows = pl.from_pandas(frame).lazy()
    X = rows.select("x")
    for y in (rows.select("y"), frame["y"], frame["y"].to_numpy()):
        assert line().fit(X, y).score(X, y) == pytest.approx(1)
    assert line().fit(frame[["x"]], rows.select("y")).coef_ == pytest.approx(2)
    assert_allclose(line().fit(X, rows.select("y", "x")).coef_, [[2], [1]])
    with pytest.raises(InputError, match="X has 299 rows"):
        line().fit(X.head(299), rows.select("y"))


def test_a_shuffled_dask_frame_is_scored_on_its_own_targets(frame):
    rows = dd.from_pandas(frame, 7).shuffle("k", shuffle_method="disk")
    model = line().fit(frame[["x"]], frame["y"])
    assert model.score(rows[["x"]], rows["y"]) == pytest.approx(1)


LAZILY = [lambda f: pl.from_pandas(f).lazy(), lambda f: dd.from_pandas(f, 3)]


@pytest.mark.parametrize("lazily", LAZILY)
def test_one_number_weighs_every_lazy_row(frame, lazily):
    model = RBFRegressor(kernel="linear", alpha=100)
    unweighted, weighted = (model.fit(frame, "y", weight).coef_ for weight in (None, 2.5))
    assert not np.allclose(unweighted, weighted)
    assert_allclose(model.fit(lazily(frame), "y", 2.5).coef_, weighted)
    with pytest.raises(InputError, match="none of positive weight"):
        model.fit(lazily(frame), "y", 0)


@pytest.mark.parametrize("lazily", LAZILY)
def test_the_users_splits_count_rows_of_zero_weight(lazily):
    X, y = wave(120)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y, w=1.0 * (np.arange(120) > 44))
    for cv in (KFold(2), [(np.arange(70), np.arange(70, 75))]):
        model = RBFRegressor(kernel="gaussian", sigma=1, alpha=0.1, cv=cv)
        expected = model.fit(rows, "y", "w").cv_results_["mean_test_score"]
        assert_allclose(model.fit(lazily(rows), "y", "w").cv_results_["mean_test_score"], expected)


TIMES = {
    **{unit: lambda d, unit=unit: d.dt.as_unit(unit) for unit in ("s", "ms", "ns")},
    "NumPy": lambda d: d.dt.as_unit("us").to_numpy(),
    "polars": pl.from_pandas,
    "objects": lambda d: list(d.astype(object)),
}


@pytest.mark.filterwarnings("ignore:y is fitted as")
@pytest.mark.parametrize("start", [pd.Timedelta(0), pd.Timestamp(0), pd.Timestamp(0, tz="UTC")])
@pytest.mark.parametrize("form", TIMES)
def test_a_target_of_times_counts_days(frame, form, start):
    X, times = frame[["x"]], start + pd.to_timedelta(frame["y"], "D")
    with pytest.warns(RBFitWarning, match="number of days"):
        model = line().fit(X, y := TIMES[form](times))
    assert_allclose(model.predict([[3]]), 6, atol=1e-4)
    assert model.score(X, y) == pytest.approx(1)
    with pytest.warns(RBFitWarning, match="number of days"):
        assert_allclose(line().fit(pl.from_pandas(X.assign(y=times)).lazy(), "y").coef_, 2, 1e-4)
    gapped = TIMES[form](times.dt.floor("4D").mask(frame.index == 4))
    for estimator in (line(), RBFClassifier()):
        with pytest.raises(InputError, match=r"gap.* row 5"):
            estimator.fit(X, gapped)


LABELS = {
    "pd.cut": lambda y: pd.Series(pd.cut(y, 2)),
    "Decimal": lambda y: pd.Series([Decimal(int(k)) for k in y]),
    "bytes": lambda y: np.array([b"no", b"yes"])[y],
    "StringDType": lambda y: np.array(["no", "yes"], np.dtypes.StringDType())[y],
    "dates": lambda y: pd.Series([datetime.date(2020, 1, 1 + k) for k in y]),
    "datetime64": lambda y: np.datetime64("2020-01-01", "ns") + y * np.timedelta64(1, "D"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_work_throughout_or_are_refused(kind, tmp_path):
    X, y = blobs(60, spread=0.2)
    labels, model = LABELS[kind](y), RBFClassifier(kernel="linear")
    if kind not in ("StringDType", "datetime64"):
        with pytest.raises(InputError, match=r"y\.astype\(str\)"):
            model.fit(X, labels)
        labels = labels.astype(str)
    assert model.fit(X, labels).score(X, labels) == 1
    model.save(tmp_path / "m")
    assert_array_equal(rbfit.load(tmp_path / "m").predict(X), model.predict(X))
    rbfit.export_onnx(model, tmp_path / "m.onnx")


def test_a_scorer_gets_the_weights_that_a_grid_search_gives_it(rng):
    X, y = blobs(90)
    weights, got = rng.integers(1, 3, 90) + 0.5, set()

    def f1(truth, predicted, sample_weight=None):
        got.update([None] if sample_weight is None else sample_weight.round(9))
        return f1_score(truth, predicted)

    def given(scorer, weights=None):
        got.clear()
        model = RBFClassifier(kernel="linear", class_weight={0: 1, 1: 7}, scoring=scorer)
        assert model.fit(X, y, weights).score(X, y) > 0.5
        return got

    assert given(make_scorer(lambda truth, predicted: f1(truth, predicted))) == {None}
    assert given(lambda model, X, truth: f1(truth, model.predict(X))) == {None}
    assert given(make_scorer(f1)) == {None}
    assert given(make_scorer(f1), weights) == {1.5, 2.5}
    with sklearn.config_context(enable_metadata_routing=True):
        assert given(make_scorer(f1).set_score_request(sample_weight=False), weights) == {None}
    with pytest.warns(RBFitWarning, match="takes no sample_weight"):
        given(make_scorer(lambda truth, predicted: f1(truth, predicted)), weights)
