import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import rmse

from rbfit import InputError, RBFitWarning, RBFRegressor
from rbfit.tables.frames import raw_table
from rbfit.tables.table import Table


@pytest.fixture
def fitted(houses):
    X = houses.drop(columns="price")
    return RBFRegressor().fit(X, houses["price"]), X


def as_objects(frame):
    return frame.astype(object).where(frame.notna(), None)


CONTAINERS = {
    "polars": lambda frame: pl.DataFrame(as_objects(frame).to_dict("list")),
    "categorical": lambda frame: frame.astype({"town": "category"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": as_objects,
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
    "numbered columns": lambda frame: frame.set_axis(range(3), axis=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(houses, fitted, container):
    model, X = fitted
    other = CONTAINERS[container](X)
    assert rmse(model.predict(X), houses["price"]) < 0.15 * houses["price"].std()
    assert_allclose(model.predict(other), model.predict(X))
    assert_allclose(RBFRegressor().fit(other, houses["price"]).predict(other), model.predict(X))


@pytest.mark.slow
def test_columns_are_found_by_name(fitted):
    model, X = fitted
    assert_array_equal(model.predict(X.iloc[:, ::-1].assign(extra=np.inf)), model.predict(X))
    with pytest.raises(InputError, match=r"lacks.*age"):
        model.predict(X.drop(columns="age"))


@pytest.mark.slow
def test_a_row_is_predicted_alike_in_any_batch(fitted):
    model, X = fitted
    alone = [model.predict(X.iloc[[row]])[0] for row in range(45)]
    assert_allclose(alone, model.predict(X)[:45])


@pytest.mark.slow
def test_new_levels_and_new_gaps_get_ordinary_predictions(houses, fitted):
    model, X = fitted
    predicted = model.predict(X.assign(town="Elsewhere", area=np.nan))
    assert houses["price"].min() < predicted.min() < predicted.max() < houses["price"].max()


def test_levels_that_look_like_numbers_stay_levels():
    X = pd.DataFrame({"doors": ["02", "4", "more"] * 5, "x": np.arange(15) // 3})
    model = RBFRegressor().fit(X, [1, 5, 9] * 5)
    assert_allclose(model.predict(pd.DataFrame({"doors": [2, 4], "x": 1})), [1, 5], atol=0.1)


def test_dates_are_times():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60)})
    y = np.sin(np.arange(60) / 8)
    assert rmse(RBFRegressor().fit(days[::2], y[::2]).predict(days), y) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    "extra", [{"note": [f"sold to {i}" for i in range(160)]}, {"house_id": range(160)}]
)
def test_an_id_is_left_out_with_a_notice(houses, fitted, extra):
    model, X = fitted
    with pytest.warns(RBFitWarning, match=f"{next(iter(extra))}.*left out"):
        with_id = RBFRegressor().fit(X.assign(**extra), houses["price"])
    assert_allclose(with_id.predict(X), model.predict(X))


@pytest.mark.slow
def test_bad_cells_are_named(houses, fitted):
    model, X = fitted
    with pytest.raises(InputError, match=r"'area'.*'large'"):
        model.predict(X.assign(area="large"))
    with pytest.raises(InputError, match=r"y holds a gap.*row 1\b"):
        RBFRegressor().fit(X, X["age"])
    X.loc[4, "area"] = -np.inf
    with pytest.raises(InputError, match=r"'area'.*infinite.*row 5"):
        RBFRegressor().fit(X, houses["price"])


def test_distinct_rows_are_sorted_and_gaps_and_zeros_are_equal():
    values = np.array([[2, np.nan], [-0.0, 1], [-3, 5], [0, 1], [2, -np.nan], [-3, -5]])
    distinct, owner = Table(values).distinct()
    assert_array_equal(distinct.values, [[-3, -5], [-3, 5], [0, 1], [2, np.nan]])
    assert_array_equal(owner, [3, 2, 1, 2, 3, 0])


def test_a_lone_category_with_many_levels_is_no_id(rng):
    levels, effects = np.arange(400) % 40, rng.normal(size=40)
    X = pd.DataFrame({"shop": [f"s{level}" for level in levels]})
    model = RBFRegressor().fit(X, effects[levels] + 0.1 * rng.normal(size=400))
    assert np.corrcoef(model.predict(X[:40]), effects)[0, 1] > 0.99


@pytest.mark.parametrize("dtype", ["category", "string[pyarrow]"])
@pytest.mark.parametrize("cells", [["b", None, "", "a", "b", "é"], [None] * 3, ["x"] * 3])
def test_text_is_read_alike_by_its_codes_and_by_its_cells(dtype, cells):
    coded, plain = (raw_table(pd.DataFrame({"t": cells}, dtype=own)) for own in (dtype, object))
    assert coded.levels.get(0, ()) == plain.levels.get(0, ())
    assert_array_equal(coded.values, plain.values)


def test_a_repeated_name_in_an_arrow_table_is_named():
    with pytest.raises(InputError, match="More than one column is named 'a'"):
        RBFRegressor().fit(pa.table([[1, 2], [3, 4]], names=["a", "a"]), [1, 2])
