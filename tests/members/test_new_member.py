"""A member from outside the library: two classes and one line."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse

import rbfit
from rbfit.arrays import Array
from rbfit.members import MEMBERS
from rbfit.members.member import Candidate, Member, Solved
from rbfit.model.terms import Term


@dataclass(frozen=True, eq=False)
class Wave(Term, tag="wave"):
    """A sine along the first column."""

    frequency: float
    weights: Array

    def __call__(self, X, resources):
        return np.c_[np.ones(len(X)), np.sin(self.frequency * X[:, 0])] @ self.weights


class WaveMember(Member):
    def tune(self, folds, rival, say):
        def at(frequency):
            fits = ((self.fit(frequency, f.problem, 1).terms[0], f.held_out) for f in folds.each)
            return Candidate(frequency, folds.out_of_fold([wave(at.X, None) for wave, at in fits]))

        return min(
            map(at, range(10, 100, 10)), key=lambda c: folds.plan.likelihood.error(c.out_of_fold)
        )

    @classmethod
    def fit(cls, frequency, problem, weight):
        Z = Wave(frequency, np.eye(2))(problem.system.X, None)
        return Solved(
            [Wave(frequency, weight * np.linalg.lstsq(Z, problem.system.y)[0])], frequency
        )


def rows(n, seed, amplitude=1.0):
    """Far too few to a period for any kernel."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 50, (n, 3))
    return X, amplitude * np.sin(70 * X[:, 0]) + 0.1 * rng.normal(size=n)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setitem(MEMBERS, "wave", WaveMember)
    return rbfit.RBFRegressor().fit(*rows(100, seed=0))


def test_it_takes_its_share_of_the_blend(model):
    X, y = rows(500, seed=1)
    assert rmse(model.predict(X), y) < 0.2
    low, high = model.predict_interval(X).T
    assert 0.8 < np.mean((low <= y) & (y <= high)) < 0.99


def test_it_is_saved_and_described(model, run):
    model.save("m")
    X = rows(50, seed=1)[0]
    assert_array_equal(rbfit.load("m").predict(X), model.predict(X))
    assert "wave, 9" in run("inspect m").out


def test_it_is_explained(model):
    X, _ = rows(5, seed=1)
    why = rbfit.explain(model, X)
    assert_allclose(why.base + why.contributions.sum(axis=1), model.predict(X))
    assert_allclose(why.contributions, np.sin(70 * X) * [1, 0, 0], atol=0.25)


def test_it_is_refitted_after_saving_with_its_frequency_held(model, tmp_path):
    model.save(tmp_path / "m")
    again = rbfit.refit(rbfit.load(tmp_path / "m"), *rows(200, seed=2, amplitude=0.8))
    X, y = rows(500, seed=1, amplitude=0.8)
    assert rmse(again.predict(X), y) < 0.14
    assert "wave part" in rbfit.diagnose(model, *rows(100, seed=0)).method


def test_what_its_term_lacks_is_refused_by_name(model, tmp_path):
    with pytest.raises(rbfit.InputError, match="wave term has no gradient"):
        model.gradient(rows(2, seed=1)[0])
    with pytest.raises(rbfit.InputError, match="wave term cannot be exported"):
        rbfit.export_onnx(model, tmp_path / "m.onnx")
