"""Ways to give kernels and data, and living among scikit-learn's tools."""

import pickle
import subprocess
import sys
import tracemalloc

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.metrics.pairwise import linear_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.utils import estimator_checks

from gramian import SVC, MKLClassifier, MKLOneClass, MKLRegressor
from gramian.kernels import RBF, Kernel, Linear, Polynomial, Spectrum, WeisfeilerLehman
from tests.mkl.reference import VIEWS, matrices
from tests.svm.common import decide, gaussian, problem
from tests.svm.test_interface import Recorder

ESTIMATORS = [MKLClassifier, MKLRegressor, MKLOneClass]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [*(each([RBF(), RBF(0.1)], tol=1e-11) for each in ESTIMATORS), MKLClassifier("precomputed")],
    ids=["classifier", "regressor", "one class", "precomputed"],
)
def test_check_estimator(model):
    estimator_checks.check_estimator(model, on_skip=None)
    if model.kernels != "precomputed":
        name, default = type(model).__name__, type(model)()
        estimator_checks.check_dataframe_column_names_consistency(name, default)


@pytest.fixture
def mixed(rng):
    y = np.arange(60) % 2
    columns = {
        "review": [rng.choice(["a ", "one "]) + ["awful", "lovely"][label] for label in y],
        "price": rng.normal(size=60).tolist(),
        "weight": (rng.normal(size=60) + y).tolist(),
        "shape": [nx.path_graph(3 + i % 5) for i in range(60)],
    }
    return columns, y


def mixed_model(text, sizes, shape):
    views = [("text", Spectrum(), text), ("sizes", RBF(), sizes)]
    return MKLClassifier([*views, ("graph", WeisfeilerLehman(), shape)], probability=True)


def test_frames_and_tuples_give_one_model(mixed):
    columns, y = mixed
    rows = list(zip(*columns.values(), strict=True))
    expected = mixed_model(0, [1, 2], 3).fit(rows, y)
    assert list(expected.named_weights_) == ["text", "sizes", "graph"]
    assert expected.weights_.argmax() == 0
    shapes = pl.Series(columns["shape"], dtype=pl.Object)
    for frame, sizes in [
        (pd.DataFrame(columns), make_column_selector(dtype_include=float)),
        (pl.DataFrame(columns | {"shape": shapes}), ["price", "weight"]),
    ]:
        model = mixed_model("review", sizes, "shape").fit(frame, y)
        assert_allclose(model.decision_function(frame), expected.decision_function(rows))
        assert_array_equal(model.predict_proba(frame).argmax(axis=1), y)
        assert model.feature_names_in_.tolist() == list(columns)


def test_searches_reach_each_kernel_by_name(mixed):
    frame, y = pd.DataFrame(mixed[0]), mixed[1]
    model = MKLClassifier([("text", Spectrum(), "review"), ("price", RBF(), "price")])
    search = GridSearchCV(model, {"text__k": [30, 4], "price": [Linear(), "drop"]}, cv=2)
    assert search.fit(frame, y).best_params_["text__k"] == 4
    assert search.best_score_ == 1

    given = model.kernels
    model.set_params(text=Spectrum(2), text__normalize=False, price="drop").fit(frame, y)
    assert repr(model.kernels[0]) == "('text', Spectrum(k=2, normalize=False), 'review')"
    assert repr(given[0][1]) == "Spectrum()"
    assert model.named_weights_ == {"text": 1, "price": 0}
    before = model.decision_function(frame)
    assert_array_equal(model.set_params(text__k=5).decision_function(frame), before)
    for name in ("text__kk", "price__gamma", "other"):
        with pytest.raises(ValueError, match="Invalid parameter"):
            model.set_params(**{name: 1})


def test_kernels_as_names_functions_or_bare():
    X, y = problem(SVC(), 60)
    expected = MKLClassifier([RBF(), Linear(), RBF(0.3)]).fit(X, y)
    assert list(expected.named_weights_) == ["rbf-1", "linear", "rbf-2"]
    model = MKLClassifier([("a", "rbf"), ("b", linear_kernel), ("c", gaussian, slice(None))])
    assert_allclose(decide(model.fit(X, y), X), decide(expected, X), atol=1e-6)
    X[X < 0.5] = 0
    sparse = MKLClassifier(VIEWS).fit(sp.csr_array(X), y)
    assert_allclose(decide(sparse, X), decide(MKLClassifier(VIEWS).fit(X, y), X), atol=1e-6)


def test_the_default_kernels_ignore_the_unit():
    X, y = problem(SVC(), 80)
    model = MKLClassifier().fit(X, y)
    assert_allclose(MKLClassifier().fit(1e4 * X, y).weights_, model.weights_)
    assert len(model.weights_) == 5
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        ([], "non-empty list"),
        ([np.eye(20)], "pass them as X"),
        ([("a", np.eye(20))], "'a' must be a Kernel"),
        ([("a", RBF()), ("a", RBF())], "distinct names"),
        ([("a__b", RBF())], "distinct names"),
        ([("C", RBF())], "'C' is also a parameter"),
        ([("a", RBF)], r"write RBF\(\)"),
        ([("a", "gauss")], "'a' must be a Kernel"),
        ([("a", "drop")], "At least one"),
        ([("a", "precomputed"), ("b", RBF())], "all must be"),
        ([("a", RBF(), 9)], "no column 9"),
        ([("a", RBF(), "price")], "must be a data frame"),
        ([("a", RBF(-1))], "'gamma' parameter"),
        ([("a", lambda X, Y: X @ Y.T + X[:, :1])], "not symmetric"),
        ([("a", lambda X, Y: X @ Y.T * np.nan)], "NaN or infinite"),
        ([("a", RBF()), ("b", Polynomial(900, gamma=9.0))], r"Polynomial.*NaN or infinite"),
    ],
)
def test_bad_kernels_are_named_and_change_nothing(kernels, message):
    X, y = problem(SVC(), 20)
    model = MKLClassifier().fit(X, y)
    before = decide(model, X)
    with pytest.raises(ValueError, match=message):
        model.set_params(kernels=kernels).fit(X, y)
    assert_array_equal(decide(model, X), before)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_precomputed_matrices(estimator):
    model = estimator("precomputed", p=1.2, tol=1e-9)
    X, y = problem(model, 60, n_classes=3)
    K, weights = matrices(X, X), np.arange(40) % 3
    direct = estimator(VIEWS, p=1.2, tol=1e-9).fit(X[:40], y[:40], weights)
    for arrange in (np.asarray, lambda K: K.transpose(2, 0, 1), lambda K: [*K.transpose(2, 0, 1)]):
        model.fit(arrange(K[:40, :40]), y[:40], weights)
        for rows in (slice(40, 60), slice(40, 44), slice(40)):
            assert_allclose(
                decide(model, arrange(K[rows, :40])), decide(direct, X[rows]), atol=1e-6
            )
    assert model.kernel_ == "precomputed"
    assert_allclose(
        K[:, :40] @ (model.weights_ * model.kernel_scales_), direct.kernel_(X, X[:40]), atol=1e-6
    )
    named = estimator([(name, "precomputed") for name, *_ in VIEWS], p=1.2, tol=1e-9)
    assert_allclose(
        cross_val_predict(named, K, y, cv=2), cross_val_predict(direct, X, y, cv=2), atol=1e-6
    )
    assert named.set_params(noise="drop").fit(K, y).named_weights_["noise"] == 0


def test_bad_precomputed_matrices():
    X, y = problem(SVC(), 20)
    K = matrices(X, X)
    model = MKLClassifier("precomputed").fit(K, y)
    for wrong in (K[:, :9], K[:, :, :3], K[:, :, 0], K[None], [K[:, :, 0], K[:9, :, 0]]):
        with pytest.raises(ValueError, match=r"n_samples, n_train, n_kernels"):
            model.predict(wrong)
    # With as many kernels as samples, only their symmetry tells which way round the axes are.
    for wrong in (K[:, :9], [K[:9, :, 0]], np.tile(K, 5).T, K + np.arange(20)[:, None]):
        with pytest.raises(ValueError, match=r"n_samples, n_train, n_kernels"):
            model.fit(wrong, y)
    with pytest.raises(ValueError, match="diagonal of 'kernel-3'"):
        model.set_params(kernel_scaling="diagonal").fit(K, y)
    assert_allclose(model.fit(K[:, :, :2] * [2, 4], y).kernel_scales_, [0.5, 0.25])


class Counted(Kernel):
    """A costly kernel that counts its values and its encodings."""

    values = encodings = 0

    def gram(self, X, Y):
        Counted.values += len(X) * len(Y)
        return gaussian(X, Y)

    def encode_samples(self, X, resources):
        Counted.encodings += 1
        return super().encode_samples(X, resources)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_costly_kernel_is_computed_once_and_not_at_weight_zero(n_classes):
    X, y = problem(SVC(), 600, n_classes=n_classes)
    Counted.values = Counted.encodings = 0
    model = MKLClassifier([("signal", RBF(), [0, 3]), ("noise", Counted(), [1])], p=1, C=0.1)
    assert model.fit(X, y).weights_.tolist() == [1, 0]
    model.predict(X)
    assert (Counted.values, Counted.encodings) == (600**2, 1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_neither_the_cache_nor_threads_change_the_model(n_classes):
    X, y = problem(SVC(), 800, n_classes=n_classes)
    X = np.tile(X, 40)
    kernels = [(f"k{j}", RBF(0.002 * 2**j)) for j in range(4)]
    # That is room for one whole matrix, one cache of rows, and the weighted sum.
    model = MKLClassifier(kernels, p=1.2, cache_size=13.5, n_jobs=1).fit(X, y)
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(X, y).dual_coef_, model.dual_coef_)
    other = clone(model).set_params(cache_size=0.01).fit(X, y)
    assert_allclose(other.objective_, model.objective_, rtol=1e-3)


def test_memory_is_not_that_of_the_matrices():
    X, y = problem(SVC(), 2000)
    X = np.tile(X, 40)
    model = MKLClassifier([(f"k{j}", RBF(), slice(j % 2, None)) for j in range(8)], cache_size=35)
    model.set_params(tol=0.5).fit(X[:600], y[:600])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 2**20 < 8 * 4 * 2000**2


@pytest.mark.parametrize(
    ("estimator", "n_classes"), [(MKLClassifier, 3), *((each, 2) for each in ESTIMATORS)]
)
def test_callbacks_see_each_round_and_can_stop(estimator, n_classes):
    X, y = problem(estimator(), 600, n_classes=n_classes)
    recorder = Recorder()
    model = estimator(VIEWS).set_callbacks(recorder).fit(X, y)
    assert "".join(recorder.events) == "setup(" + "()" * model.n_iter_ + ")teardown"
    assert_array_equal(decide(model, X), decide(estimator(VIEWS).fit(X, y), X))
    assert_array_equal(decide(recorder.models[-2], X), decide(model, X))
    stopped = estimator(VIEWS).set_callbacks(Recorder(stop_after=1)).fit(X, y)
    assert (stopped.n_iter_, stopped.fit_status_) == (1, 1)
    assert_allclose(decide(stopped, X), decide(recorder.models[0], X), atol=1e-3)


def test_saved_models_open_in_another_process(tmp_path):
    X, y = problem(SVC(), 40, n_classes=3)
    K = matrices(X, X)
    models = [
        (MKLClassifier([VIEWS[0], ("own", linear_kernel)], probability=True).fit(X, y), X),
        (MKLRegressor("precomputed").fit(K, y), K),
        (MKLOneClass().fit(X), X),
    ]
    saved = [(model, rows, model.predict(rows)) for model, rows in models]
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved))
    joblib.dump(saved, tmp_path / "joblib")
    skops.io.dump(saved, tmp_path / "skops")
    names = skops.io.get_untrusted_types(file=tmp_path / "skops")
    assert not any("._" in name for name in names)
    for model, rows, expected in skops.io.load(tmp_path / "skops", trusted=names):
        assert_array_equal(model.predict(rows), expected)
    script = """
import joblib
for model, X, y in joblib.load("pickle") + joblib.load("joblib"):
    assert (model.predict(X) == y).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
