"""Equal inputs: replicates are evidence, and copies are not."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paths import ROOT
from reference import rmse, wave
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut

import rbfit
from rbfit import RBFClassifier, RBFRegressor
from rbfit.tables.columns import as_table
from rbfit.tables.rows import Rows

pytestmark = pytest.mark.filterwarnings("error:The model has no validated skill")


def categories(rng, levels, n):
    """Columns of text, and each row's cell."""
    codes = rng.integers(levels, size=(n, len(levels)))
    X = pd.DataFrame(codes).add_prefix("x").map("level {}".format)
    return X, np.ravel_multi_index(codes.T, levels)


def experiment(rng, levels, n, noise=0.1):
    X, cell = categories(rng, levels, n)
    return X, rng.normal(size=np.prod(levels))[cell] + noise * rng.normal(size=n), cell


def cell_means_error(y, cell, n):
    means = pd.Series(y[:n]).groupby(cell[:n]).mean().reindex(cell[n:]).fillna(y[:n].mean())
    return rmse(means.to_numpy(), y[n:])


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def units(X, y, groups=None):
    return Rows.merge(as_table(X), np.asarray(y, float)[:, None], np.ones(len(y)), groups).n_units


class TestReplicatesOrCopies:
    @pytest.mark.parametrize("columns", [1, 4])
    @pytest.mark.parametrize("times", [2, 3, 10])
    def test_a_continuous_table_that_is_pasted(self, columns, times):
        X, y = wave(100, d=columns)
        for target in (y, y > 0, y.round()):
            assert units(np.tile(X, (times, 1)), np.tile(target, times)) == 100

    def test_a_table_of_categories_that_is_pasted(self, rng):
        X, y, _ = experiment(rng, [3, 4], 100, noise=1)
        for target in (y, y > 0, y.round()):
            assert units(X, target) == units(pd.concat([X, X]), np.tile(target, 2)) == 100

    def test_an_oversampled_class(self):
        X, y = wave(200)
        rows = np.repeat(np.arange(200), np.where(y > 1, 12, 1))
        assert units(X[rows], y[rows] > 1) == 200

    def test_a_few_records_of_a_grid_that_come_twice(self, rng):
        X, y = np.arange(100)[:, None], rng.normal(size=100)
        assert units(np.r_[X, X[:7]], np.r_[y, y[:7]]) == 100

    def test_equal_inputs_with_unlike_targets_are_no_copies(self, rng):
        X, y = wave(100)
        assert units(np.r_[X, X], np.r_[y, y + 0.1 * rng.normal(size=100)]) == 200
        assert units(np.r_[X, np.full((30, 3), -9)], np.r_[y, y[:30]] > 0) == 130

    def test_equal_targets_are_no_sign_where_many_are_unlike(self, rng):
        X, y = wave(100)
        assert units(np.r_[X, X], np.r_[y, y + rng.normal(size=100)] > 0) == 200

    def test_a_block_of_replicates_beside_copies(self):
        X, y = wave(100)
        assert units(np.r_[X, X[:50], np.full((30, 3), -9)], np.r_[y, y[:50], y[:30]] > 0) == 130

    def test_groups_settle_it(self):
        X, y = wave(100)
        assert units(np.r_[X, X], np.r_[y, y], groups=np.arange(200)) == 200
        assert units(np.r_[X, X], np.r_[y, -y], groups=np.arange(200) % 100) == 100

    def test_zeros_among_amounts_are_no_copies(self, rng):
        X, y, _ = experiment(rng, [30], 100, noise=1)
        assert units(X, y.clip(0)) == 100

    def test_columns_that_depend_on_each_other(self, rng):
        shop = rng.integers(40, size=600)
        X = np.c_[shop, shop // 4, shop % 7]
        assert units(X, rng.normal(size=40)[shop] + rng.normal(size=600)) == 600
        assert units(X, rng.integers(2, size=40)[shop]) == 600

    def test_a_price_list(self, rng):
        X, y, _ = experiment(rng, [30], 600, noise=0)
        assert units(X, y) == 600


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "n"),
    [([5], 1500), ([20], 1500), ([100], 1500), ([3, 3], 600), ([100, 2], 1500), ([300], 4500)],
)
def test_cells_are_predicted_as_well_as_by_their_means(rng, levels, n):
    X, y, cell = experiment(rng, levels, n + 3000)
    model = RBFRegressor().fit(X[:n], y[:n])
    assert rmse(model.predict(X[n:]), y[n:]) < 1.1 * cell_means_error(y, cell, n)
    assert 0.86 < coverage(model, X[n:], y[n:]) < 0.94


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "gaussian", "widths": "shared"},
        {"kernel": "linear"},
        {"kernel": "laplace", "cv": 3},
        {"prototypes": 20, "penalty": "l2"},
        {"time_budget": 1e6},
    ],
)
def test_other_models_learn_from_replicates_too(rng, parameters):
    X, y, cell = experiment(rng, [20], 2000)
    model = RBFRegressor(**parameters).fit(X[:400], y[:400])
    assert rmse(model.predict(X[400:]), y[400:]) < 1.1 * cell_means_error(y, cell, 400)
    assert 0.85 < coverage(model, X[400:], y[400:]) < 0.95


def test_numbered_levels_whose_neighbours_are_unlike(rng):
    X = rng.integers([40, 60], size=(4000, 2))
    cell = X @ [60, 1]
    y = rng.normal(size=2400)[cell] + 0.1 * rng.normal(size=4000)
    predicted = RBFRegressor().fit(X[:900], y[:900]).predict(X[900:])
    assert rmse(predicted, y[900:]) < 1.03 * cell_means_error(y, cell, 900)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["auto", "hinge", "logistic"])
def test_xor_has_no_errors(rng, loss):
    X = rng.integers(2, size=(400, 2))
    y = X[:, 0] ^ X[:, 1]
    assert_array_equal(RBFClassifier(loss=loss).fit(X, y).predict(X), y)


@pytest.mark.slow
@pytest.mark.parametrize("levels", [12, 30])
def test_a_class_that_a_level_sets_has_no_errors(rng, levels):
    X, cell = categories(rng, [levels], 400)
    y = rng.permutation(levels)[cell] % 3
    assert_array_equal(RBFClassifier().fit(X, y).predict(X), y)


def test_a_short_sample_of_many_levels_is_no_id(rng):
    X, y, cell = experiment(rng, [100], 2000)
    predicted = RBFRegressor().fit(X[:70], y[:70]).predict(X[70:])
    assert rmse(predicted, y[70:]) < 1.1 * cell_means_error(y, cell, 70)


def test_six_cells_from_the_command_line(run, rng):
    X, y, _ = experiment(rng, [6], 2072, noise=0.3)
    X.assign(y=y)[:72].to_csv("data.csv", index=False)
    summary = json.loads(run("fit data.csv --target y -o m --json").out)
    assert summary["has_skill"]
    assert summary["test"]["error"] < summary["test"]["high"] < 0.6 < summary["baseline"]["error"]
    model = rbfit.load("m")
    assert np.isfinite(model.predict_interval(X)).all()
    assert 0.82 < coverage(model, X[72:], y[72:]) < 0.97
    found = rbfit.diagnose(model, X[:72], y[:72])
    assert (found.verdict, round(found.held_out_error, 1)) == ("good", 0.3)


@pytest.mark.slow
def test_a_block_of_blank_records_falls_on_both_sides(run, rng):
    X = rng.normal(size=(1000, 4)).round(2)
    y = rng.random(1000) < 1 / (1 + np.exp(-2 * X[:, 0]))
    X[:200], y[:200] = -9, rng.random(200) < 0.5
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data", index=False)
    for seed in range(3):
        summary = json.loads(
            run(f"fit data --target y --json --kernel gaussian --random-state {seed}").out
        )
        assert abs(summary["test"]["rows"] - 200) <= 2
        assert 0.72 < summary["metrics"]["roc_auc"]["error"] < 0.88


HELOC = ROOT.parent / "shared" / "data" / "business" / "heloc.csv.gz"


@pytest.mark.slow
@pytest.mark.skipif(not HELOC.exists(), reason="the table is not part of the project")
@pytest.mark.filterwarnings("ignore:-9 stands far")
def test_the_stated_auc_of_a_credit_table_holds(run):
    table = pd.read_csv(HELOC).sample(frac=1, random_state=0)
    table[:2500].to_csv("data", index=False)
    summary = json.loads(run("fit data --target RiskPerformance --json -o m").out)
    model, rest = rbfit.load("m"), table[2500:]
    true = roc_auc_score(rest["RiskPerformance"], model.decision_function(rest))
    assert abs(summary["metrics"]["roc_auc"]["error"] - true) < 0.06
    line = LogisticRegression(C=1e6).fit(
        model.decision_function(rest)[:, None], rest["RiskPerformance"]
    )
    assert 0.8 < line.coef_[0, 0] < 1.25
    rbfit.evaluate(model, rest, "RiskPerformance")  # blank records recur, and were not seen


def test_a_group_for_each_row_makes_equal_rows_replicates(rng):
    X = np.repeat(rng.normal(size=(40, 3)), 4, axis=0)
    y = np.repeat(rng.normal(size=40), 4)
    model = RBFRegressor().fit(X, y, groups=np.arange(160))
    assert rmse(model.predict(X), y) < 0.05


def test_copies_under_new_ids_are_held_out_together(run):
    X, y = wave(100, noise=0.5)
    frame = pd.DataFrame(np.r_[X, X], columns=list("abc")).assign(y=np.r_[y, y], id=range(200))
    frame.to_csv("data.csv", index=False)
    assert json.loads(run("fit data.csv --target y --json").out)["test"]["error"] > 0.4


@pytest.mark.slow
def test_a_table_that_is_pasted_twice_gives_the_same_model():
    X, y = wave(2200, noise=0.4)
    twice = np.r_[:200, :200]
    plain, pasted = (RBFRegressor().fit(X[rows], y[rows]) for rows in (slice(200), twice))
    assert_allclose(pasted.predict_interval(X), plain.predict_interval(X), atol=1e-4)
    assert 0.85 < coverage(pasted, X[200:], y[200:]) < 0.95
    plain, pasted = (RBFClassifier().fit(X[rows], y[rows] > 0) for rows in (slice(200), twice))
    assert_allclose(pasted.predict_proba(X), plain.predict_proba(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [np.r_[:700, :700], np.r_[:700][::-1]], ids=["twice", "reversed"])
def test_intervals_widen_alike_however_the_rows_are_listed(rows):
    X, y = wave(700, noise=0.4)
    plain, listed = (
        RBFRegressor(kernel="gaussian").fit(X[some], y[some]).predict_interval(2 * X)
        for some in (slice(None), rows)
    )
    assert np.ptp(np.diff(plain)) > 0.5
    assert_allclose(listed, plain, atol=1e-4)


@pytest.mark.parametrize("penalty", ["kernel", "l2"])
def test_leaving_out_a_replicate_in_closed_form_equals_a_refit(rng, penalty):
    X = rng.integers(3, size=(30, 2))
    y, weights = X[:, 0] + 0.2 * rng.normal(size=30), rng.uniform(0.5, 2, 30)
    given = {"kernel": "gaussian", "sigma": 1, "alpha": 0.1, "scale": "none", "penalty": penalty}
    given["prototypes"] = "all" if penalty == "kernel" else np.eye(2)
    closed, refitted = (
        RBFRegressor(cv=cv, **given).fit(X, y, weights).cv_results_["mean_test_score"]
        for cv in ("loo", LeaveOneOut())
    )
    assert_allclose(closed, refitted, rtol=1e-9)


def test_with_sigma_and_alpha_given_a_weight_is_a_repeat(rng):
    X, y, _ = experiment(rng, [4, 3], 60, noise=1)
    counts = rng.integers(4, size=60)
    rows, model = np.repeat(np.arange(60), counts), RBFClassifier(sigma=1, alpha=0.5)
    weighted = model.fit(X, y > 0, counts).predict_proba(X)
    assert_allclose(model.fit(X.iloc[rows], y[rows] > 0).predict_proba(X), weighted, atol=1e-7)


def test_the_order_of_replicates_does_not_matter(rng):
    X, y, _ = experiment(rng, [4, 3], 80, noise=0.5)
    order = rng.permutation(80)
    expected = RBFRegressor().fit(X, y).predict_interval(X)
    assert_allclose(RBFRegressor().fit(X.iloc[order], y[order]).predict_interval(X), expected, 1e-4)


@pytest.mark.slow
def test_a_compressed_model_of_replicates_states_its_error(rng):
    X, y, _ = experiment(rng, [3, 3], 2300)
    model = RBFRegressor(kernel="matern32").fit(X[:300], y[:300])
    small = rbfit.compress(model, X[:300], y[:300], 9)
    assert_allclose(small.compression_["error_after"], 0.1, rtol=0.15)
    assert 0.85 < coverage(small, X[300:], y[300:]) < 0.95


@pytest.mark.usefixtures("small_memory")
class TestStreamed:
    @pytest.mark.parametrize("prototypes", ["auto", 9])
    def test_an_experiment(self, rng, prototypes):
        X, y, _ = experiment(rng, [3, 3], 6000)
        frame = pl.DataFrame(X.assign(y=y).to_dict("list"))
        model = RBFRegressor(prototypes=prototypes).fit(frame[:4000].lazy(), "y")
        assert rmse(model.predict(X[4000:]), y[4000:]) < 0.105
        assert 0.86 < coverage(model, X[4000:], y[4000:]) < 0.94

    @pytest.mark.slow
    def test_xor_and_an_experiment_from_the_command_line(self, run, rng):
        X, y, cell = experiment(rng, [2, 2], 4000)
        X.assign(y=y).to_csv("amounts.csv", index=False)
        X.assign(y=np.isin(cell, [1, 2])).to_csv("xor.csv", index=False)
        for name, most in [("amounts", 0.11), ("xor", 0)]:
            test = json.loads(run(f"fit {name}.csv --target y --json").out)["test"]
            assert test["error"] <= most
            assert 500 < test["rows"] < 1000

    @pytest.mark.slow
    @pytest.mark.parametrize("kernel", ["linear", "auto"])
    def test_a_column_that_the_sample_would_miss_is_used(self, kernel):
        X, y = wave(8000, d=2)
        rare = 1.0 * (np.arange(8000) % 2700 == 1000)
        frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "rare": rare, "y": y + 5 * rare})
        model = RBFRegressor(kernel=kernel).fit(frame.lazy(), "y")
        rows = frame.filter(rare > 0)
        assert np.mean(model.predict(rows) - model.predict(rows.with_columns(rare=0.0))) > 2
