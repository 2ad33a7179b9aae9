import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from reference import blobs, ring, wave

import rbfit
from rbfit import RBFClassifier, RBFitWarning, RBFRegressor, write_report

HOSTILE = ["<script>alert(1)</script>", "$x_$", "_日本語"]


@pytest.fixture
def report(tmp_path):
    def write(model, X, y, **more):
        half = len(y) // 2
        model.fit(X[:half], y[:half])
        write_report(model, X[half:], y[half:], tmp_path / "report.html", **more)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


@pytest.mark.slow
def test_in_a_browser_it_is_quiet_narrow_and_keeps_text_as_text(report, tmp_path):
    chromium = shutil.which("chromium")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    X, y = blobs(300, classes=3)
    frame = pd.DataFrame(X, columns=HOSTILE).assign(level=np.array(HOSTILE)[X.argmax(axis=1)])
    report(RBFClassifier(), frame, pd.Series(np.array(HOSTILE)[y], name=HOSTILE[0]))
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        page, events = browser.new_page(viewport={"width": 400, "height": 800}), []
        for kind in ("console", "pageerror", "dialog", "request"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert events == [address]
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert page.locator("script").count() == 0
        for cells in ("td", "svg text"):
            assert set(HOSTILE) <= set(page.locator(cells).all_text_contents())


@pytest.mark.slow
def test_it_leads_with_the_verdict_and_the_three_errors(report, houses):
    y, model = houses.pop("price"), RBFRegressor()
    page = report(model, houses, y)
    error = rbfit.evaluate(model, houses[80:], y[80:]).error
    order = [
        "Next step",
        f"<td>{error:.3g}</td>",
        "A linear model</td>",
        "A constant",
        "predicted price",
    ]
    order += ["Coverage", "Learning curve", "Effect of area", "worst rows", "gaps marked"]
    assert [page.index(text) for text in order] == sorted(page.index(text) for text in order)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data", "plot"),
    [
        (RBFRegressor(kernel="gaussian", widths="shared"), wave(120, d=1), "sum of bumps"),
        (RBFRegressor(kernel="polynomial"), wave(120, d=2), "along the degree"),
        (RBFClassifier(kernel="gaussian", loss="hinge"), ring(120), "decision boundary"),
        (RBFClassifier(kernel="laplace", penalty="l1"), blobs(120, d=1), "sum of bumps"),
        (RBFRegressor(kernel="linear"), (wave(60)[0], wave(60)[0][:, :2]), "target 1 of 2"),
        (RBFRegressor(), (wave(8)[0], np.ones(8)), "No verdict"),
    ],
)
def test_each_kind_of_model_gets_its_plots(report, model, data, plot):
    assert plot in report(model, *data)


@pytest.mark.slow
def test_training_rows_are_not_pickled_and_are_no_test(tmp_path):
    (X, y), path = wave(100), tmp_path / "report.html"
    model = pickle.loads(pickle.dumps(RBFRegressor(kernel="linear").fit(X, y)))
    write_report(model, *wave(50, seed=1), path)
    assert "No verdict" in path.read_text(encoding="utf-8")
    with pytest.warns(RBFitWarning, match="seen in training"):
        write_report(model, X, y, path, X_train=X, y_train=y)
    assert "seen in training" in path.read_text(encoding="utf-8")
    assert "Next step" in path.read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_decision_boundary_follows_the_threshold(report):
    def regions(**rule):
        page = report(RBFClassifier(kernel="gaussian", sigma=1, alpha=1, **rule), *ring(120))
        return page.partition("The decision boundary")[2].partition("</svg>")[0]

    assert regions(threshold=0.2) != regions() == regions(threshold=0.5)
