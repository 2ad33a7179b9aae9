import subprocess
import sys
from functools import partial
from threading import current_thread

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from reference import DEVICES, blobs, raw_scores, wave

from rbfit import InputError, RBFClassifier, RBFRegressor
from rbfit.compute import device as on_torch
from rbfit.compute.resources import Resources
from rbfit.kernels import KERNELS

GIVEN = {"kernel": "gaussian", "sigma": 1.5, "alpha": 0.05}


@pytest.mark.parametrize("device", DEVICES)
class TestTorch:
    @pytest.mark.parametrize(
        "parameters",
        [
            {**GIVEN, "trend": "linear"},
            {**GIVEN, "prototypes": 40},
            {"kernel": "laplace", "widths": "shared"},
        ],
    )
    def test_a_fit_equals_the_cpus(self, device, parameters):
        X, y = wave(200)
        expected = RBFRegressor(**parameters).fit(X, y).predict(X)
        model = RBFRegressor(**parameters, backend=f"torch:{device}").fit(X, y)
        assert_allclose(model.predict(X), expected, atol=1e-7)

    @pytest.mark.slow
    @pytest.mark.parametrize("route", ["iterative", "local"])
    def test_so_do_the_large_routes(self, device, route, fit_by):
        X, y = wave(2100 if route == "local" else 700)
        expected = fit_by(route, RBFRegressor(**GIVEN), X, y).predict(X)
        model = fit_by(route, RBFRegressor(**GIVEN, backend=f"torch:{device}"), X, y)
        assert_allclose(model.predict(X), expected, atol=1e-3)

    @pytest.mark.slow
    @pytest.mark.parametrize("loss", ["auto", "poisson", "gamma", "huber", "logistic", "hinge"])
    def test_every_member_and_loss_takes_part(self, device, loss, rng):
        X = pd.DataFrame({"x": rng.normal(size=400), "side": rng.choice(list("ab"), 400)})
        X["shop"] = pd.Categorical(rng.permutation(400) % 65)
        y = np.exp(np.sin(2 * X["x"]) + (X["side"] == "a") + rng.normal(0, 0.3, 400))
        kind, y = (RBFClassifier, y > 2) if loss in ("logistic", "hinge") else (RBFRegressor, y)
        here, there = (kind(loss=loss, backend=b).fit(X, y) for b in ("cpu", f"torch:{device}"))
        tried = set(there.cv_results_["param_kernel"])
        assert tried == set(here.cv_results_["param_kernel"])
        assert kind is RBFClassifier or "matching" in tried
        scores = raw_scores if kind is RBFClassifier else RBFRegressor.predict
        ours, theirs = scores(here, X), scores(there, X)
        assert np.sqrt(np.square(ours - theirs).mean()) < 0.1 * ours.std()

    @pytest.mark.slow
    def test_its_model_predicts_without_pytorch(self, device, tmp_path):
        X, y = blobs(120)
        model = RBFClassifier(backend=f"torch:{device}", precision="double").fit(X, y)
        model.save(tmp_path / "m")
        code = (
            "import sys, rbfit\n"
            "model = rbfit.load(sys.argv[1])\n"
            "print(model.predict_proba([[0, 1, 0]])[0, 1], 'torch' in sys.modules)"
        )
        out = subprocess.check_output(
            [sys.executable, "-c", code, tmp_path / "m"], text=True
        ).split()
        assert_allclose(float(out[0]), model.predict_proba([[0, 1, 0]])[0, 1])
        assert out[1] == "False"


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"backend": f"torch:cuda:{torch.cuda.device_count()}"}, "device 'cuda"),
        ({"backend": "torch:abacus"}, "abacus"),
        ({"backend": "gpu"}, "backend must be"),
        ({"backend": "torch:cpu", "kernel": "box"}, "box"),
        ({"backend": "dask"}, r"Client\(\)"),
    ],
)
def test_a_backend_that_cannot_work_is_named(parameters, named):
    with pytest.raises(InputError, match=named):
        RBFRegressor(**parameters).fit(*wave(30))


class TestWhatPyTorchDocuments:
    """On the CPU, with the device's faults imitated."""

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "mode", [partial(torch.autocast, "cpu"), torch.inference_mode, torch.no_grad]
    )
    def test_the_callers_mode_changes_nothing(self, mode):
        X, y = wave(150)
        model = RBFRegressor(kernel="laplace", precision="single", backend="torch:cpu", n_jobs=1)
        expected = model.fit(X, y).predict(X)
        with mode():
            assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-9)

    def test_tf32_is_noticed_after_a_model_has_predicted(self, monkeypatch):
        X, y = wave(150)
        model = RBFRegressor(**GIVEN, precision="single", backend="torch:cpu").fit(X, y)
        dtypes, exp = [], torch.exp2
        monkeypatch.setattr(torch, "exp2", lambda r: dtypes.append(r.dtype) or exp(r))
        model.predict(X)
        torch.set_float32_matmul_precision("high")
        try:
            model.predict(X)
        finally:
            torch.set_float32_matmul_precision("highest")
        assert dtypes == [torch.float32, torch.float64]

    def test_the_first_linalg_call_is_on_the_callers_thread(self, monkeypatch):
        threads, factorize = [], torch.linalg.cholesky_ex
        monkeypatch.setattr(
            torch.linalg, "cholesky_ex", lambda A: threads.append(current_thread()) or factorize(A)
        )
        on_torch.require.cache_clear()
        RBFRegressor(kernel="laplace", backend="torch:cpu", n_jobs=2).fit(*wave(800))
        assert threads[0] is current_thread()
        assert len(set(threads)) > 1

    @pytest.mark.slow
    def test_cdist_stays_small(self, monkeypatch, rng):
        def noted(U, C, *how):
            sizes.append(len(U) * len(C))
            return cdist(U, C, *how)

        sizes, cdist = [], torch.cdist
        monkeypatch.setattr(torch, "cdist", noted)
        U = torch.tensor(rng.normal(size=(4100, 1)))
        assert_allclose(on_torch.exact_sums(KERNELS["laplace"], U, U)[-1], (U - U[-1]).abs()[:, 0])
        assert max(sizes) < 2**24 < sum(sizes)

    def test_the_qr_is_tiled_to_the_budget(self, monkeypatch, rng):
        heights, qr = [], torch.linalg.qr
        monkeypatch.setattr(torch.linalg, "qr", lambda A, m: heights.append(len(A)) or qr(A, m))
        R, rows = np.zeros((20, 20)), rng.normal(size=(3000, 20))
        assert on_torch.fold_rows(R, rows, Resources(memory=1e5, device="cpu"))
        assert_allclose(R.T @ R, rows.T @ rows, atol=1e-9)
        assert 8 * 20 * max(heights) < 1e5

    @pytest.mark.slow
    @pytest.mark.parametrize("parameters", [{"cv": "loo"}, {"prototypes": 40}, {}])
    @pytest.mark.parametrize("most", [1000, 12_000])
    def test_running_out_of_memory_changes_nothing(self, parameters, most, monkeypatch):
        refused = []

        def limit(owner, name):
            function = getattr(owner, name)

            def limited(*given, **named):
                if max(own.numel() for own in given if torch.is_tensor(own)) > most:
                    refused.append(name)
                    raise torch.cuda.OutOfMemoryError
                return function(*given, **named)

            monkeypatch.setattr(owner, name, limited)

        X, y = wave(150)
        model = RBFRegressor(kernel="laplace", backend="torch:cpu", **parameters)
        expected = model.fit(X, y).predict(X)
        for owner, name in [(torch, "exp"), (torch.linalg, "qr"), (torch.linalg, "cholesky_ex")]:
            limit(owner, name)
        assert_allclose(model.fit(X, y).predict(X), expected, atol=2e-3)
        assert refused

    def test_a_factor_with_nan_is_no_factor(self, monkeypatch):
        monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda A: (A * np.nan, torch.tensor(0)))
        assert on_torch.cholesky(np.eye(3), Resources(device="cpu")) is False
