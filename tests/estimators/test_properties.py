"""Changes to a table that must not change its model."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rbfit

# In deviations of the target. Tuning stops near an optimum, so rounding can move where it stops.
TOLERANCE = {"given": 1e-6, "searched": 1e-3, "learned": 1e-2}
SINGULAR_TOLERANCE = 1e-4  # a few prototypes in one column may be alike to rounding


@dataclass
class Case:
    X: pd.DataFrame
    y: np.ndarray
    parameters: dict
    rng: np.random.Generator

    def fit(self, X, y, weights=None):
        return rbfit.RBFRegressor(**self.parameters).fit(X, y, weights)


def row_order(case):
    order = case.rng.permutation(len(case.y))
    return case.fit(case.X.iloc[order], case.y[order]).predict(case.X)


def column_order(case):
    X = case.X[case.rng.permutation(case.X.columns)]
    return case.fit(X, case.y).predict(case.X)


def units(case):
    X, factor = case.X.copy(), 10 ** case.rng.uniform(-6, 6)
    for name in X.select_dtypes("number"):
        X[name] = (X[name] + case.rng.uniform(-100, 100)) * 10 ** case.rng.uniform(-9, 9)
    return case.fit(X, case.y * factor).predict(X) / factor


def batch_size(case):
    model, step = case.fit(case.X, case.y), case.rng.integers(1, 9)
    return np.concatenate(
        [model.predict(case.X[k : k + step]) for k in range(0, len(case.y), step)]
    )


def saving(case):
    with tempfile.TemporaryDirectory() as folder:
        case.fit(case.X, case.y).save(Path(folder, "m"))
        return rbfit.load(Path(folder, "m")).predict(case.X)


@st.composite
def cases(draw, tuning):
    rng, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(40, 90))
    X = pd.DataFrame(rng.normal(size=(n, draw(st.integers(1, 4))))).add_prefix("x")
    y = np.sin(2 * X["x0"].to_numpy()) + 0.2 * rng.normal(size=n)
    if draw(st.booleans()):
        X["kind"] = rng.choice(list("abc"), n)
        y += X["kind"].eq("a").to_numpy()
    if draw(st.booleans()):
        X.loc[rng.permutation(n)[:4], "x0"] = np.nan
    parameters = {"trend": draw(st.sampled_from(["constant", "linear"]))}
    if tuning != "learned":
        kernel = draw(st.sampled_from(["gaussian", "laplace", "matern32"]))
        parameters |= {"kernel": kernel, "widths": "shared"}
    if tuning == "given":
        parameters["prototypes"] = draw(st.sampled_from(["all", 15]))
        parameters |= {"sigma": draw(st.floats(0.3, 5)), "alpha": draw(st.floats(1e-3, 3))}
    return Case(X, y, parameters, rng)


quickly = settings(max_examples=8, derandomize=True, deadline=None, database=None)


@pytest.mark.slow
@pytest.mark.parametrize("change", [row_order, column_order, units, batch_size, saving])
@pytest.mark.parametrize("tuning", TOLERANCE)
@quickly
@given(data=st.data())
def test_the_predictions_stay(change, tuning, data):
    case = data.draw(cases(tuning))
    expected = case.fit(case.X, case.y).predict(case.X)
    is_singular = case.parameters.get("prototypes") == 15 and case.X.shape[1] == 1
    tolerance = SINGULAR_TOLERANCE if is_singular else TOLERANCE[tuning]
    assert_allclose(change(case), expected, atol=tolerance * case.y.std())


@pytest.mark.slow
@pytest.mark.parametrize("tuning", TOLERANCE)
@quickly
@given(data=st.data())
def test_weights_are_repeats(tuning, data):
    case = data.draw(cases(tuning))
    counts = case.rng.integers(0, 4, len(case.y))
    rows = np.repeat(np.arange(len(counts)), counts)
    assert_allclose(
        case.fit(case.X, case.y, counts).predict(case.X),
        case.fit(case.X.iloc[rows], case.y[rows]).predict(case.X),
        atol=TOLERANCE[tuning] * case.y.std(),
    )
