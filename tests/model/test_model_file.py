import errno
import io
import json
import pickle
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from reference import wave
from released.record import HERE
from sklearn.base import clone
from sklearn.model_selection import KFold

import rbfit
from rbfit import InputError, Radial, RBFClassifier, RBFRegressor
from rbfit.model import file
from rbfit.model.notes import HeldOutError
from rbfit.model.uncertainty import Conformal


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "m.rbfit"
    RBFRegressor(kernel="gaussian").fit(*wave(40)).save(path)
    return path


def rewrite(path, member, change, with_checksums=False):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members[member])
    if with_checksums:  # as docs/model-file.md defines them
        del members["checksums"]
        lines = (f"{name} {zlib.crc32(content):08x}\n" for name, content in members.items())
        members["checksums"] = "".join(sorted(lines))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_regressor_comes_back_whole(houses, tmp_path):
    X, Y = houses.drop(columns="price"), np.c_[houses["price"], houses["area"]]
    model = RBFRegressor(kernel="laplace", trend="linear", prototypes=X[:30], memory_budget="1GB")
    model.fit(X, Y).save(tmp_path / "m")
    loaded = rbfit.load(tmp_path / "m")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(clone(loaded).fit(X, Y).predict(X), model.predict(X))
    for method in ("predict_interval", "novelty"):
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    for name in (
        "feature_importances_",
        "sigma_",
        "alpha_",
        "n_prototypes_",
        "cv_results_",
        "feature_names_in_",
    ):
        assert_equal(getattr(loaded, name), getattr(model, name))


@pytest.mark.parametrize("labels", [[False, True], [3, 10, 11], np.array(["é", "1"], dtype=object)])
def test_a_classifier_keeps_its_labels(tmp_path, labels):
    X, y = wave(42)[0], np.resize(labels, 42)
    model = RBFClassifier(class_weight={labels[0]: 2}, cv=KFold(3)).fit(X, y)
    model.save(tmp_path / "m")
    loaded = rbfit.load(tmp_path / "m")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.class_weight == model.class_weight


@pytest.mark.slow
@pytest.mark.parametrize("transform", ["log", rbfit.ExpTarget(-0.01)])
def test_a_blend_with_a_transformed_target_comes_back_whole(houses, tmp_path, transform):
    X = houses.drop(columns="price")
    model = RBFRegressor(target_transform=transform).fit(X, houses["price"])
    model.save(tmp_path / "m")
    loaded = rbfit.load(tmp_path / "m")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.get_params() == model.get_params()


def test_the_users_code_is_refused_before_writing_but_pickles(tmp_path):
    X, y = wave(30)
    model = RBFRegressor(kernel=Radial(np.sinc)).fit(X, y)
    with pytest.raises(InputError, match="pickle"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_full_disk_leaves_the_earlier_file(saved, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, model = saved.read_bytes(), rbfit.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_cut_or_altered_file_is_refused_or_unchanged_in_effect(saved, rng):
    whole, X = saved.read_bytes(), wave(5)[0]
    expected = rbfit.load(saved).predict(X)
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            rbfit.load(saved)
    for position in rng.integers(len(whole), size=200):
        saved.write_bytes(
            whole[:position] + bytes([whole[position] ^ 0x41]) + whole[position + 1 :]
        )
        try:
            assert_array_equal(rbfit.load(saved).predict(X), expected)
        except InputError:
            continue


@pytest.mark.parametrize(
    ("member", "old", "new"),
    [
        ("model.json", b'"rate": 0.5', b'"rate": 0.6'),
        ("model.json", b'"rate": 0.5', b'"rate": "x"'),  # no record could be built of this
        ("0.npy", b"'descr'", b"'other'"),  # and no array of this
    ],
)
def test_an_edit_with_a_zip_tool_is_refused_before_anything_is_built(saved, member, old, new):
    rewrite(saved, member, lambda content: content.replace(old, new))
    with pytest.raises(InputError, match="changed after it was saved"):
        rbfit.load(saved)


@pytest.mark.parametrize(
    "part", [{"spread": 3}, {"novelty": None}, {"conformal": Conformal(np.ones((50, 4)))}]
)
def test_parts_that_do_not_fit_together_are_refused(saved, part):
    model, about = file.read(saved)
    file.write(saved, replace(model, **part), about)
    with pytest.raises(InputError, match="damaged"):
        rbfit.load(saved)


def test_so_is_a_posterior_that_only_known_subjects_need(saved):
    model, about = file.read(HERE / "format4" / "subjects.rbfit")
    file.write(saved, replace(model, posterior=replace(model.posterior, usual=np.ones(0))), about)
    with pytest.raises(InputError, match="damaged"):
        rbfit.load(saved)


def test_so_is_a_note_with_a_word_for_a_figure(saved):
    model, about = file.read(saved)
    notes = replace(about["notes"], held_out=HeldOutError("rmse", "x", 0.1, 0.2, 0.9, 9))
    file.write(saved, model, {**about, "notes": notes})
    with pytest.raises(InputError, match="error of a HeldOutError has the wrong type"):
        rbfit.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, "model.json", lambda text: json.dumps({**json.loads(text), "version": 999}))
    with pytest.raises(InputError, match="Upgrade"):
        rbfit.load(saved)


def test_a_pickled_array_is_not_loaded(saved):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object))
    rewrite(saved, "0.npy", lambda _: buffer.getvalue(), with_checksums=True)
    with pytest.raises(InputError, match="allow_pickle"):
        rbfit.load(saved)


def test_a_large_model_loads_and_a_file_that_swells_does_not(saved, monkeypatch):
    monkeypatch.setattr(file, "MAX_COMPRESSED_BYTES", 100)
    RBFRegressor(kernel="gaussian").fit(*wave(40)).save(saved)
    assert rbfit.load(saved).n_prototypes_ == 40
    rewrite(saved, "0.npy", lambda _: bytes(10**6))
    with pytest.raises(InputError, match="would unpack"):
        rbfit.load(saved)
