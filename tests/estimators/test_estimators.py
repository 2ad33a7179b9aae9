import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse, wave
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from rbfit import InputError, Radial, RBFClassifier, RBFFeatures, RBFitWarning, RBFRegressor
from rbfit.model.classes import calibrate, signs


@pytest.mark.slow
@parametrize_with_checks([RBFRegressor(), RBFClassifier(), RBFFeatures()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_pipelines_clones_and_cross_validation():
    X, y = wave(300)
    for steps, target in [
        ([RBFRegressor()], y),
        ([RBFClassifier()], y > 0),
        ([RBFFeatures(prototypes=80), Ridge(0.01)], y),
    ]:
        pipeline = clone(make_pipeline(StandardScaler(), *steps))
        assert cross_val_score(pipeline, X, target, cv=3).mean() > 0.75


def test_each_of_many_targets_is_fitted_as_if_alone():
    X, y = wave(60)
    Y = np.c_[y, 1e6 * X[:, 1] ** 2]
    model = RBFRegressor(kernel="gaussian", sigma=1, alpha=0.1, target_transform="standard")
    alone = np.column_stack([clone(model).fit(X, column).predict(X) for column in Y.T])
    assert_allclose(model.fit(X, Y).predict(X), alone, rtol=1e-8)
    assert model.fit(X, Y[:, :1]).predict(X).shape == (60, 1)


def test_features_end_with_the_trend():
    X, _ = wave(20)
    features = RBFFeatures(prototypes=5, trend="linear", scale="standard").fit(X)
    assert_allclose(
        features.transform(X)[:, 5:], np.c_[np.ones(20), StandardScaler().fit_transform(X)]
    )
    assert len(features.get_feature_names_out()) == 9


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"kernel": "rbf"}, "kernel"),
        ({"sigma": -1}, "sigma"),
        ({"alpha": []}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"prototypes": 0}, "prototypes"),
        ({"prototypes": "some"}, "prototypes"),
        ({"prototypes": np.ones((4, 2))}, "prototypes has 2 columns"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0], [999])]}, "cv"),
        ({"memory_budget": "lots"}, "memory_budget"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"kernel": Radial(np.cos), "penalty": "kernel"}, "positive definite"),
        ({"kernel": Radial(np.cos), "precision": "single"}, "single"),
        ({"kernel": Radial(np.sum)}, "one finite number for each"),
    ],
)
def test_bad_parameters_are_refused_by_name(parameters, named):
    with pytest.raises(InputError, match=named):
        RBFRegressor(**parameters).fit(*wave(20))


class TestClassifier:
    def test_labels_scores_and_probabilities_agree(self, rng):
        X, y = rng.normal(size=(45, 2)), np.array(["a", "b", "c"] * 15)
        model, grid = RBFClassifier().fit(X, y), 2 * rng.normal(size=(500, 2))
        for values in (model.predict_proba(grid), model.decision_function(grid)):
            assert_array_equal(model.classes_[values.argmax(axis=1)], model.predict(grid))

    @pytest.mark.slow
    def test_probabilities_are_close_to_the_true_ones(self, rng):
        X = rng.normal(size=(2500, 2))
        truth = expit(2 * X[:, 0] - 1)
        model = RBFClassifier().fit(X[:1500], rng.random(1500) < truth[:1500])
        assert rmse(model.predict_proba(X[1500:])[:, 1], truth[1500:]) < 0.05

    def test_calibration_is_a_logistic_regression_on_the_scores(self, rng):
        scores, weights = rng.normal(size=(400, 1)), rng.random(400)
        y = rng.random(400) < expit(3 * scores[:, 0] + 1)
        link = calibrate(np.arange(2), scores, signs(y, 2), weights, 10**9, with_offset=True)
        peer = LogisticRegression(C=1e12, tol=1e-10).fit(scores, y, weights)
        assert_allclose(link.probabilities(scores), peer.predict_proba(scores), atol=1e-6)

    def test_with_a_named_loss_the_label_is_the_sign_of_the_regression(self):
        X, y = wave(100, noise=1)
        shared = {"kernel": "laplace", "sigma": 2, "alpha": 0.5}
        logits = RBFClassifier(loss="squared", **shared).fit(X, y > 1).decision_function(X)
        raw = RBFRegressor(**shared).fit(X, np.where(y > 1, 1, -1)).predict(X)
        assert logits[0] / raw[0] > 0
        assert_allclose(logits, raw * logits[0] / raw[0])

    @pytest.mark.parametrize("cuts", [[1.0], [-0.5, 1.0]])
    def test_linear_coefficients_give_the_labels(self, cuts):
        X, y = wave(400, noise=0.3)
        model = RBFClassifier(kernel="linear").fit(X, np.digitize(y + X[:, 1], cuts))
        scores = X @ model.coef_.T + model.intercept_
        labels = scores[:, 0] > 0 if len(cuts) == 1 else scores.argmax(axis=1)
        assert_array_equal(labels, model.predict(X))

    def test_class_weights_are_row_weights(self):
        X, y = wave(100, noise=1)
        y = y > 1
        weights = np.where(y, 50 / y.sum(), 50 / (~y).sum())
        expected = RBFClassifier().fit(X, y, weights).predict_proba(X)
        for class_weight in ("balanced", {True: weights.max(), False: weights.min()}):
            model = RBFClassifier(class_weight=class_weight).fit(X, y)
            assert_allclose(model.predict_proba(X), expected, atol=1e-6)

    def test_a_weightless_or_lone_class_keeps_its_column(self):
        X, y = wave(60)
        y = np.r_[2, 3, 3, y[3:] > 0]
        model = RBFClassifier().fit(X, y, sample_weight=y != 3)
        assert model.predict_proba(X).shape == (60, 4)
        assert 3 not in model.predict(X)


class TestNumbers:
    X, y = wave(80)

    def predictions(self, X=X, y=y, weights=None, at=None, **parameters):
        model = RBFRegressor(target_transform="standard", **parameters).fit(X, y, weights)
        return model.predict(X if at is None else at)

    @pytest.mark.slow
    def test_the_units_of_the_target_and_columns_do_not_matter(self):
        expected = self.predictions()
        assert_allclose(self.predictions(y=self.y + 1e6) - 1e6, expected, atol=1e-5)
        assert_allclose(self.predictions(y=self.y * 1e-6) * 1e6, expected, atol=1e-5)
        assert_allclose(self.predictions(X=self.X * [1e-14, 1e200, 1]), expected, atol=1e-5)
        assert_allclose(self.predictions(X=self.X + np.array([1e12, 0, 0])), expected, atol=5e-3)

    @pytest.mark.slow
    def test_the_automatic_target_is_about_as_accurate_in_other_units(self):
        X_new, truth = wave(500, noise=0, seed=1)
        errors = [
            rmse((RBFRegressor().fit(self.X, a * self.y + b).predict(X_new) - b) / a, truth)
            for a, b in [(1, 0), (1, 1e6), (1e-6, 0)]
        ]
        assert_allclose(errors, errors[0], rtol=0.02)

    @pytest.mark.slow
    def test_a_constant_column_is_ignored(self, rng):
        weights = rng.uniform(0.1, 3, 80)
        padded, moved = (np.c_[self.X, np.full(80, value)] for value in (0.1, 7))
        assert_allclose(
            self.predictions(padded, weights=weights, at=moved),
            self.predictions(weights=weights),
            atol=1e-3,  # the descent of the widths magnifies rounding
        )

    def test_a_constant_target_is_that_constant(self):
        assert_array_equal(self.predictions(y=np.full(80, 0.1)), 0.1)

    def test_whole_weights_are_repeated_rows_in_any_order(self, rng):
        counts = rng.integers(0, 4, 80)
        rows = rng.permutation(np.repeat(np.arange(80), counts))
        for parameters in ({}, {"prototypes": 20, "cv": 3}):
            assert_allclose(
                self.predictions(self.X[rows], self.y[rows], at=self.X, **parameters),
                self.predictions(weights=counts, **parameters),
                atol=1e-5,
            )

    def test_the_scale_of_the_weights_does_not_matter(self):
        assert_allclose(self.predictions(weights=np.full(80, 1e10)), self.predictions(), atol=1e-5)

    def test_more_prototypes_than_distinct_rows(self):
        X, y = np.tile(self.X[:10], (20, 1)), np.tile(self.y[:10], 20)
        model = RBFRegressor(kernel="gaussian", sigma=1, alpha=1e-6, prototypes=100).fit(X, y)
        assert model.n_prototypes_ == 10
        assert_allclose(model.predict(X), y, atol=1e-4)

    def test_a_hopeless_system_is_named_and_not_solved(self):
        with pytest.raises(InputError, match="Raise alpha, or lower sigma"):
            self.predictions(kernel="gaussian", sigma=5000, alpha=1e-15)

    def test_a_noiseless_target_is_fitted_closely(self):
        X = np.linspace(0, 6, 200)[:, None]
        predicted = self.predictions(X, np.sin(X[:, 0]), at=X[:-1] + 0.01, kernel="gaussian")
        assert_allclose(predicted, np.sin(X[:-1, 0] + 0.01), atol=1e-4)


class TestPrecision:
    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("n", "alpha", "expected"),
        [(2500, 0.1, "single"), (2500, 1e-6, "double"), (200, 1, "double")],
    )
    def test_single_is_chosen_only_where_it_is_close_enough(self, n, alpha, expected):
        X, y = wave(n, d=8)
        model = RBFRegressor(kernel="gaussian", sigma=2, alpha=alpha).fit(X, y)
        assert model._model.kernels[0].precision == expected
        exact = clone(model).set_params(precision="double").fit(X, y)
        assert_allclose(model.predict(X), exact.predict(X), atol=5e-4 * y.std())

    def test_single_by_request_warns_where_it_is_not(self):
        with pytest.warns(RBFitWarning, match="single precision"):
            RBFRegressor(kernel="gaussian", sigma=9, alpha=1e-8, precision="single").fit(*wave(200))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_forks_workers_and_pickles_agree():
    X, y = wave(9000)
    model = RBFRegressor(kernel="gaussian", n_jobs=2).fit(X[:200], y[:200])
    expected = model.predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.predict, [X] * 8)), [expected] * 8)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(model.predict, [X]).get(60), expected)
    scores = [cross_val_score(model, X[:200], y[:200], cv=2, n_jobs=jobs) for jobs in (1, 2)]
    assert_allclose(*scores)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_seeds_a_fit(generator):
    X, y = wave(60)
    first, again, other = (
        RBFRegressor(
            kernel="gaussian", sigma=1, alpha=1, prototypes=5, random_state=generator(seed)
        )
        .fit(X, y)
        .predict(X)
        for seed in (0, 0, 1)
    )
    assert (first == again).all()
    assert (first != other).any()
