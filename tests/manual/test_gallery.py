import runpy

import matplotlib.pyplot as plt
import pytest
from paths import DOCS

SCRIPTS = sorted((DOCS / "gallery").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_draws_its_picture(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runpy.run_path(str(script))
    plt.close("all")
    assert plt.imread(f"{script.stem}.png").std() > 0.05
    assert script.with_suffix(".png").exists()
