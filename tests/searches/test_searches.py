import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import blobs, wave
from sklearn.metrics import get_scorer, make_scorer, max_error
from sklearn.model_selection import KFold, cross_val_predict

from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor, progress
from rbfit.compute import resources
from rbfit.ensemble import budget
from rbfit.searches import SEARCHES
from rbfit.searches.space import Axis, SearchSpace


def tuned(**parameters):
    return RBFRegressor(kernel="gaussian", widths="shared", **parameters).fit(*wave(150))


@pytest.mark.slow
@pytest.mark.parametrize("name", SEARCHES)
def test_each_search_comes_close_to_the_grid_and_repeats(name):
    grid, found = tuned(search="grid").cv_results_, tuned(search=name).cv_results_
    assert -found["mean_test_score"].max() < -1.2 * grid["mean_test_score"].max()
    assert len(found["params"]) <= (96 if name == "grid" else 60)
    assert found["params"] == tuned(search=name).cv_results_["params"]


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("name", SEARCHES)
def test_each_search_keeps_to_the_users_candidates(name):
    results = tuned(search=name, sigma=[0.5, 1, 2], alpha=0.1).cv_results_
    assert set(results["param_sigma"]) == {0.5, 1, 2}
    assert set(results["param_alpha"]) == {0.1}


@pytest.mark.parametrize("name", SEARCHES)
def test_each_search_stops_when_time_is_up(name, monkeypatch):
    """The clock stands still until the named search has tried three points."""
    search, tuners = SEARCHES[name], []

    def watched(space):
        tuners.append(space.objective)
        search(space)

    monkeypatch.setitem(SEARCHES, name, watched)
    for module in (resources, budget, progress):
        monkeypatch.setattr(module, "monotonic", lambda: 9 * any(len(t.trials) > 2 for t in tuners))
    with pytest.warns(RBFitWarning, match="time_budget"):
        assert tuned(search=name, time_budget=1).score(*wave(100, seed=1)) > 0.5
    (tuner,) = tuners
    assert 3 <= len(tuner.trials) <= 12  # one σ's row of the grid


class Bowl:
    least = np.inf

    def errors(self, points):
        found = [1 + np.square(np.log(point) - [1.3, -2.2]).sum() for point in points]
        self.least = min(self.least, *found)
        return found


@pytest.mark.slow
def test_searches_that_learn_beat_random_draws_on_a_bowl():
    def mean_excess(name):
        bowls = [Bowl() for _ in range(8)]
        for seed, bowl in enumerate(bowls):
            axes = [Axis("x", np.e, (-9, 9), (0,), (-5, 5), 9)] * 2
            SEARCHES[name](SearchSpace(bowl, axes, np.random.default_rng(seed)))
        return np.mean([bowl.least - 1 for bowl in bowls])

    for name in ("coordinate", "anneal", "genetic", "bayes"):
        assert mean_excess(name) < 0.5 * mean_excess("random"), name


@pytest.mark.parametrize(
    "scoring", ["r2", "neg_mean_absolute_error", make_scorer(max_error, greater_is_better=False)]
)
def test_a_scorer_sees_the_validation_predictions(scoring):
    X, y = wave(80)
    model = RBFRegressor(kernel="gaussian", sigma=1.5, alpha=0.1, cv=KFold(4))
    predicted = cross_val_predict(model, X, y, cv=KFold(4))
    scorer = get_scorer(scoring)
    expected = scorer._sign * scorer._score_func(y, predicted)
    assert_allclose(
        model.set_params(scoring=scoring).fit(X, y).cv_results_["mean_test_score"], expected
    )


@pytest.mark.parametrize("scoring", ["zero_one", "f1_macro", "roc_auc", "neg_log_loss"])
def test_classifiers_tune_on_any_scorer(scoring):
    X, y = blobs(120)
    labels = np.array(["no", "yes"])
    model = RBFClassifier(kernel="gaussian", loss="hinge", scoring=scoring).fit(X, labels[y])
    X_new, y_new = blobs(500, seed=1)
    assert model.score(X_new, labels[y_new]) > 0.8
    best = model.cv_results_["mean_test_score"].max()
    assert -0.6 < best < 0 if scoring == "neg_log_loss" else 0.75 < best < 1


@pytest.mark.parametrize("scoring", ["best", "roc_auc", 3])
def test_a_scorer_that_cannot_judge_is_refused(scoring):
    with pytest.raises(InputError, match="scoring"):
        tuned(scoring=scoring)
