"""Saved models open in another process, and in this release whichever one wrote them."""

import pickle
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.callback import ScoringMonitor

import gramian
from gramian._base import fields_of, saved
from gramian.kernels import RBF, OnColumns
from tests.saved import models, variants

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def entries():
    return models.entries()


@pytest.mark.parametrize("version", range(1, saved.FORMAT_VERSION + 1))
def test_files_of_every_format_give_their_predictions(version):
    folders = sorted(HERE.glob(f"format-{version}*"))
    assert folders
    for folder in folders:
        models.check(folder)


def test_new_files_open_in_another_process(entries, tmp_path):
    models.write(tmp_path / "new", entries)
    code = "import sys; from tests.saved import models; models.check(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "new"], cwd=HERE.parents[1], check=True)


def test_every_public_class_is_saved_under_its_public_name(entries):
    names = set(skops.io.get_untrusted_types(data=skops.io.dumps(entries)))
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(entries)) if type(text) is str}
    assert not [name for name in names | texts if name.startswith("gramian") and "._" in name]

    packages = [getattr(gramian, name) for name in set(dir(gramian)) - set(gramian.__all__)]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    classes = {
        f"{each.__module__}.{each.__name__}" for each in public if hasattr(each, "set_params")
    }
    committed = {
        name
        for path in HERE.glob("format-*/models.skops")
        for name in skops.io.get_untrusted_types(file=path)
    }
    bases = {
        *(f"gramian.kernels.{kind}Kernel" for kind in ("", "Feature", "Radial")),
        "gramian.structured.StructuredModel",
    }
    assert classes - names == classes - committed == bases


def test_a_newer_format_is_refused(entries, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(saved, "FORMAT_VERSION", saved.FORMAT_VERSION + 1)
        files = [pickle.dumps(model) for model, _, _ in entries]
        archive = skops.io.dumps(entries[0][0])
    for content in files:
        with pytest.raises(ValueError, match=r"saved in format \d.*Upgrade gramian"):
            pickle.loads(content)
    with pytest.raises(ValueError, match="Upgrade gramian"):
        skops.io.loads(archive, trusted=["gramian.svm.SVC", "gramian.kernels.RBF"])


@pytest.mark.parametrize("index", [None, "when", ["kind", "count"]], ids=str)
def test_support_samples_in_a_frame_come_back_as_they_were(index):
    frame = pd.DataFrame(
        {
            "size": np.float32([1, 2, 4]),
            "text": ["a", None, "c"],
            "tokens": [["a", "b"], ["c", "d"], ["e", "f"]],
            "count": pd.array([1, None, 3], "Int64"),
            "kind": pd.Categorical(["b", "a", "b"], ["c", "b", "a"], ordered=True),
            "when": pd.date_range("2020-01-01", periods=3, tz="Europe/Oslo"),
        },
        index=[7, 5, 6],
    )
    frame = frame if index is None else frame.set_index(index, drop=False)
    model = gramian.SVC(kernel=OnColumns(RBF(), "size")).fit(frame, [0, 1, 0])
    archive = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=archive)
    assert not any("pandas" in name for name in trusted)
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(archive, trusted=trusted)):
        pd.testing.assert_frame_equal(
            loaded.support_vectors_, model.support_vectors_, check_freq=False
        )


@pytest.mark.parametrize("name", variants.STREAMS)
@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*-variants")), ids=lambda at: at.name)
def test_checkpoints_of_every_format_resume_to_the_optimum(folder, name, tmp_path):
    model, source = clone(variants.STREAMS[name][0]).set_params(tol=1e-9), folder / f"{name}.svm"
    checkpoint = shutil.copy(folder / f"{name}.npz", tmp_path)
    resumed = clone(model).fit_stream(source, zero_based=False, checkpoint=checkpoint)
    model.fit_stream(source, zero_based=False)
    np.testing.assert_allclose(resumed.coef_, model.coef_, atol=1e-3)
    np.testing.assert_allclose(resumed.intercept_, model.intercept_, atol=1e-3)


def test_callbacks_reach_a_worker_but_not_a_saved_model():
    model = gramian.SVC().set_callbacks(monitor := ScoringMonitor(scoring="accuracy"))
    assert b"ScoringMonitor" in pickle.dumps(model)
    model.fit(variants.X, variants.TWO)
    assert monitor.get_logs().data
    assert b"allback" not in pickle.dumps(model)
    assert skops.io.get_untrusted_types(data=skops.io.dumps(model)) == [
        "gramian.kernels.RBF",
        "gramian.svm.SVC",
    ]


def test_a_fit_leaves_only_declared_fields(entries):
    undeclared = {
        f"{type(model).__name__}.{name}"
        for model, _, _ in entries + variants.entries()
        for name in vars(model)
        if name not in {*fields_of(type(model)), *model.get_params(deep=False), "_derived"}
    }
    assert not undeclared
