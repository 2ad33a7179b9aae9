"""The examples of the README and the manual run, each page from top to bottom."""

import re
from pathlib import Path

import pytest

import rbfit

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if re.search(r"```(python|sh)\n", page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, run, houses):
    """A page may take a split table and a fitted model as given."""
    houses.to_csv("new_houses.csv", index=False)
    X, y = houses.drop(columns="price"), houses["price"]
    names = {"X_train": X[:120], "y_train": y[:120], "X_test": X[120:], "y_test": y[120:]}
    names |= {"rbfit": rbfit, "X": X, "y": y, "X_new": X[120:]}
    names["model"] = rbfit.RBFRegressor().fit(X[:120], y[:120])
    examples = re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL)
    assert examples
    for language, code in examples:
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^rbfit (.*)", code, re.MULTILINE) * (language == "sh"):
            run(command)
