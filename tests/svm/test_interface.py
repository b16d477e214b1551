"""Living among scikit-learn's tools: checks, searches, callbacks, warm starts and saving."""

import pickle
import subprocess
import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gramian import SVC, SVR, KernelPerceptron
from gramian.kernels import RBF, Convolution, Kernel, Linear, OnColumns, Pairwise
from tests.svm.common import ESTIMATORS, MACHINES, decide, gaussian, problem


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:The specified nu is infeasible")
@pytest.mark.parametrize(
    "model",
    [
        *(machine(tol=1e-11) for machine in MACHINES),
        KernelPerceptron(),
        SVC(tol=1e-11, probability=True),
        SVC(tol=1e-11, kernel=RBF() + Linear()),
        SVC(kernel="precomputed"),
        SVR(kernel="precomputed"),
    ],
    ids=repr,
)
def test_check_estimator(model):
    estimator_checks.check_estimator(model, on_skip=None)
    if model.kernel == "rbf":
        estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


class Gaussian(Kernel):
    def gram(self, X, Y):
        return gaussian(X, Y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("n", "n_classes"), [(60, 3), (700, 2), (1200, 3)])
def test_every_way_to_give_a_kernel_gives_one_model(estimator, n, n_classes):
    X, y = problem(estimator(), n + 50, n_classes=n_classes)
    X, y, points = X[:n], y[:n], X[n:]
    tight = {"tol": 1e-7} if estimator in MACHINES else {}
    expected = decide(estimator(gamma=0.3, **tight).fit(X, y), points)
    for kernel in (RBF(0.3), Gaussian(), gaussian):
        model = estimator(kernel=kernel, **tight).fit(X, y)
        assert_allclose(decide(model, points), expected, atol=1e-5)
        assert_array_equal(model.support_vectors_, X[model.support_])
    model = estimator(kernel="precomputed", **tight).fit(gaussian(X, X), y)
    assert_allclose(decide(model, gaussian(points, X)), expected, atol=1e-5)


def overlap(a, b):
    return len(a & b)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("container", [list, tuple, pd.Series])
def test_samples_may_be_any_objects(estimator, container, rng):
    members = rng.random((40, 12)) < 0.4
    sets = [set(np.flatnonzero(row)) for row in members]
    y = members[:, :4].sum(axis=1) // 2 % 2
    model = estimator(kernel=Pairwise(overlap)).fit(container(sets), y)
    assert_allclose(
        decide(model, sets), decide(estimator(kernel="linear").fit(members, y), members)
    )
    assert model.support_vectors_ == [sets[i] for i in model.support_]
    assert not hasattr(model, "n_features_in_")


def test_a_costly_kernel_is_computed_about_once():
    calls = []

    def counted(X, Y):
        calls.append(len(X) * len(Y))
        return gaussian(X, Y)

    for n, n_classes in [(300, 2), (1500, 2), (1500, 5)]:
        calls.clear()
        X, y = problem(SVC(), n, n_classes=n_classes)
        model = SVC(kernel=counted, probability=True).fit(X, y)
        assert sum(calls) < 1.1 * n**2
        calls.clear()
        model.predict(X[:10])
        assert sum(calls) == 10 * len(model.support_)


def test_memory_is_the_cache_and_a_few_copies_of_the_data():
    X, y = problem(SVC(), 12_000)
    X = np.tile(X, 40)
    model = SVC(cache_size=30).fit(X[:1000], y[:1000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 25 * 2**20 < peak < 30 * 2**20 + 4 * X.nbytes


def test_pipelines_and_searches():
    X, y = problem(SVC(), 200)
    pipeline = make_pipeline(StandardScaler(), SVC(kernel=RBF() + 0.1 * Linear()))
    search = GridSearchCV(pipeline, {"svc__kernel__rbf__gamma": [1e3, 0.3]}, n_jobs=2).fit(X, y)
    assert search.best_estimator_[-1].kernel_.get_params()["rbf__gamma"] == 0.3
    assert search.best_score_ > 0.85

    bags = [row[:size] for row, size in zip(X, 2 + np.arange(200) % 3, strict=True)]
    labels = [bag.mean() > 0 for bag in bags]
    search = GridSearchCV(SVC(kernel=Convolution(RBF())), {"kernel__kernel__gamma": [1e6, 0.1]})
    assert search.fit(bags, labels).best_score_ > 0.9

    precomputed = cross_val_predict(SVC(kernel="precomputed"), gaussian(X, X), y)
    assert_array_equal(precomputed, cross_val_predict(SVC(gamma=0.3), X, y))


def test_a_frame_with_mixed_columns():
    X, y = problem(SVC(), 100)
    frame = pd.DataFrame({"size": X[:, 1], "colour": np.where(y, "red", "blue")})
    kernel = OnColumns(RBF(), "size") + OnColumns(Pairwise(str.__eq__), "colour")
    model = SVC(kernel=kernel, probability=True).fit(frame, y)
    assert model.score(frame, y) == 1
    assert model.feature_names_in_.tolist() == ["size", "colour"]
    pd.testing.assert_frame_equal(model.support_vectors_, frame.iloc[model.support_])


def test_the_fitted_model_does_not_share_the_kernel():
    X, y = problem(SVC(), 50)
    model = SVC(kernel=RBF(0.3)).fit(X, y)
    model.set_params(kernel__gamma=9.0)
    assert_array_equal(decide(model, X), decide(SVC(gamma=0.3).fit(X, y), X))


@pytest.mark.parametrize("machine", [each for each in MACHINES if each.__name__ != "RampSVC"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("change", ["more C", "less C", "more rows"])
def test_warm_start_reaches_the_same_model_sooner(machine, n_classes, change):
    model = machine(gamma=0.3, warm_start=True, tol=1e-4)
    X, y = problem(model, 1500, n_classes=n_classes)
    model.fit(*((X[:1490], y[:1490]) if change == "more rows" else (X, y)))
    if change != "more rows":
        name = "C" if hasattr(model, "C") else "nu"
        model.set_params(**{name: getattr(model, name) * (1.02 if change == "more C" else 0.98)})
    cold = clone(model).fit(X, y)
    model.fit(X, y)
    assert_allclose(decide(model, X), decide(cold, X), atol=1e-3)
    assert np.sum(model.n_iter_) < np.sum(cold.n_iter_)


@pytest.mark.parametrize("machine", MACHINES)
def test_warm_start_is_harmless_on_unrelated_data(machine):
    model = machine(warm_start=True, tol=1e-8)
    for seed, (n, d, n_classes) in enumerate([(90, 4, 2), (60, 3, 2), (80, 5, 3), (70, 2, 3)]):
        X, y = problem(model, n, d, n_classes, seed)
        assert_allclose(decide(model.fit(X, y), X), decide(clone(model).fit(X, y), X), atol=1e-5)


class Recorder:
    def __init__(self, stop_after=None):
        self.stop_after, self.events, self.models = stop_after, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("(")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(")")
        self.models.append(fitted_estimator)
        return len(self.models) == self.stop_after


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_callbacks_see_each_step_and_change_nothing(estimator, n_classes):
    X, y = problem(estimator(), 2000, n_classes=n_classes)
    recorder = Recorder()
    model = estimator().set_callbacks(recorder).fit(X, y)
    steps = len(recorder.models) - 1
    assert steps > 1
    assert "".join(recorder.events) == "setup(" + "()" * steps + ")teardown"
    assert_array_equal(decide(model, X), decide(estimator().fit(X, y), X))
    assert recorder.models[0].predict(X).shape == y.shape
    assert_allclose(decide(recorder.models[-2], X), decide(model, X), atol=1e-2)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_callback_can_stop_a_fit(estimator, n_classes):
    X, y = problem(estimator(), 2000, n_classes=n_classes)
    recorder = Recorder(stop_after=1)
    model = estimator().set_callbacks(recorder).fit(X, y)
    assert len(recorder.models) == 2
    assert np.sum(model.n_iter_) < np.sum(estimator().fit(X, y).n_iter_)
    assert np.isfinite(decide(model, X)).all()


def test_scikit_learns_own_callbacks(capsys):
    X, y = problem(SVC(), 1500)
    monitor = ScoringMonitor(scoring="accuracy")
    model = SVC().set_callbacks(ProgressBar(), monitor).fit(X, y)
    assert "100%" in capsys.readouterr().out
    assert model.score(X, y) in [row["accuracy"] for row in monitor.get_logs().data]
    GridSearchCV(SVC(), {"C": [1, 2]}, cv=2).set_callbacks(ProgressBar()).fit(X, y)
    assert "SVC" in capsys.readouterr().out


def test_verbose(capsys):
    SVC(verbose=True).fit(*problem(SVC(), 60, n_classes=3))
    assert capsys.readouterr().out.count("converged") == 3


def test_saved_models_open_in_another_process(tmp_path):
    X, y = problem(SVC(), 60, n_classes=3)
    kernels = ["rbf", 2 * OnColumns(RBF(), [0, 1]) + Linear()]
    models = [estimator(kernel=kernel).fit(X, y) for estimator in ESTIMATORS for kernel in kernels]
    models += [SVC(probability=True).fit(X, y), SVC(kernel="precomputed").fit(X @ X.T, y)]
    inputs = [X] * (len(models) - 1) + [X @ X.T]
    saved = [(model, rows, model.predict(rows)) for model, rows in zip(models, inputs, strict=True)]
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved))
    joblib.dump(saved, tmp_path / "joblib")
    skops.io.dump(saved, tmp_path / "skops")
    names = skops.io.get_untrusted_types(file=tmp_path / "skops")
    assert all(name.startswith(("gramian.svm.", "gramian.kernels.")) for name in names)
    assert not any("._" in name for name in names)
    script = f"""
import pickle, joblib, skops.io
with open("pickle", "rb") as file:
    loaded = pickle.load(file)
for model, X, y in loaded + joblib.load("joblib", "r") + skops.io.load("skops", trusted={names}):
    assert (model.predict(X) == y).all()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        SVC().__setstate__({**SVC().__getstate__(), "_format_version": 99})
