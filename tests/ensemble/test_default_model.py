from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse, wave
from scipy.stats import rankdata, zscore

from rbfit import ExpTarget, InputError, RBFitWarning, RBFRegressor, progress
from rbfit.compute import resources
from rbfit.ensemble import blend, budget
from rbfit.likelihoods import LIKELIHOODS
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.model.targets import Identity, Logarithm
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import SCALINGS
from rbfit.tables.table import Table

FIXED = {"kernel": "gaussian", "sigma": 1.5, "alpha": 0.1}


class TestInputs:
    def test_rank_is_the_standardized_rank(self, rng):
        X = rng.lognormal(size=(60, 2)).round(1)
        scaler = SCALINGS["rank"](X, np.ones(60), np.ones(2, bool))
        assert_allclose(scaler(X), zscore(rankdata(X, axis=0)), atol=1e-12)

    @pytest.mark.slow
    @pytest.mark.filterwarnings("ignore:-9999 stands far")
    def test_skew_outliers_and_sentinels_cost_little(self, rng):
        X, y = wave(1400)
        dirty = np.c_[np.exp(3 * X[:, 0]), X[:, 1:]]
        dirty[:400:50, 2], dirty[7, 1] = -9999, 1e9
        clean_error, dirty_error = (
            rmse(RBFRegressor().fit(rows[:400], y[:400]).predict(rows[400:]), y[400:])
            for rows in (X, dirty)
        )
        assert dirty_error < clean_error + 0.1 * y.std()

    @pytest.mark.slow
    def test_a_category_with_many_levels_is_used(self, rng):
        level, x = rng.integers(150, size=2000), rng.normal(size=2000)
        X = pd.DataFrame({"shop": [f"s{i}" for i in level], "x": x})
        y = rng.normal(size=150)[level] + x + 0.2 * rng.normal(size=2000)
        model = RBFRegressor(kernel="matern32").fit(X[:1200], y[:1200])
        assert rmse(model.predict(X[1200:]), y[1200:]) < 0.5

    @pytest.mark.slow
    def test_a_target_coded_column_counts_as_one_for_the_full_metric(self, rng, capsys):
        X = pd.DataFrame(rng.integers(90, size=(1500, 4))).map("level {}".format)
        RBFRegressor(prototypes=20, verbose=True).fit(X, rng.normal(size=1500))
        assert "a full metric" in capsys.readouterr().err

    def test_a_meaningless_category_does_not_leak_the_target(self, rng):
        X, y = wave(1500, noise=0.5)
        X = (
            pd.DataFrame(X)
            .add_prefix("x")
            .assign(shop=[f"s{i}" for i in rng.integers(200, size=1500)])
        )
        model = RBFRegressor(kernel="matern32").fit(X[:600], y[:600])
        assert model.feature_importances_[-1] < 0.02
        assert rmse(model.predict(X[600:]), y[600:]) < 0.56


class TestTargets:
    def test_log_is_smeared_to_the_mean(self, rng):
        X = rng.normal(size=(2000, 1))
        y = np.exp(X[:, 0] / 2 + rng.normal(size=2000))
        grid = np.linspace(-1, 1, 9)[:, None]
        predicted = RBFRegressor(target_transform="log", **FIXED).fit(X, y).predict(grid)
        median = np.exp(RBFRegressor(**FIXED).fit(X, np.log(y)).predict(grid))
        assert_allclose(predicted / median, np.exp(0.5), rtol=0.06)
        assert np.ptp(predicted / median) < 1e-9

    def test_exp_target_fits_the_exponential_and_clips(self):
        X, y = wave(100)
        z = RBFRegressor(**FIXED).fit(X, np.exp(3 * y)).predict(X)
        assert z.min() < 0
        predicted = RBFRegressor(target_transform=ExpTarget(3), **FIXED).fit(X, y + 1000).predict(X)
        assert_allclose(predicted - 1000, np.log(z.clip(np.exp(3 * y.min()))) / 3, atol=1e-7)

    @pytest.mark.slow
    def test_the_log_is_chosen_only_where_it_predicts_better(self, rng):
        X, noise = rng.normal(size=(250, 4)), rng.normal(size=250)
        product = np.exp(X.sum(axis=1) / 2 + 0.02 * noise)
        total = np.exp(X[:, 0]) + np.abs(X[:, 1] + 0.3 * noise)
        chosen = [type(RBFRegressor().fit(X, y)._model.link.transform) for y in (product, total)]
        assert chosen == [Logarithm, Identity]

    def test_log_needs_a_positive_target(self):
        with pytest.raises(InputError, match="positive"):
            RBFRegressor(target_transform="log").fit(*wave(30))


class TestBlend:
    def shares(self, rng, *noises):
        y = rng.normal(size=(300, 1))
        rows = Rows.merge(Table(np.arange(300.0)[:, None]), y, np.ones(300))
        members = [OutOfFold(rows, y + noise * rng.normal(size=y.shape)) for noise in noises]
        return blend.weigh(LIKELIHOODS["regression"]["squared"], members, np.ones(2)).shares

    def test_equals_share_equally_and_a_poor_member_gets_nothing(self, rng):
        assert_allclose(self.shares(rng, 1, 1), 0.5, atol=0.1)
        assert_array_equal(self.shares(rng, 1, 8), [1, 0])

    def test_counts_are_totals_over_the_terms(self):
        X, y = wave(120)
        model = RBFRegressor().fit(X, y)
        assert model.n_prototypes_ == 120 * len(model.sigma_) == 120 * len(model.alpha_)
        assert RBFRegressor(prototypes=40).fit(X, y).n_prototypes_ == 40

    @pytest.mark.slow
    def test_many_rows_bring_warping_and_a_full_metric(self, rng):
        X = rng.normal(size=(3600, 4))
        y = np.sin(2 * (X[:, 0] + X[:, 1])) + (X[:, 2] > 0.7) + 0.1 * rng.normal(size=3600)
        default, plain = (
            rmse(model.fit(X[:2600], y[:2600]).predict(X[2600:]), y[2600:])
            for model in (RBFRegressor(), RBFRegressor(kernel="gaussian", widths="shared"))
        )
        assert default < 0.75 * plain


class TestTimeBudget:
    """On a clock that ticks once whenever it is read, so nothing here depends on the machine."""

    @pytest.fixture
    def clock(self, monkeypatch):
        ticks = count()
        for module in (resources, budget, progress):
            monkeypatch.setattr(module, "monotonic", ticks.__next__)
        return ticks

    @pytest.mark.slow
    def test_an_ample_budget_changes_nothing(self):
        X, y = wave(600)
        timed = RBFRegressor(kernel="laplace", time_budget=1e6).fit(X, y)
        assert_array_equal(timed.predict(X), RBFRegressor(kernel="laplace").fit(X, y).predict(X))

    @pytest.mark.slow
    @pytest.mark.parametrize("ticks", [1, 1500, 3000])
    def test_it_stops_on_time_with_a_usable_model(self, clock, ticks):
        X, y = wave(9000)
        with pytest.warns(RBFitWarning, match="time_budget"):
            model = RBFRegressor(time_budget=ticks, n_jobs=1).fit(X[:8000], y[:8000])
        assert ticks == 1 or ticks <= next(clock) < 1.02 * ticks
        assert rmse(model.predict(X[8000:]), y[8000:]) < 0.3 * y.std()
        assert np.isfinite(model.predict_interval(X[8000:])).all()
