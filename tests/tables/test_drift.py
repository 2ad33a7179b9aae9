"""`predict` names a column that is unlike training, and is quiet otherwise."""

import numpy as np
import pandas as pd
import pytest

from rbfit import RBFitWarning, RBFRegressor, drift, load

pytestmark = pytest.mark.filterwarnings("error:Column .* is unlike training")


def rows(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": rng.normal(170, 10, n),
            "amount": rng.lognormal(0, 2, n),
            "sparse": np.where(rng.random(n) < 0.3, np.nan, rng.random(n)),
            "member": rng.choice(["yes", "no"], n),
            "shop": [f"s{k}" for k in rng.zipf(1.7, n)],
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 400, n), "D"),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    X, path = rows(600, 0), tmp_path_factory.mktemp("drift") / "m"
    RBFRegressor(kernel="laplace", sigma=5, alpha=1).fit(X, X["size"]).save(path)
    return load(path)


@pytest.mark.parametrize("n", [1, 50])
@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("size", np.nan, "are gaps"),
        ("size", 1700, "outside the training range, such as 1700"),
        ("member", True, "does not know, such as 'True'"),
        ("day", pd.Timestamp("1970-01-20"), "before the training dates, such as 1970-01-20"),
    ],
)
def test_it_names_the_column_the_count_and_an_example(model, n, column, cell, words):
    with pytest.warns(RBFitWarning, match=f"'{column}' is unlike training: {n} of {n} .*{words}"):
        model.predict(rows(n, 1).assign(**{column: cell}))


def test_what_training_had_counts_only_when_it_is_far_more_common(model):
    X = rows(200, 1)
    model.predict(X[:1].assign(shop="new", sparse=np.nan))
    for column, cell in [("shop", "new"), ("sparse", np.nan)]:
        with pytest.warns(RBFitWarning, match=f"'{column}' is unlike training"):
            model.predict(X.assign(**{column: cell}))


def test_it_is_quiet_on_like_rows_and_on_a_forecast(model):
    X = rows(10_000, 2)
    for batch in [
        X,
        *(X[k : k + 100] for k in range(0, 3000, 100)),
        *(X[k : k + 1] for k in range(50)),
    ]:
        assert np.isfinite(model.predict(batch)).all()
    model.predict(X.assign(day=X["day"] + pd.Timedelta(days=10)))


@pytest.mark.parametrize("constant", [0.0, 0.3, -2e9])
def test_a_column_that_was_constant_moves_when_it_is_no_longer(constant, rng, tmp_path):
    a, change = rng.normal(size=300), rng.uniform(5, 15, 300) * max(1, abs(constant) / 1000)
    model = RBFRegressor(kernel="gaussian", sigma=1, alpha=1)
    model.fit({"a": a, "discount": np.full(300, constant)}, 3 * a + rng.normal(size=300))
    model.save(tmp_path / "m")
    model = load(tmp_path / "m")
    for same in (np.full(300, constant), np.full(300, constant, np.float32)):
        assert not drift(model, {"a": a, "discount": same}).has_moved
    for sign, words in [(1, "0% are up to"), (-1, "100% are below the training range")]:
        result = drift(model, {"a": a, "discount": constant + sign * change})
        assert result.moved == ["discount"]
        assert result.columns[0].shift == 1
        assert result.columns[0].change.startswith(words)
