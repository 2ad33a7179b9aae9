"""The models of the accuracy benchmark. Each takes a split and returns its test predictions."""

import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

import rbfit
from rbfit.members import MEMBERS
from rbfit.members.additive import AdditiveMember
from rbfit.members.kernel import defaults
from rbfit.planning import plan

LEVEL = 0.9


def text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]).columns)


def predictions(model, split, X):
    method = model.predict if split.task == "regression" else model.predict_proba
    return {"prediction": method(X)}


def timed_predictions(model, split, X):
    """With the seconds for 50,000 rows like these."""
    method = model.predict if split.task == "regression" else model.predict_proba
    found, many = method(X), X.sample(50_000, replace=True, random_state=0)
    return {"prediction": found, "predict_seconds": timed(method, many)[1]["fit_seconds"]}


def timed(fit, *arguments, **keywords):
    """The model, and what to add to its results."""
    start = time.perf_counter()
    return fit(*arguments, **keywords), {"fit_seconds": time.perf_counter() - start}


def warm_up():
    """So that no fit of ours is timed on imports and on compiling, as none of a peer's is."""
    X = np.random.default_rng(0).random((6500, 3))
    for rows in (X, X[:300]):
        y = np.floor(4 * rows[:, 0]) + X[::-1, 1][: len(rows)]
        rbfit.RBFRegressor().fit(rows, y).predict(X)


def fit_catboost(task, X, y):
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    model = kind(verbose=False, allow_writing_files=False, cat_features=text_columns(X))
    return model.fit(without_text_gaps(X), y)


def without_text_gaps(X):
    return X.fillna(dict.fromkeys(text_columns(X), "missing"))


def catboost(split):
    model, times = timed(fit_catboost, split.task, split.X_train, split.y_train)
    return predictions(model, split, without_text_gaps(split.X_test)) | times


def bagged_catboost(split):
    """The mean of five models, each stopped early on a fold that it does not train on."""
    regression, X, y = split.task == "regression", without_text_gaps(split.X_train), split.y_train
    kind = CatBoostRegressor if regression else CatBoostClassifier
    folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    settings = {"learning_rate": 0.05, "iterations": 2000, "early_stopping_rounds": 60}
    found, seconds = [], 0.0
    for train, test in folds.split(X, y):
        model = kind(
            **settings, verbose=False, allow_writing_files=False, cat_features=text_columns(X)
        )
        held_out = X.iloc[test], y[test]
        seconds += timed(model.fit, X.iloc[train], y[train], eval_set=held_out)[1]["fit_seconds"]
        found.append(predictions(model, split, without_text_gaps(split.X_test))["prediction"])
    return {"prediction": np.mean(found, axis=0), "fit_seconds": seconds}


def conformal_catboost(split):
    """Split-conformal intervals: four fifths of the training rows fit, one fifth calibrates."""
    cut = 4 * len(split.y_train) // 5
    model = fit_catboost(split.task, split.X_train[:cut], split.y_train[:cut])
    misses = np.abs(model.predict(without_text_gaps(split.X_train[cut:])) - split.y_train[cut:])
    radius = np.sort(misses)[int(np.ceil(LEVEL * (len(misses) + 1))) - 1]
    centre = model.predict(without_text_gaps(split.X_test))
    return {"prediction": centre, "interval": np.c_[centre - radius, centre + radius]}


def lightgbm(split):
    """Text becomes pandas' categories before the clock starts."""
    kind = LGBMRegressor if split.task == "regression" else LGBMClassifier
    texts = text_columns(split.X_train)
    X = split.X_train.astype(dict.fromkeys(texts, "category"))
    X_test = split.X_test.astype(X.dtypes[texts].to_dict())
    X, X_test = (own.set_axis(range(X.shape[1]), axis=1) for own in (X, X_test))  # plain names
    model, times = timed(kind(verbose=-1).fit, X, split.y_train)
    return timed_predictions(model, split, X_test) | times


def chimeraboost(split):
    kind = ChimeraBoostRegressor if split.task == "regression" else ChimeraBoostClassifier
    X, texts = without_text_gaps(split.X_train), text_columns(split.X_train)
    # Its loops are compiled too, and its threads would not survive a fork after warm_up.
    kind(n_estimators=20).fit(X, split.y_train, cat_features=texts or None)
    model, times = timed(kind(random_state=0).fit, X, split.y_train, cat_features=texts or None)
    return predictions(model, split, without_text_gaps(split.X_test)) | times


def hist_boosting(split):
    regression = split.task == "regression"
    kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    categories = dict.fromkeys(text_columns(split.X_train), "category")
    model = kind(random_state=0).fit(split.X_train.astype(categories), split.y_train)
    return predictions(model, split, split.X_test.astype(categories))


def sklearn_rbf(split):
    """SVR or SVC on standardized columns, tuned over 3 C by 4 gamma with 3 folds."""
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text_columns(split.X_train)),
        remainder=make_pipeline(
            SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
        ),
    )
    X, X_test = encoder.fit_transform(split.X_train), encoder.transform(split.X_test)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.1, 0.5, 2.5, 12.5]) / split.X_train.shape[1]}
    if split.task == "regression":
        search = GridSearchCV(SVR(cache_size=2000), grid, cv=3, n_jobs=-1)
        model = TransformedTargetRegressor(search, transformer=StandardScaler())
    else:
        search = GridSearchCV(SVC(cache_size=2000), grid, cv=3, n_jobs=-1, refit=False)
        best = SVC(cache_size=2000, **search.fit(X, split.y_train).best_params_)
        model = CalibratedClassifierCV(best, ensemble=False, n_jobs=-1)
    return predictions(model.fit(X, split.y_train), split, X_test)


def default(split, **parameters):
    kind = rbfit.RBFRegressor if split.task == "regression" else rbfit.RBFClassifier
    if split.task != "regression":
        parameters.pop("target_transform", None)
    # This imports what reads a frame. The threads of polars would not survive a fork after warm_up.
    with warnings.catch_warnings(action="ignore"):
        rbfit.RBFRegressor(kernel="linear").fit(split.X_train[:40], np.arange(40))
    model, times = timed(kind(**parameters).fit, split.X_train, split.y_train)
    result = timed_predictions(model, split, split.X_test) | times
    if split.task == "regression":
        result["interval"] = model.predict_interval(split.X_test, LEVEL)
    return result


def with_constants(module, **constants):
    """The default with a part that has no parameter changed."""

    def contender(split):
        with patch.multiple(module, **constants):
            return default(split)

    return contender


def with_members(**changes):
    members = {name: kind for name, kind in (MEMBERS | changes).items() if kind}

    def contender(split):
        with patch.dict(MEMBERS, members, clear=True):
            return default(split)

    return contender


def with_kernels(**kernels):
    return with_constants(defaults, BLENDED=kernels)


def with_priors(**changes):
    def changed(make, situation):
        learner = make(situation)
        return replace(learner, priors=replace(learner.priors, **changes))

    return with_kernels(**{name: partial(changed, m) for name, m in defaults.BLENDED.items()})


@dataclass(frozen=True)
class WithoutPairs(AdditiveMember):
    max_pairs: int = 0


CONTENDERS = {
    "catboost": catboost,
    "rbfit": default,
    "lightgbm": lightgbm,
    "chimeraboost": chimeraboost,
    "hist_boosting": hist_boosting,
    "sklearn_rbf": sklearn_rbf,
    "conformal_catboost": conformal_catboost,
}

# The default with all the time that it can use, and less one part.
VARIANTS = {
    "ample": partial(default, time_budget=3600),
    "no_widths": partial(default, widths="shared"),
    "no_metric": partial(default, widths="per_column"),
    "no_ranks": partial(default, scale="standard"),
    "no_log": partial(default, target_transform="standard"),
    "no_rough": with_kernels(smooth=defaults.smooth),
    "no_smooth": with_kernels(rough=defaults.rough),
    "no_additive": with_members(additive=None),
    "no_pairs": with_members(additive=WithoutPairs),
    "no_trees": with_members(trees=None),
    "no_matching": with_constants(plan, MAX_MATCHED_ROWS=0),
    "no_broad": with_priors(two_scales=False),
    "no_warping": with_priors(warp_sd=0.0),
    "no_loo": with_priors(criteria=("likelihood", "likelihood")),
}
