"""Free text and sparse matrices."""

import json
import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import rbfit
from rbfit import InputError, RBFClassifier, RBFitWarning, RBFRegressor
from rbfit.planning import sizing
from rbfit.tables.columns import as_table
from rbfit.tables.projection import Projection

LATIN = np.array([a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "bdgklmnrst"])
HAN = np.array([chr(0x4E00 + k) for k in range(600)])


def reviews(rng, n, words=LATIN, space=" "):
    """The first 30 words praise and the next 30 blame. A number matters too."""
    drawn = np.where(
        rng.random((n, 15)) < 0.3, rng.integers(60, size=(n, 15)), rng.integers(60, 600, (n, 15))
    )
    X = pd.DataFrame(
        {"text": [space.join(words[row]) for row in drawn], "price": rng.normal(size=n)}
    )
    mood = (drawn < 30).sum(axis=1) - ((drawn >= 30) & (drawn < 60)).sum(axis=1)
    return X, mood + 0.5 * X["price"].to_numpy() + 0.5 * rng.normal(size=n)


def auc(model, X, y):
    return roc_auc_score(y > 0, model.predict_proba(X)[:, 1])


@pytest.fixture(scope="module")
def fitted():
    X, y = reviews(np.random.default_rng(1), 900)
    X["id"] = [f"a{k:x}-{k % 7}" for k in range(len(X))]
    X.loc[::50, "text"] = None
    with pytest.warns(RBFitWarning, match="'id' is left out"):
        return RBFClassifier().fit(X, y > 0), X, y


@pytest.mark.slow
def test_text_predicts_as_well_as_tf_idf_and_its_probabilities_hold(fitted, rng):
    (model, X, y), (new, truth) = fitted, reviews(rng, 2000)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(X["text"].fillna(""), y > 0)
    assert auc(model, new, truth) > 0.97 * auc(peer, new["text"], truth)
    chances = model.predict_proba(new)
    assert abs(chances.max(axis=1).mean() - model.score(new, truth > 0)) < 0.05
    assert np.argsort(model.feature_importances_).tolist() == [2, 1, 0]


def test_the_effect_is_a_ridge_on_the_features(rng):
    X, y = reviews(rng, 200)
    table, weights = as_table(X), rng.uniform(0.5, 1.5, 200)
    coding = Projection.learn(table, 0, weights, y[:, None], n_columns=0)
    coding.write(table, 0, out := np.empty((200, coding.width)))
    counts = HashingVectorizer(ngram_range=(1, 2), alternate_sign=False, norm=None).transform(
        X["text"]
    )
    Z = TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, counts.getnnz(axis=0) > 2])
    peer = Ridge(coding.alpha, solver="svd").fit(Z.toarray(), y, weights / weights.mean())
    assert_allclose(out[:, 0] + np.average(y, weights=weights), peer.predict(Z), atol=2e-3)


@pytest.mark.slow
def test_a_model_of_text_is_saved_refitted_compressed_and_explained(fitted, rng, tmp_path):
    (model, X, y), (new, truth) = fitted, reviews(rng, 300)
    model.save(tmp_path / "m")
    chances = model.predict_proba(new)
    assert_array_equal(
        rbfit.load(tmp_path / "m").predict_proba(pl.from_dict(new.to_dict("list"))), chances
    )
    assert_allclose(model.predict_proba(new[7:8]), chances[7:8], atol=1e-9)
    for other in (rbfit.refit(model, X, y > 0), rbfit.compress(model, X, y > 0, 20)):
        assert auc(other, new, truth) > 0.97 * auc(model, new, truth)
    sizes = np.abs(rbfit.explain(model, new[:20]).contributions).mean(axis=0)
    assert sizes[0] > sizes[1] > sizes[2] == 0


def test_a_few_sparse_rows_that_recur():
    X, y = sparse.eye_array(3, 30_000, k=7).tocsr()[np.arange(60) % 3], [1, 9, 4] * 20
    assert RBFRegressor().fit(X, y).score(X, y) > 0.99


def test_text_that_adds_nothing_is_left_out(rng):
    X, _ = reviews(rng, 800)
    X["echo"] = [
        f"{'very cheap' if p < 0 else 'dear'} {t}"
        for p, t in zip(X["price"], X["text"], strict=True)
    ]
    X["cheap"] = X["price"] < 0
    with pytest.warns(RBFitWarning, match="no gain") as warned:
        RBFRegressor(kernel="linear").fit(X, X["cheap"] + 0.3 * rng.normal(size=800))
    assert len(warned) == 2


def test_a_script_without_spaces_and_several_classes(rng):
    X, y = reviews(rng, 1200, HAN, space="")
    labels = np.digitize(y, [-1, 1])
    model = RBFClassifier(kernel="gaussian").fit(X[["text"]][:900], labels[:900])
    assert model.score(X[900:], labels[900:]) > 0.55


def test_streamed_text_is_left_out_by_name(rng, monkeypatch):
    monkeypatch.setattr(sizing, "sampled_rows", lambda *_: 200)
    X, y = reviews(rng, 400)
    with pytest.warns(RBFitWarning, match="'text' is left out.*memory"):
        RBFRegressor(kernel="linear").fit(pl.LazyFrame(X.assign(y=y).to_dict("list")), "y")


@pytest.mark.slow
def test_a_file_of_reviews(run, rng):
    X, y = reviews(rng, 700)
    X.assign(liked=y > 0).to_csv("r.csv", index=False)
    summary = json.loads(run("fit r.csv --target liked --kernel gaussian -o m --json").out)
    assert summary["read_as"]["text"] == "free text"
    assert summary["metrics"]["roc_auc"]["error"] > 0.8
    assert "unlike" not in run("predict m r.csv").err


@pytest.mark.slow
def test_a_pipeline_from_tf_idf(rng):
    X, y = reviews(rng, 1500)
    ours, peer = (
        make_pipeline(TfidfVectorizer(), model).fit(X["text"][:700], y[:700] > 0)
        for model in (RBFClassifier(), LogisticRegression())
    )
    assert auc(ours, X["text"][700:], y[700:]) > 0.97 * auc(peer, X["text"][700:], y[700:])


def wide(rng, n, n_columns=60_000):
    """A number in large units with a bent effect, beside rare marks that add up."""
    marks = np.c_[rng.integers(40, size=(n, 3)), rng.integers(n_columns - 1, size=(n, 10))]
    places = np.repeat(np.arange(n), 13), marks.ravel()
    X = sparse.coo_array((np.ones(13 * n), places), shape=(n, n_columns - 1))
    income = rng.uniform(1e4, 9e4, (n, 1))
    y = (marks[:, :3] % 2).sum(axis=1) + 2 * np.sin(income[:, 0] / 1e4)
    return sparse.hstack([X, income], format="csr"), y


@pytest.mark.slow
def test_a_wide_matrix_is_never_dense(rng, tmp_path):
    X, y = wide(rng, 1500)
    tracemalloc.start()
    model = RBFRegressor().fit(X[:1000], y[:1000])
    predicted, peak = model.predict(X[1000:]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * X.shape[1] / 2
    assert model.score(X[1000:], y[1000:]) > 0.85
    assert model.n_features_in_ == X.shape[1]
    model.save(tmp_path / "m")
    for rows in (X[1000:1005].tocsc(), sparse.coo_matrix(X[1000:1005]), X[1000:1005].toarray()):
        assert_allclose(rbfit.load(tmp_path / "m").predict(rows), predicted[:5])
    rbfit.export_onnx(model, tmp_path / "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": rows})[0]
    assert_allclose(exported[:, 0], predicted[:5], atol=5e-4 * y.std())  # single precision
    with pytest.raises(InputError, match="60000 features"):
        model.predict(X[:, :50])
    with pytest.raises(InputError, match="sparse"):
        rbfit.explain(model, X[:1])
    with pytest.raises(InputError, match="row 2"):
        model.predict(sparse.vstack([X[:1], X[:1] * np.nan]))
    assert RBFRegressor(prototypes=X[:20]).fit(X[:200], y[:200]).n_prototypes_ == 20
    with pytest.warns(RBFitWarning, match="projected"):
        RBFRegressor(kernel="gaussian", sigma=2).fit(X[:200], y[:200])


@pytest.mark.parametrize(("n_columns", "parameters"), [(12, {}), (400, {"sigma": 20, "alpha": 1})])
def test_a_narrow_matrix_or_a_given_kernel_gives_the_dense_model(n_columns, parameters, rng):
    X = sparse.csr_array(rng.random((80, n_columns)) * (rng.random((80, n_columns)) < 0.08))
    y, model = X.sum(axis=1), RBFRegressor(kernel="gaussian", **parameters)
    assert_array_equal(model.fit(X, y).predict(X), model.fit(X.toarray(), y).predict(X.toarray()))


@pytest.mark.slow
@pytest.mark.parametrize("zero_based", [False, True])
def test_a_wide_libsvm_file_stays_sparse(zero_based, run, rng):
    X, y = wide(rng, 900)
    X = sparse.csr_matrix(X, dtype=float)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    dump_svmlight_file(X[:800], y[:800], "train.svm", zero_based=zero_based)
    dump_svmlight_file(X[800:], y[800:], "test.svm", zero_based=zero_based)
    assert "60,000 sparse numbers" in run("fit train.svm --target 1 -o m --report r.html").out
    assert "sparse" in run("inspect m").out
    assert json.loads(run("evaluate m test.svm --json").out)["error"] < 0.45 * y.std()
    predicted = np.array(run("predict m test.svm").out.split()[1:], float)
    assert_allclose(predicted, rbfit.load("m").predict(X[800:]))
