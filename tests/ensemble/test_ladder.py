"""The default pays for a rung only where it earns, and a time budget stops on the same rungs."""

from collections import Counter
from itertools import count

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse, wave
from scipy.special import expit
from sklearn.metrics import log_loss

import rbfit
from rbfit import RBFClassifier, RBFitWarning, RBFRegressor, progress
from rbfit.compute import resources
from rbfit.compute.resources import Resources
from rbfit.compute.splitting import Splitter
from rbfit.ensemble import budget
from rbfit.members import MEMBERS
from rbfit.members.trees import TreesMember
from rbfit.model.terms import Trees


def noisy(n, seed=0):
    """A sum of simple effects, under noise of deviation 1."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 4))
    truth = 0.6 * X[:, 0] + np.abs(X[:, 1])
    return X, truth + rng.normal(size=n), truth


def prototypes(model):
    return {term.n_prototypes for term in model._model.kernels}


@pytest.fixture(scope="module")
def small():
    return RBFRegressor().fit(*noisy(2000)[:2])


class TestWhereKernelsAddLittle:
    def test_they_keep_few_prototypes_and_the_model_is_accurate(self, small):
        X, y, truth = noisy(3000, seed=1)
        assert prototypes(small) == {256}
        assert rmse(small.predict(X), truth) < 0.15
        low, high = small.predict_interval(X).T
        assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.94
        near, far = small.predict([[0] * 4, [30] * 4], return_std=True)[1]
        assert 0 < near < far

    def test_learning_ends_early(self, capsys):
        X, _, truth = noisy(1500)
        y = np.random.default_rng(1).random(1500) < expit(truth - 1)
        model = RBFClassifier(verbose=True).fit(X, y)
        said = capsys.readouterr().err
        assert "With all members, the validation loss is 0." in said
        assert "fully tuned" not in said
        X, _, truth = noisy(4000, seed=1)
        y, best = np.random.default_rng(2).random(4000) < expit(truth - 1), expit(truth - 1)
        assert log_loss(y, model.predict_proba(X)) < 1.02 * log_loss(y, best)

    @pytest.mark.filterwarnings("ignore::rbfit.RBFitWarning")
    @pytest.mark.parametrize("rows", ["more", "few"])
    def test_a_refit_of_the_saved_model_keeps_that_count(self, small, tmp_path, rows):
        small.save(tmp_path / "m")
        X, y, _ = noisy(200 if rows == "few" else 4000, seed=2)
        again = rbfit.refit(rbfit.load(tmp_path / "m"), X, y)
        assert prototypes(again) == {min(256, len(y))}
        X, _, truth = noisy(500, seed=1)
        assert rmse(again.predict(X), truth) < (0.4 if rows == "few" else 0.15)

    @pytest.mark.slow
    def test_it_is_diagnosed_explained_and_compressed(self, small):
        X, y, _ = noisy(2000)
        assert 0.95 < rbfit.diagnose(small, X, y).held_out_error < 1.1
        why = rbfit.explain(small, X[:5])
        assert_allclose(why.base + why.contributions.sum(axis=1), small.predict(X[:5]))
        assert rmse(rbfit.compress(small, X, y, 30).predict(X), small.predict(X)) < 0.1


@pytest.mark.slow
def test_fine_structure_gets_every_row(rng):
    X = rng.uniform(0, 1, (2500, 3))
    truth = np.sin(25 * X[:, 0] + 25 * X[:, 1]) * np.cos(20 * X[:, 0] - 20 * X[:, 1])
    y = truth + 0.6 * rng.normal(size=2500)
    model = RBFRegressor().fit(X[:2000], y[:2000])
    assert rmse(model.predict(X[2000:]), truth[2000:]) < 0.35


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_function_with_noise_gets_a_smooth_model(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 6, (300, 1))
    model = RBFRegressor().fit(X, np.sin(X[:, 0]) + 0.2 * rng.normal(size=300))
    line = np.linspace(0.3, 5.7, 500)[:, None]
    assert np.count_nonzero(np.diff(np.sign(np.diff(model.predict(line))))) == 2
    differences = (model.predict(line + 0.03) - model.predict(line - 0.03)) / 0.06
    assert_allclose(model.gradient(line)[:, 0], differences, atol=0.005)


class TestTimeBudget:
    """On a clock that ticks once whenever it is read, so nothing here depends on the machine."""

    @pytest.fixture(autouse=True)
    def clock(self, monkeypatch):
        ticks = count()
        for module in (resources, budget, progress):
            monkeypatch.setattr(module, "monotonic", ticks.__next__)
        return ticks

    def test_the_first_model_has_learned_from_all_rows(self, rng):
        X = rng.uniform(size=(7000, 5))
        y = 1.0 * (X[:, 0] > 0.5) * (np.abs(X[:, 1] - 0.3) < 0.05) + 0.05 * rng.normal(size=7000)
        with pytest.warns(RBFitWarning, match="More time may give a better model"):
            model = RBFRegressor(time_budget=1, n_jobs=1).fit(X[:6000], y[:6000])
        assert rmse(model.predict(X[6000:]), y[6000:]) < 0.065
        low, high = model.predict_interval(X[6000:]).T
        assert 0.85 < np.mean((low <= y[6000:]) & (y[6000:] <= high)) < 0.95

    @pytest.mark.slow
    @pytest.mark.filterwarnings("ignore:time_budget")
    def test_on_a_stream(self, small_memory, small_experts):
        (X, y, _), (X_new, _, truth) = noisy(3000), noisy(500, seed=1)
        models = (RBFRegressor(time_budget=ticks) for ticks in (1, 1e9, None))
        first, ample, usual = (
            rmse(model.fit(pl.DataFrame(X).lazy(), y).predict(pl.DataFrame(X_new)), truth)
            for model in models
        )
        assert ample < 1.1 * usual < first < 0.35

    @pytest.mark.slow
    @pytest.mark.filterwarnings("ignore:time_budget")
    def test_it_stops_on_time_and_more_time_is_no_worse(self, clock):
        (X, y), errors = wave(3500, noise=0.3), []
        for ticks in (1, 4000, 8000, 16_000, 1e9):
            start = next(clock)
            model = RBFRegressor(time_budget=ticks, n_jobs=1).fit(X[:1500], y[:1500])
            assert ticks == 1 or next(clock) - start < 1.02 * ticks
            errors.append(rmse(model.predict(X[1500:]), y[1500:]))
        assert (np.diff(errors) < 0.01 * errors[0]).all()
        assert errors[-1] < 0.97 * errors[0]

    @pytest.mark.slow
    def test_an_ample_budget_climbs_further_and_solves_no_member_twice(self, monkeypatch, capsys):
        solved, fit = Counter(), MEMBERS["trees"].fit

        def counted(chosen, problem, weight):
            solved[chosen] += 1
            return fit(chosen, problem, weight)

        monkeypatch.setattr(TreesMember, "fit", staticmethod(counted))
        X, y, _ = noisy(1200)
        model = RBFClassifier(time_budget=1e9, verbose=True).fit(X, y + 2 * (X[:, 2] > 1) > 1.5)
        said = capsys.readouterr().err
        assert said.index("With all members") < said.index("fully tuned") < said.index("With more")
        assert set(solved.values()) == {1}
        again = rbfit.refit(model, X, y + 2 * (X[:, 2] > 1) > 1.5)
        assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=0.01)


class TestTreeLoops:
    def test_a_greedy_split_explains_the_most_squares(self, rng):
        bins = rng.integers(40, size=(3, 200)).astype(np.uint8)
        gradient = rng.normal(size=(2, 200)) + (bins[1] > 36)

        def gain(split):
            first = bins[split[0]] <= split[1]
            sides = [gradient[:, side] for side in (first, ~first)]
            is_heavy = min(side.shape[1] for side in sides) >= 10
            return is_heavy and sum(np.square(s.sum(axis=1)).sum() / s.shape[1] for s in sides)

        split = Splitter(bins.T, np.ones(200), 2, 1, np.zeros(3), is_greedy=True)
        assert_array_equal(split(gradient.T, 1, 3, 9.7, rng)[0], max(np.ndindex(3, 39), key=gain))

    def test_rounding_does_not_choose_among_equal_splits(self, rng):
        """It differs among processors."""
        for seed in range(50):
            flag, gradient = rng.random(200) < 0.3, rng.normal(size=(200, 3))
            split = Splitter(np.c_[flag, ~flag], np.ones(200), 3, 1, np.zeros(2), is_greedy=False)
            chosen = [
                split(factor * gradient, 1, 2, 2.7, np.random.default_rng(seed))[0, 0]
                for factor in (1, 1 + 1e-9, 3)
            ]
            assert len(set(chosen)) == 1

    @pytest.mark.parametrize("depth", [1, 4])
    def test_compiled_scores_are_numpys(self, rng, depth):
        shape = 7, 2**depth - 1
        splits = rng.integers(3, size=shape), rng.normal(size=shape)
        trees = Trees(*splits, rng.normal(size=(7, 2**depth, 2)), 0.1, 1.0)
        X = rng.normal(size=(300, 3))
        assert_allclose(trees(X, Resources()), trees(X, Resources(compiles=False)), atol=1e-14)
