import json
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfit
from rbfit.estimators import base


def fitted(run, flags):
    return json.loads(run(f"fit data.csv --target y --json {flags}").out)


@pytest.mark.slow
def test_near_copies_of_a_subject_show_no_skill_with_group(run, rng):
    subject = np.arange(240) // 8
    X = rng.normal(size=(30, 4))[subject] + 0.01 * rng.normal(size=(240, 4))
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        y=rng.normal(size=30)[subject], who=subject
    )
    frame.to_csv("data.csv", index=False)
    dropped, honest = fitted(run, "--drop who"), fitted(run, "--group who")
    assert dropped["test"] == honest["test"]
    frame.drop(columns="who").to_csv("data.csv", index=False)
    flattered = fitted(run, "")
    assert flattered["test"]["error"] < 0.2 * flattered["baseline"]["error"]
    assert honest["test"]["error"] > 0.8 * honest["baseline"]["error"]
    assert honest["columns"] == 4


def test_order_by_tests_on_the_latest_rows(run, rng):
    day = rng.permutation(200)
    frame = pd.DataFrame(
        {"day": day, "x": rng.normal(size=200), "y": 100.0 * (day >= 160) + day % 3}
    )
    frame.to_csv("data.csv", index=False)
    result = fitted(run, "--order-by day --kernel linear --drop day")["test"]
    assert result["rows"] == 40
    assert 99 < result["error"] < 101


def test_a_dropped_order_tunes_forward_unless_cv_names_other_folds(run, rows):
    rows.assign(y=rows["y"] + np.sin(rows.index), day=rows.index).to_csv("data.csv", index=False)
    default, auto, counted = (
        fitted(run, f"--order-by day --drop day --kernel gaussian --sigma 3 {cv}")["terms"]
        for cv in ("", "--cv auto", "--cv 3")
    )
    assert default == auto != counted


def test_the_first_model_is_freed_before_a_fit_that_tunes_again(run, monkeypatch):
    fit_model, models = base.fit_model, []

    def watched(config, data):
        assert not any(model() for model in models)
        models.append(weakref.ref((result := fit_model(config, data)).model))
        return result

    monkeypatch.setattr(base, "fit_model", watched)
    run("fit houses.csv --target price --kernel linear -o m")
    assert len(models) == 2


@pytest.mark.slow
def test_rows_of_test_never_train(run, houses):
    houses.rename(columns={"price": "y"})[:100].to_csv("data.csv", index=False)
    houses.rename(columns={"price": "y"})[100:].to_csv("test.csv", index=False)
    summary = fitted(run, "--test test.csv -o m --kernel laplace --report r.html")
    assert (summary["test"]["rows"], rbfit.load("m").n_prototypes_) == (60, 100)
    assert "On 60 test rows" in Path("r.html").read_text(encoding="utf-8")
    assert "seen in training" not in run("evaluate m test.csv").err
    assert "seen in training" in run("evaluate m data.csv").err
    assert "seen in training" in run("compress m data.csv --test data.csv -o s --prototypes 5").err


def test_a_column_that_gives_the_target_away_is_named(run, houses):
    houses.assign(tax=0.02 * houses["price"]).to_csv("data.csv", index=False)
    assert "'tax' alone" in run("fit data.csv --target price --kernel linear").err
    houses.assign(dear=houses["price"] > 400).to_csv("data.csv", index=False)
    assert "'price' alone" in run("fit data.csv --target dear --kernel linear").err
    assert "alone" not in run("fit houses.csv --target price --kernel linear").err
