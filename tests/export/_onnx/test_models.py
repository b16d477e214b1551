"""Each estimator's graph gives the results of its methods."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import gramian as g
from gramian._solvers.metric import experts
from gramian.export import to_onnx
from gramian.kernels import RBF, Linear, Matern
from tests.export._onnx.common import CODES, NEW, X, Y, assert_same, run

VIEWS = [("a", "rbf", [0, 1]), ("b", "linear", [1, 2, 3])]
CLASSIFIERS = [
    g.SVC(probability=True, random_state=0),
    g.NuSVC(decision_function_shape="ovo"),
    g.RampSVC(break_ties=True),
    g.SVCCV(Cs=[1.0], cv=2),
    g.KernelPerceptron(),
    g.KernelRidgeClassifier(),
    g.LinearSVC(loss="logistic", class_weight={0: 2.0}),
    g.MKLClassifier(VIEWS),
]
OTHERS = [
    g.SVR(),
    g.NuSVR(kernel="poly"),
    g.OneClassSVM(),
    g.SVRCV(Cs=[1.0], epsilon=0.1, cv=2),
    g.KernelRidge(kernel="rbf", n_centers=20, random_state=0),
    g.KernelGPRegressor(),
    g.LinearSVR(),
    g.MKLRegressor(),
    g.MKLOneClass(VIEWS, kernel_scaling="diagonal"),
    g.Nystroem(n_components=15, random_state=0),
    g.PivotedCholesky(n_components=15, random_state=0),
    g.RandomFourierFeatures(Matern(1.2), n_components=9, random_state=0),
    g.RandomFourierFeatures(n_components=8, orthogonal=True, random_state=0),
    g.KernelPCA(3, kernel="cosine"),
]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=name)
def test_classifiers(model, n_classes):
    assert_same(clone(model).fit(X, CODES // (4 // n_classes)))


@pytest.mark.parametrize("model", OTHERS, ids=name)
def test_regressors_detectors_and_maps(model):
    proto = assert_same(clone(model).fit(X, Y))
    assert [each.domain for each in proto.opset_import] == [""]


@pytest.mark.parametrize("model", [g.KernelRidge(), g.KernelGPRegressor()], ids=name)
@pytest.mark.parametrize("width", [1, 2])
def test_several_targets(model, width):
    assert_same(clone(model).fit(X, np.column_stack([Y, 1e3 + X[:, 2]])[:, :width]))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["é", "b"]),
        np.array([True, False]),
        np.array([2**62 + 1, -3]),
        np.array([2**63 + 1, 0], np.uint64),
        np.array([1.0, 5.0]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_values(labels):
    model = g.SVC().fit(X, labels[CODES // 2])
    assert run(to_onnx(model, X), X)["label"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties, rng):
    model = g.SVC(C=100, break_ties=break_ties).fit(X, np.arange(60) % 6)
    rows = rng.random((300, 4))
    votes = np.sort(model.decision_function(rows).round(), axis=1)
    assert (votes[:, -1] == votes[:, -2]).any()
    assert_same(model, rows)


@pytest.mark.parametrize("absent", [[1], [0, 2]])
@pytest.mark.parametrize("model", [CLASSIFIERS[i] for i in (0, 5, 6)], ids=name)
def test_classes_without_weight(model, absent):
    model = clone(model).fit(X, CODES, sample_weight=1.0 - np.isin(CODES, absent))
    assert_same(model)


def test_probabilities_of_a_model_saved_in_format_1():
    model = g.SVC(C=100, probability=True, random_state=0).fit(X, np.arange(60) % 4)
    (old := g.SVC()).__setstate__(model.__getstate__() | {"_format_version": 1})
    assert not np.allclose(old.predict_proba(NEW), model.predict_proba(NEW))
    assert_same(old)


def test_no_support_vectors():
    model = g.SVR(epsilon=100).fit(X, Y)
    assert not len(model.support_)
    assert_same(model)


@pytest.mark.parametrize(
    "model",
    [
        g.SVC(kernel="linear"),
        g.SVC(kernel=RBF([1, 2, 3, 4])),
        g.SVR(kernel=RBF() + 2.0 * Linear()),
        g.SVC(kernel="poly", degree=1, coef0=2),
        g.MKLRegressor(VIEWS),
        g.KernelGPRegressor(kernel="linear"),
        g.KernelPCA(2, n_centers=3, random_state=0),
    ],
    ids=name,
)
def test_data_far_from_zero(model):
    assert_same(clone(model).fit(X + 1e8, CODES if is_classifier(model) else Y), NEW + 1e8, 1e-6)


@pytest.mark.parametrize("model", [g.SVC(), g.SVC(kernel="linear"), g.LinearSVC()], ids=name)
def test_sparse_fits_take_dense_rows(model):
    rows = sp.csr_array(X * (X > 0.4))
    model = clone(model).fit(rows, CODES)
    model = model.sparsify() if hasattr(model, "sparsify") else model
    found = run(to_onnx(model, rows), rows.toarray())["scores"]
    assert_allclose(found, model.decision_function(rows), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_narrow_input_is_computed_in_float64(dtype, rng):
    rows = (1000 + 3 * rng.normal(size=(30, 200))).astype(dtype)
    model = g.SVR().fit(rows[:20], Y[:20])
    found = run(to_onnx(model, rows), rows)["prediction"]
    assert_allclose(found, model.predict(rows.astype(np.float64)), atol=1e-11)


def test_a_map_keeps_float32():
    rows = X.astype(np.float32)
    assert run(to_onnx(clone(OTHERS[9]).fit(rows), rows), rows)["features"].dtype == np.float32


@pytest.mark.parametrize("model", [g.SVR(), g.LinearSVR()], ids=name)
def test_the_graph_takes_the_columns_in_the_samples_order(model):
    frame = pd.DataFrame(X, columns=[10, 20, 30, 40])
    proto = assert_same(clone(model).fit(frame, Y), frame[[30, 10, 40, 20]])
    assert proto.metadata_props[0].value == '["30", "10", "40", "20"]'


def table(rng, size):
    rows = np.column_stack([rng.random((size, 2)), rng.random(size) < 0.5, np.ones(size)])
    y = np.sin(4 * rows[:, 0]) + rows[:, 1] + rows[:, 2]
    rows[rng.random(size) < 0.2, 1] = np.nan
    return rows + np.array([1e8, 0, 0, 0]), y


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_automatic_estimators(n_classes, rng):
    (rows, y), new = table(rng, 40), table(rng, 30)[0]
    new[:4, 0] = np.nan, np.inf, -np.inf, 0
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // 40
        model = g.AutoKernelClassifier().fit(rows, y, sample_weight=1.0 * (y != 2))
    else:
        frame = pl.DataFrame(rows, list("abcd"))
        model = g.AutoKernelRegressor().fit(frame, y)
        assert_same(model, frame[["c", "a", "d", "b"]])
        assert_same(g.SVR(kernel=model.kernel_).fit(rows, y), new)
        new = pl.DataFrame(new, list("abcd"))
    assert_same(model, new)


def test_regions_whose_planes_go_through_repeated_rows(rng, monkeypatch):
    for key, size in {"EXACT_SIZE": 100, "_CENTERS": 10, "_REGION": 30, "_SOLVED": 45}.items():
        monkeypatch.setattr(experts, key, size)
    rows = rng.integers(0, 4, (150, 3)).astype(float)
    model = g.AutoKernelRegressor().fit(rows, np.sin(rows).sum(axis=1) + rng.normal(0, 0.3, 150))
    assert len(model.experts()[0].children) == 4
    proto = assert_same(model, np.vstack([rows, rows + rng.normal(size=rows.shape)]))
    assert run(proto, rows[:0])["prediction"].shape == (0,)


def test_a_column_of_categories_is_refused_even_if_they_are_numbers():
    frame = pd.DataFrame({"size": Y[:12], "zone": pd.Categorical(CODES[:12])})
    with pytest.raises(ValueError, match="column 'zone' holds text or categories"):
        to_onnx(g.AutoKernelRegressor().fit(frame, Y[:12]), frame.astype(float))


class Shifted(g.SVR):
    def predict(self, X):
        return super().predict(X) + 1


class Sly(g.SVR):
    def _decide(self, X):
        return super()._decide(X) + 1


class Contrary(g.SVC):
    def _winners(self, decisions):
        return (super()._winners(decisions) + 1) % len(self.classes_)


def test_wrong_arguments():
    with pytest.raises(NotFittedError):
        to_onnx(g.SVC(), X)
    with pytest.raises(TypeError, match=r"KernelDensity can't be written.*SVC"):
        to_onnx(g.KernelDensity(), X)
    with pytest.raises(TypeError, match="fitted estimator"):
        to_onnx(X, X)
    with pytest.raises(TypeError, match="its own predict"):
        to_onnx(Shifted().fit(X, Y), X)
    for rows, cause in [(X[:, :3], "3 features"), (X[0], "shape"), (X[:0], "shape")]:
        with pytest.raises(ValueError, match=cause):
            to_onnx(g.SVR().fit(X, Y), rows)


def test_a_graph_that_differs_from_its_model_is_refused():
    with pytest.raises(ValueError, match="differs from the model's on 60 of 60 rows"):
        to_onnx(Sly().fit(X, Y), X)
    with pytest.raises(ValueError, match="'label' differs"):
        to_onnx(Contrary().fit(X, CODES), X)


def test_a_tie_that_falls_the_other_way_is_a_warning():
    model = Contrary(kernel="linear").fit([[-1.0], [1.0]], [0, 1])
    with pytest.warns(UserWarning, match="on a class boundary"):
        to_onnx(model, [[0.0]])


@pytest.mark.parametrize("model", [g.KernelRidge(1e-8, kernel="rbf"), g.SVR(C=1e7)], ids=name)
def test_a_sample_whose_prediction_vanishes_is_not_refused(model):
    rows = np.linspace(-1, 1, 21)[:, None]
    assert to_onnx(clone(model).fit(rows, 1e6 * np.sin(3 * rows[:, 0])), [[0.0]])


def test_the_extra(monkeypatch):
    model = g.SVR().fit(X, Y)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert_allclose(run(to_onnx(model, X.tolist()), X)["prediction"], model.predict(X))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"gramian\[onnx\]"):
        to_onnx(model, X)


def test_a_file_runs_without_gramian(tmp_path):
    model = g.SVC().fit(X, CODES)
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, X).SerializeToString())
    script = (
        "import onnxruntime; session = onnxruntime.InferenceSession('model.onnx');"
        f"print(*session.run(['label'], {{'X': {NEW.tolist()}}})[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_array_equal(list(map(int, output.split())), model.predict(NEW))
