"""Next month's rows: drift within the range, and a refit that checks its calibration."""

import json
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor


def market(rng, n, level=1.0):
    X = pd.DataFrame({"area": rng.lognormal(4.7, 0.35, n), "noise": rng.normal(size=n)})
    X = X.assign(
        town=rng.choice(list("abc"), n, p=[0.6, 0.3, 0.1]), garden=1.0 * (rng.random(n) < 0.9)
    )
    X.loc[rng.random(n) < 0.1, "noise"] = np.nan
    return X, level * (2 * X["area"] + 60 * X["town"].eq("b") + 100 + rng.normal(0, 15, n))


@pytest.fixture(scope="module")
def old():
    return market(np.random.default_rng(1), 800)


@pytest.fixture(scope="module")
def model(old):
    return RBFRegressor(kernel="gaussian", prototypes=60).fit(*old)


def said(work):
    with warnings.catch_warnings(record=True, action="always") as caught:
        work()
    return " ".join(str(own.message) for own in caught)


def coverage(model, X, y):
    return y.between(*model.predict_interval(X).T).mean()


@pytest.mark.parametrize("size", [1, 30, 300])
def test_rows_like_training_seldom_raise_an_alarm(size, model, rng):
    assert sum(rbfit.drift(model, market(rng, size)[0]).has_moved for _ in range(40)) <= 2


def test_a_shift_is_found_measured_and_warned_of(model, old, rng, tmp_path):
    X, _ = market(rng, 300)
    assert not said(lambda: model.predict(X))
    X = X.assign(area=0.7 * X["area"], noise=X["noise"] + 1.5)
    model.save(tmp_path / "m")
    found = rbfit.drift(rbfit.load(tmp_path / "m"), X[X.columns[::-1]])
    assert found.moved == ["area", "noise"]  # by their use, though the second has moved farther
    assert found.columns[0].shift == pytest.approx(ks_2samp(X["area"], old[0]["area"])[0], abs=0.03)
    (own,) = found.predictions
    assert (own.now, own.training) == pytest.approx(
        (model.predict(X).mean(), model.predict(old[0]).mean())
    )
    assert own.has_moved
    assert "Column 'area' is unlike training: of 300 rows" in said(lambda: model.predict(X))


def test_predict_is_quiet_about_an_unused_column_a_grid_and_a_small_batch(model, rng):
    X, _ = market(rng, 400)
    assert not said(lambda: model.predict(X.assign(noise=X["noise"].abs())))
    assert not said(lambda: model.predict(X.assign(area=110.0)))
    assert not said(lambda: model.predict(X.assign(area=0.8 * X["area"])[:50]))


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("town", "c", "are 'c'"),
        ("town", "z", "rarer or new"),
        ("garden", 0.0, "up to 0.5"),
        ("area", np.nan, "gaps"),
    ],
)
def test_levels_ties_and_gaps_move_too(column, value, words, model, rng):
    X, _ = market(rng, 300)
    X.loc[:99, column] = value
    found = rbfit.drift(model, X)
    assert found.moved == [column]
    assert words in found.columns[0].change


def test_the_commonest_of_many_levels_raise_no_alarm_by_their_luck(rng):
    def rows(n):
        return pd.DataFrame(
            {"x": rng.normal(size=n), "shop": [f"s{k}" for k in rng.integers(50, size=n)]}
        )

    for _ in range(5):
        model = RBFRegressor(kernel="linear").fit(X := rows(600), X["x"])
        assert not rbfit.drift(model, rows(3000)).moved
    assert rbfit.drift(model, rows(300).assign(shop="new")).moved == ["shop"]


def test_time_moves_on_without_an_alarm_and_class_weights_raise_none(rng):
    X, y = market(rng, 1200)
    X["day"] = pd.date_range("2020-01-01", periods=len(X))
    model = RBFClassifier(kernel="laplace", class_weight="balanced", order_by=None)
    labels = y + rng.normal(0, 60, len(y)) > 450
    assert not rbfit.drift(model.fit(X[:900], labels[:900]), X[900:]).has_moved


def test_pieces_and_pipelines_give_the_same(model, rng, small_memory):
    X, y = market(rng, 4000)
    whole, lazy = (rbfit.drift(model, own) for own in (X, pl.LazyFrame(X.to_dict("list"))))
    assert whole.columns == lazy.columns
    assert whole.predictions[0].shift == pytest.approx(lazy.predictions[0].shift)
    X = X[["area", "garden"]]
    pipeline = make_pipeline(StandardScaler(), RBFRegressor(kernel="linear")).fit(X, y)
    assert rbfit.drift(pipeline, X.assign(area=0.7 * X["area"])).moved == ["area"]
    why = rbfit.explain(pipeline, X[5:8])
    expected = pd.Series(pipeline.predict(X[5:8]), X.index[5:8])
    pd.testing.assert_series_equal(
        why.base + why.to_frame()[["area", "garden"]].sum(axis=1), expected
    )


def test_a_model_of_an_earlier_release_gets_its_summaries_from_a_refit(model, old):
    earlier = copy(model)
    earlier._model = replace(model._model, usual=replace(model._model.usual, profile=None))
    with pytest.raises(InputError, match=r"pass its rows to rbfit\.refit"):
        rbfit.drift(earlier, old[0])
    assert not rbfit.drift(rbfit.refit(earlier, *old), old[0]).has_moved


def joined(*parts):
    return [pd.concat(own, ignore_index=True) for own in zip(*parts, strict=True)]


def test_more_rows_of_the_same_kind_keep_the_coverage_and_say_nothing(model, old, rng):
    new = rbfit.refit(model, *joined(old, market(rng, 300)))
    assert 0.87 < coverage(new, *market(rng, 3000)) < 0.93


@pytest.mark.parametrize("n_old", [0, 800])
def test_intervals_cover_the_mix_of_prices_that_it_is_given(n_old, model, old, rng):
    rows = joined([part[:n_old] for part in old], market(rng, 500, level=1.3))
    with pytest.warns(RBFitWarning, match="On 500 rows that it never saw.*recalibrated"):
        new = rbfit.refit(model, *rows)
    X, y = joined(market(rng, 5 * n_old), market(rng, 2500, level=1.3))
    assert 0.86 < coverage(new, X, y) < 0.95
    assert np.mean(y < new.predict_quantiles(X, [0.8])[:, 0]) == pytest.approx(0.8, abs=0.06)


def test_far_fewer_rows_are_warned_of(model, rng):
    with pytest.warns(RBFitWarning, match="has 90 rows and the model had 800"):
        new = rbfit.refit(model, *market(rng, 90))
    assert coverage(new, *market(rng, 2000)) > 0.83


def test_a_few_new_rows_that_disagree_are_warned_of(model, old, rng):
    with pytest.warns(RBFitWarning, match="On 12 rows.*refit on them alone"):
        rbfit.refit(model, *joined(old, market(rng, 12, level=2)))


@pytest.mark.parametrize("offset", [None, "known"])
def test_probabilities_follow_a_new_rate(offset, rng):
    def rows(n, intercept):
        X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "known"])
        return X, X.sum(axis=1) + intercept > rng.logistic(size=n)

    model = RBFClassifier(kernel="linear", offset=offset).fit(*(old := rows(1500, -2)))
    with pytest.warns(RBFitWarning, match="to be 'True'.*recalibrated"):
        new = rbfit.refit(model, *joined(old, rows(600, -0.5)))
    X, y = joined(rows(3750, -2), rows(1500, -0.5))
    assert new.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)
    assert np.take_along_axis(new.predict_set(X), 1 * y.to_numpy()[:, None], 1).mean() > 0.86
    if offset:
        assert new.gradient(X[:1])[0, 1] == pytest.approx(1)


def test_rows_that_match_old_ones_by_chance_raise_no_alarm(rng):
    def rows(n):
        X = pd.DataFrame(rng.integers(4, size=(n, 3)), columns=list("abc"))
        return X, X.sum(axis=1) + rng.poisson(3, n)

    model = RBFRegressor(kernel="linear").fit(*(old := rows(1000)))
    assert not said(lambda: rbfit.refit(model, *joined(old, rows(1000))))


def test_the_commands_agree_with_python(run, rng):
    for name, n, level in [("old", 400, 1), ("new", 200, 1.3), ("next", 200, 1.3)]:
        X, y = market(rng, n, level)
        X.assign(price=y).to_csv(name, index=False)
    run("fit old --target price --kernel linear -o m")
    assert json.loads(run("drift m next --json").out)["moved"] == []
    result = run("refit m old new -o m2")
    assert "200 rows" in result.out
    assert "recalibrated" in result.err
    expected = rbfit.compare(rbfit.load("m"), rbfit.load("m2"), X, y)
    found = json.loads(run("compare m m2 next --json").out)
    assert found["difference"]["error"] == pytest.approx(expected.error)
    assert "the second is better" in run("compare m m2 next").out
    assert "m2: About 100% of these test rows" in run("compare m m2 new").err
    assert "would replace" in run("refit m old new -o new", code=2).err
