import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import wave
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor

import rbfit
from rbfit import InputError, RBFitWarning, RBFRegressor, compare, evaluate
from rbfit.assess.scores import Evaluator

ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
ALWAYS_A = DummyClassifier(strategy="constant", constant="a").fit([[0], [0]], ["a", "b"])


def interval(costs, level=0.9):
    return stats.ttest_1samp(costs, 0).confidence_interval(level)


def test_the_interval_is_students(rng):
    y = rng.normal(size=40)
    mse, rmse = (evaluate(ZERO, y, y, name, 0.8, method="t") for name in ("mse", "auto"))
    expected = [np.mean(y**2), *interval(y**2, 0.8)]
    assert_allclose([mse.error, mse.low, mse.high], expected)
    assert_allclose([rmse.error, rmse.low, rmse.high], np.sqrt(expected))


def test_a_classifier_is_judged_by_its_mistakes():
    y = np.array(["a"] * 70 + ["b"] * 30)
    result = evaluate(ALWAYS_A, y, y, method="t")
    assert result.metric == "zero_one"
    assert_allclose([result.error, result.low, result.high], [0.3, *interval(1.0 * (y == "b"))])


def test_no_mistakes_is_not_certainty():
    result = evaluate(ALWAYS_A, np.zeros(50), ["a"] * 50)
    assert_allclose([result.low, result.high], stats.binomtest(0, 50).proportion_ci(0.9))


def test_groups_weights_and_own_costs(rng):
    y, weights = rng.normal(size=60), rng.random(60)
    grouped = evaluate(
        ZERO, y, y, lambda y, p: np.abs(y - p), groups=np.arange(60) // 6, method="t"
    )
    assert_allclose([grouped.low, grouped.high], interval(np.abs(y).reshape(10, 6).mean(axis=1)))
    weighted = evaluate(ZERO, y, y, "mse", sample_weight=weights)
    assert_allclose(weighted.error, np.average(y**2, weights=weights))


@pytest.mark.parametrize(
    ("model", "y", "options", "named"),
    [
        (ZERO, [1, 2], {"level": 90}, "level"),
        (ZERO, [1, 2], {"metric": "r3"}, "metric"),
        (ZERO, [1, 2], {"method": "z"}, "method"),
        (ALWAYS_A, [0, 1], {}, "labels"),
    ],
)
def test_mistakes_are_named(model, y, options, named):
    with pytest.raises(InputError, match=named):
        evaluate(model, np.zeros(len(y)), y, **options)


def test_few_mistakes_get_the_exact_interval_and_one_row_none():
    result = evaluate(ALWAYS_A, np.zeros(50), ["a"] * 48 + ["b"] * 2)
    assert_allclose([result.low, result.high], stats.binomtest(2, 50).proportion_ci(0.9))
    alone = evaluate(ZERO, [0], [3.0])
    assert (alone.error, alone.low, alone.high) == (3, 0, np.inf)


def test_the_factor_for_a_thousand_rows(rng):
    y = rng.normal(size=1000)
    result = evaluate(ZERO, y, y, "mse", method="t")
    assert round((result.high - result.error) / stats.sem(y**2), 3) == 1.646


@pytest.mark.parametrize("groups", [None, np.arange(1000) // 20], ids=["rows", "groups"])
def test_intervals_hold_the_true_error(rng, groups):
    def holds():
        y = rng.normal(size=1000)
        if groups is not None:
            y = 0.8 * y + 0.6 * rng.normal(size=50)[groups]
        result = Evaluator(y, groups=groups).score(np.zeros(1000), "rmse")
        return result.low <= 1 <= result.high

    assert 0.87 <= np.mean([holds() for _ in range(2000)]) <= 0.93


@pytest.mark.parametrize("n", [30, 200, 1000])
def test_intervals_allow_for_rare_large_errors(rng, n):
    found = [evaluate(ZERO, y, y, "mse") for y in rng.standard_t(3, (1500, n))]
    assert np.mean([result.low <= 3 <= result.high for result in found]) > 0.76


def test_the_far_end_is_halls(rng):
    costs = rng.exponential(size=50)
    result, plain = (evaluate(ZERO, costs, costs, "mae", method=m) for m in ("auto", "t"))
    a, T = stats.skew(costs) / 3 / 50**0.5, (result.error - result.high) / stats.sem(costs)
    assert_allclose(T + a * T**2 + a**2 * T**3 / 3 + a / 2, stats.t.ppf(0.05, 49))
    assert result.low == plain.low


def test_a_regressor_with_empty_classes_is_no_classifier(rng):
    like_catboost, y = DummyRegressor().fit([[0]], [0]), rng.normal(size=50)
    like_catboost.classes_ = np.array([])
    assert evaluate(like_catboost, y, y) == evaluate(ZERO, y, y)
    assert compare(like_catboost, ZERO, y, y).metric == "mse"


def test_compare_is_the_paired_t_interval(rng):
    y = rng.normal(0.5, 1, size=200)
    half = DummyRegressor(strategy="constant", constant=0.5).fit([[0]], [0])
    result = compare(half, ZERO, y, y, method="t")
    paired = stats.ttest_rel((y - 0.5) ** 2, y**2).confidence_interval(0.9)
    assert_allclose([result.low, result.high], paired)
    assert (result.metric, result.significant) == ("mse", True)
    assert "first is better" in str(result)
    same = compare(ALWAYS_A, ALWAYS_A, y, ["a"] * 200)
    assert same.low < 0 < same.high
    assert not same.significant


@pytest.mark.parametrize("n", [200, 20_000])
def test_training_rows_are_recognized_after_saving(n, tmp_path):
    X, y = wave(2 * n)
    RBFRegressor(kernel="linear").fit(X[:n], y[:n]).save(tmp_path / "m")
    model = rbfit.load(tmp_path / "m")
    evaluate(model, X[n:], y[n:])
    with pytest.warns(RBFitWarning, match=r"About (4[7-9]|5[0-3])% .* seen in training"):
        evaluate(model, X, y)


def test_rows_that_repeat_by_nature_are_no_alarm(rng):
    X = rng.integers(0, 12, size=(1200, 3))
    y = X.sum(axis=1)
    model = RBFRegressor(kernel="linear").fit(X[:600], y[:600])
    evaluate(model, X[600:], y[600:])
    with pytest.warns(RBFitWarning, match="seen in training"):
        evaluate(model, X[:600], y[:600])
