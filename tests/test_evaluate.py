import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor

from rbfit import InputError, evaluate

ZERO = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
ALWAYS_A = DummyClassifier(strategy="constant", constant="a").fit([[0], [0]], ["a", "b"])


def interval(costs, level=0.9):
    return stats.ttest_1samp(costs, 0).confidence_interval(level)


def test_the_interval_is_students(rng):
    y = rng.normal(size=40)
    mse, rmse = evaluate(ZERO, y, y, "mse", level=0.8), evaluate(ZERO, y, y, level=0.8)
    expected = [np.mean(y**2), *interval(y**2, 0.8)]
    assert_allclose([mse.error, mse.low, mse.high], expected)
    assert_allclose([rmse.error, rmse.low, rmse.high], np.sqrt(expected))


def test_a_classifier_is_judged_by_its_mistakes():
    y = np.array(["a"] * 70 + ["b"] * 30)
    result = evaluate(ALWAYS_A, y, y)
    assert result.metric == "zero_one"
    assert_allclose([result.error, result.low, result.high], [0.3, *interval(1.0 * (y == "b"))])


def test_no_mistakes_is_not_certainty():
    result = evaluate(ALWAYS_A, np.zeros(50), ["a"] * 50)
    assert_allclose([result.low, result.high], stats.binomtest(0, 50).proportion_ci(0.9))


def test_groups_weights_and_own_costs(rng):
    y, weights = rng.normal(size=60), rng.random(60)
    grouped = evaluate(ZERO, y, y, lambda y, p: np.abs(y - p), groups=np.arange(60) // 6)
    assert_allclose([grouped.low, grouped.high], interval(np.abs(y).reshape(10, 6).mean(axis=1)))
    weighted = evaluate(ZERO, y, y, "mse", sample_weight=weights)
    assert_allclose(weighted.error, np.average(y**2, weights=weights))


@pytest.mark.parametrize(
    ("model", "y", "options", "named"),
    [
        (ZERO, [1, 2], {"level": 90}, "level"),
        (ZERO, [1, 2], {"metric": "r2"}, "metric"),
        (ZERO, [1], {}, "two test rows"),
        (ALWAYS_A, [0, 1], {}, "labels"),
    ],
)
def test_mistakes_are_named(model, y, options, named):
    with pytest.raises(InputError, match=named):
        evaluate(model, np.zeros(len(y)), y, **options)
