"""Fits on a real cluster, against the same fits in memory."""

import gc
import os
import pickle
import signal
import threading
import time

import dask
import dask.array as da
import dask.bag as db
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from gramian import (
    SVC,
    KernelRidge,
    LinearSVC,
    LinearSVR,
    RampSVC,
    SequenceSVM,
    StructuredSVM,
    distributed,
)
from gramian.distributed import Cluster, Shard
from gramian.kernels import RBF, Laplacian, OnColumns, Spectrum
from gramian.structured import StructuredModel

X, Y = make_classification(600, 12, n_informative=6, flip_y=0.1, random_state=0)
BLOCKS = (da.from_array(X, (250, 5)), da.from_array(Y, 170))


class AfterRound:
    """A callback that does something once."""

    def __init__(self, number, action):
        self.remaining, self.action = number, action

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        self.remaining -= 1
        if self.remaining == 0:
            self.action()


def assert_same_optimum(model, *data):
    """The two fits' objectives agree, and each is above the other's lower bound."""
    alone = clone(model).set_callbacks().fit(*data)
    assert model.duality_gap_ <= model.tol
    assert model.objective_ == pytest.approx(alone.objective_, rel=1.05 * model.tol)
    assert -model.dual_objective_ <= alone.objective_ * (1 + 1e-12)
    assert -alone.dual_objective_ <= model.objective_ * (1 + 1e-12)
    return alone


def hinge_objective(model, X, y):
    margins = (2 * y - 1) * model.decision_function(X)
    penalty = 0.5 * (model.coef_**2).sum() + 0.5 * model.intercept_[0] ** 2
    return penalty + model.C * np.maximum(1 - margins, 0).sum()


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "hinge", "tol": 1e-3},
        {"loss": "logistic", "class_weight": "balanced", "fit_intercept": False},
        {"penalty": "l1", "C": 0.05, "tol": 1e-3},
        {"penalty": "elasticnet", "intercept_scaling": 3.0},
    ],
    ids=str,
)
def test_linear_on_dask_arrays(parameters, client):
    given = LinearSVC(**parameters)
    model = distributed.fit(given, BLOCKS)
    alone = assert_same_optimum(model, X, Y)
    assert not hasattr(given, "coef_")
    assert np.mean(pickle.loads(pickle.dumps(model)).predict(X) == alone.predict(X)) > 0.98
    if model.loss == "hinge":
        assert model.objective_ == pytest.approx(hinge_objective(model, X, Y))
    assert model.communication_["n_shards"] == 3
    assert model.communication_["rounds"] == model.n_iter_ + 2
    assert not hasattr(model.fit(X, Y), "communication_")


def test_shards_that_lack_classes_samples_or_weight(client, rng):
    order = np.argsort(y := (X[:, 0] > 1) + Y)
    frame = pd.DataFrame(X[order]).add_prefix("x")
    y, weights = np.array(["a", "b", "c"])[y[order]], rng.integers(0, 3, len(y))
    weights[:20] = 0
    cuts = [slice(20), slice(20, 200), slice(0), slice(200, None)]
    shards = [(frame[cut], y[cut], weights[cut]) for cut in cuts]
    shards[1] = dask.delayed(tuple)(shards[1])
    shards[3] = client.submit(pickle.loads, pickle.dumps(shards[3]))
    model = distributed.fit(LinearSVC(C=0.1, tol=1e-3), shards, client)
    alone = assert_same_optimum(model, frame, y, weights)
    assert_array_equal(model.classes_, alone.classes_)
    assert_array_equal(model.feature_names_in_, frame.columns)


class Selection:
    """Like columns of a shuffled Dask data frame, whose order depends on how they are optimised."""

    def __init__(self, values):
        self.values = values

    def to_delayed(self, optimize_graph=True):
        values = self.values[::-1] if optimize_graph and self.values.ndim == 1 else self.values
        return list(map(dask.delayed, np.split(values, 2)))


def test_selections_from_one_frame_keep_their_rows_together(client):
    model = distributed.fit(LinearSVC(tol=0.01), (Selection(X), Selection(Y)))
    assert_same_optimum(model, X, Y)


def test_regression_on_data_in_memory(client):
    target = X[:, 0] - 2 * X[:, 1] + Y
    model = distributed.fit(LinearSVR(epsilon=0.1, C=0.1, tol=1e-3), (sp.csr_array(X), target))
    assert_same_optimum(model, X, target)
    assert model.coef_.shape == (12,)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_regression_in_other_units(scale, client):
    target = X[:, 0] - 2 * X[:, 1] + Y
    given = LinearSVR(C=0.1, tol=1e-3, max_iter=200)
    expected = clone(given).fit(X, target).predict(X)
    given.set_params(C=0.1 * scale)
    data = (X + 1e6, scale * (target + 1000))
    model = distributed.fit(given, data)
    assert_same_optimum(model, *data)
    assert_allclose(model.predict(data[0]) / scale - 1000, expected, atol=0.15)
    rough = distributed.fit(given, data, method="average")
    assert -rough.dual_objective_ < model.objective_ < rough.objective_ < 1.1 * model.objective_


def test_labels_are_kept_exactly_or_refused(client):
    labels = 2**53 + Y
    model = distributed.fit(LinearSVC(tol=0.01), [(X, labels), (X, labels.astype(np.uint64))])
    assert model.classes_.tolist() == [2**53, 2**53 + 1]
    assert model.score(X, labels) > 0.7
    with pytest.raises(ValueError, match="mix strings and numbers"):
        distributed.fit(LinearSVC(), [(X, Y), (X, Y.astype(str))])
    with pytest.raises(ValueError, match=r"(?s)NaN.*shard 1"):
        distributed.fit(LinearSVC(), [(X, Y), (X[:2], [1, np.nan])])


def test_the_base_of_files_is_not_guessed_and_their_width_is_limited(client, tmp_path):
    data, path = X * (np.arange(12) > 0), str(tmp_path / "part.svm")
    dump_svmlight_file(data, Y, path)
    with pytest.raises(ValueError, match="zero_based=True"):
        distributed.fit(LinearSVC(), path, n_features=12)
    dump_svmlight_file(data[:300], Y[:300], path)
    dump_svmlight_file(data[300:], Y[300:], f"{path}2", comment="with a header")
    assert_same_optimum(model := distributed.fit(LinearSVC(tol=0.01), f"{path}*"), data, Y)
    assert model.score(data, Y) > 0.7
    (tmp_path / "wide").write_text("1 2000000000:1\n0 1:1\n")
    for estimator in (LinearSVC(), LinearSVR()):
        with pytest.raises(MemoryError, match="limit"):
            distributed.fit(estimator, tmp_path / "wide")


@pytest.mark.parametrize("layout", [np.array, sp.csr_array, pd.DataFrame])
def test_dask_knows_a_shards_size(layout):
    assert X.nbytes < sizeof(Shard(layout(X), Y, np.ones(600))) < 2 * X.nbytes


def test_files_share_one_base_and_width(client, tmp_path):
    data = X.copy()
    data[:300, 0] = data[300:, -1] = 0  # Alone, the first would seem one-based.
    for number, part in enumerate((slice(300), slice(300, None))):
        dump_svmlight_file(data[part], Y[part], str(tmp_path / f"part-{number}.svm"))
    (tmp_path / "part-2.svm").write_text("# nothing yet\n")
    model = distributed.fit(LinearSVC(), tmp_path / "part-*.svm")
    alone = assert_same_optimum(model, data, Y)
    assert model.zero_based_
    assert_allclose(model.coef_, alone.coef_, atol=0.05)
    assert_array_equal(model.predict(tmp_path / "part-0.svm"), model.predict(data[:300]))

    with pytest.raises(ValueError, match=r"part-0.svm.*beyond n_features=11"):
        distributed.fit(LinearSVC(), tmp_path / "part-*.svm", n_features=11)
    (tmp_path / "part-2.svm").write_text("1 1:2\n0 2:nan\n")
    with pytest.raises(ValueError, match=r"part-2.svm.*line 2"):
        distributed.fit(LinearSVC(), sorted(tmp_path.glob("*.svm")))
    with pytest.raises(FileNotFoundError):
        distributed.fit(LinearSVC(), tmp_path / "other-*.svm")


def test_averaging_reports_a_true_gap(client):
    model = distributed.fit(LinearSVC(loss="hinge"), BLOCKS, method="average")
    best = LinearSVC(loss="hinge", tol=1e-7).fit(X, Y).objective_
    assert model.objective_ == pytest.approx(hinge_objective(model, X, Y))
    assert -model.dual_objective_ < best < model.objective_ < 1.1 * best
    assert model.duality_gap_ == pytest.approx(1 + model.dual_objective_ / model.objective_)
    assert (model.n_iter_, model.communication_["rounds"]) == (1, 3)
    twins = distributed.fit(LinearSVC(), [(X, Y), (X, Y)], method="average")
    assert twins.duality_gap_ <= twins.tol


def test_traffic_does_not_grow_with_the_data(client):
    def sent_by_workers():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    def traffic(n):
        data = da.random.default_rng(0).normal(size=(n, 10), chunks=(n // 5, 10))
        start = []
        watcher = AfterRound(1, lambda: start.append(sent_by_workers()))
        with pytest.warns(ConvergenceWarning):
            model = distributed.fit(
                LinearSVC(max_iter=4).set_callbacks(watcher), (data, data[:, 0] > 0)
            )
        assert sent_by_workers() - start[0] < 50_000
        return model.communication_["bytes_sent"] + model.communication_["bytes_received"]

    assert traffic(100) == pytest.approx(traffic(50_000), rel=0.01)


@pytest.mark.parametrize("kernel", ["rbf", RBF() + OnColumns(Laplacian(), [0, 1])], ids=str)
def test_ridge_has_the_centres_and_the_solution_of_one_machine(kernel, client, rng):
    data, y = make_friedman1(900, random_state=0)
    data[:300] *= 2
    y = y if kernel == "rbf" else np.column_stack([y, -(y**2)])
    weights = rng.integers(0, 3, 900) * (np.arange(900) >= 100)
    given = KernelRidge(0.01, kernel=kernel, n_centers=40, tol=1e-9, random_state=0)
    model = distributed.fit(given, (da.from_array(data, (100, 10)), y, weights))
    alone = given.fit(data, y, weights)
    assert set(model.support_) == set(alone.support_)
    assert_array_equal(model.X_fit_, data[model.support_])
    assert_allclose(model.predict(data), alone.predict(data), rtol=1e-6, atol=1e-5)


def test_ridge_on_a_bag_of_strings(client, rng):
    strings = ["".join(rng.choice(list("ACGT"), 20)) for _ in range(200)]
    y = [text.count("AC") for text in strings]
    given = KernelRidge(kernel=Spectrum(3), n_centers=20, tol=1e-9, random_state=0)
    model = distributed.fit(given, (db.from_sequence(strings, npartitions=3), y))
    assert_allclose(model.predict(strings), given.fit(strings, y).predict(strings), atol=1e-6)


class Multiclass(StructuredModel):
    def initialize(self, X, y):
        self.n_classes = max(y) + 1

    def joint_feature(self, x, y):
        return np.outer(np.arange(self.n_classes) == y, x).ravel()

    def loss(self, y, other):
        return float(y != other)

    def inference(self, x, w):
        return int(np.argmax(w.reshape(self.n_classes, -1) @ x))

    def loss_augmented_inference(self, x, y, w):
        return int(np.argmax(w.reshape(self.n_classes, -1) @ x + (np.arange(self.n_classes) != y)))


def test_a_model_of_ones_own(client):
    model = distributed.fit(StructuredSVM(Multiclass(), 0.05), (X[:80], Y[:80]))
    assert_same_optimum(model, X[:80], Y[:80])
    with pytest.raises(ValueError, match="different models on different shards"):
        distributed.fit(StructuredSVM(Multiclass()), [(X[:2], [0, 1]), (X[:2], [0, 2])])


def sentences(rng):
    """The two halves differ in their words and in their tags."""
    words = [rng.integers(3 * (i >= 20), 6 + 3 * (i >= 20), rng.integers(6)) for i in range(40)]
    features = [[{"word": str(word)} for word in each] for each in words]
    return features, [["abc"[word // 3] for word in each] for each in words]


def test_sequences_with_different_words_and_tags_on_each_shard(client, rng):
    features, tags = sentences(rng)
    model = distributed.fit(SequenceSVM(C=0.5), (features, tags))
    assert_same_optimum(model, features, tags)
    assert model.score(features, tags) > 0.95


@pytest.mark.parametrize("name", ["linear", "ridge", "structured"])
def test_a_fit_outlives_a_worker(name, client, rng):
    given, data = {
        "linear": (LinearSVC(loss="hinge", tol=1e-3), (X, Y)),
        "ridge": (KernelRidge(0.01, kernel="rbf", n_centers=30, tol=1e-9, random_state=0), (X, Y)),
        "structured": (SequenceSVM(C=0.5), sentences(rng)),
    }[name]
    client.wait_for_workers(2, timeout=60)
    size = len(data[1])
    shards = [tuple(part[at : at + size // 4] for part in data) for at in range(0, size, size // 4)]
    victim = min(client.run(os.getpid).values())
    killer = AfterRound(2, threading.Timer(0.005, os.kill, (victim, signal.SIGTERM)).start)
    model = distributed.fit(clone(given).set_callbacks(killer), shards)
    assert victim not in client.run(os.getpid).values()
    if name == "ridge":
        assert_allclose(model.predict(X), given.fit(X, Y).predict(X), atol=1e-6)
    else:
        assert_same_optimum(model, *data)


def test_scattered_data_that_is_lost(client):
    client.wait_for_workers(2, timeout=60)
    address, victim = min(client.run(os.getpid).items())
    shards = client.scatter([(X, Y)], workers=[address], hash=False)
    killer = AfterRound(2, lambda: os.kill(victim, signal.SIGTERM))
    for estimator in (LinearSVC(loss="hinge", tol=1e-9).set_callbacks(killer), LinearSVC()):
        with pytest.raises(RuntimeError, match="Scattered data is lost"):
            distributed.fit(estimator, shards)


def test_a_round_that_always_loses_a_worker_is_given_up(client, monkeypatch):
    monkeypatch.setattr(Cluster, "_attempt", lambda *arguments: None)
    with pytest.raises(RuntimeError, match="died in each of 4 attempts"):
        distributed.fit(LinearSVC(), (X, Y))


def test_a_search_runs_under_joblibs_backend(client):
    strings = [
        "".join("ACGT"[int(value > 0) + 2 * label] for value in row)
        for row, label in zip(X[:60], Y[:60] ^ (X[:60, 0] > 1), strict=True)
    ]
    search = GridSearchCV(SVC(kernel=Spectrum()), {"kernel__k": [2, 3], "C": [1, 10]}, cv=2)
    expected = search.fit(strings, Y[:60]).cv_results_["mean_test_score"]
    search.set_params(
        n_jobs=2,
        refit=False,
        scoring=lambda *scored: {"score": scored[0].score(*scored[1:]), "process": os.getpid()},
    )
    # While a killed worker is away, joblib sees one thread and stays in this process.
    client.wait_for_workers(2, timeout=60)
    with joblib.parallel_config(backend="dask"):
        results = search.fit(strings, Y[:60]).cv_results_
    assert set(results["split0_test_process"]) <= set(client.run(os.getpid).values())
    assert_array_equal(results["mean_test_score"], expected)


@pytest.mark.parametrize(
    ("estimator", "data", "options", "message"),
    [
        (RampSVC(), BLOCKS, {}, "can't be fitted on shards"),
        (KernelRidge(), BLOCKS, {}, "needs n_centers"),
        (KernelRidge(n_centers=5, kernel="precomputed"), BLOCKS, {}, "the kernel itself"),
        (KernelRidge(n_centers=5), BLOCKS, {"method": "average"}, "LinearSVR only"),
        (KernelRidge(n_centers=5), "some.svm", {}, "Only linear models"),
        (KernelRidge(n_centers=5), [(X, Y), (X[:, :3], Y)], {}, "numbers of features"),
        (LinearSVC(), BLOCKS, {"method": "quick"}, "method must be"),
        (LinearSVC(C=-1), BLOCKS, {}, "'C' parameter"),
        (LinearSVC(multi_class="crammer_singer"), BLOCKS, {}, "multi_class"),
        (LinearSVC(), BLOCKS[0], {}, "data must be"),
        (LinearSVC(), X, {"client": Y}, "as one argument"),
        (LinearSVC(), [], {}, "data must be"),
        (LinearSVC(), (Selection(X), db.from_sequence(Y, npartitions=3)), {}, "partitioned"),
        (LinearSVC(), (Selection(X), Selection(Y[2:])), {}, "inconsistent numbers"),
        (LinearSVC(), (X, None, Y), {}, "both X and y"),
        (LinearSVC(), ([dask.delayed(X)], [dask.delayed(Y)]), {}, "list of shards"),
        (LinearSVC(), (BLOCKS[0], Y[1:]), {}, "inconsistent numbers"),
        (LinearSVC(), (X, Y, 0 * Y), {}, "positive sample_weight"),
        (LinearSVC(), (X, Y, -Y), {}, "negative"),
        (LinearSVC(), (X, 0 * Y), {}, "two classes"),
        (LinearSVC(), (X * np.nan, Y), {}, "NaN"),
        (LinearSVC(), [(X, Y), (X[:, :3], Y)], {}, "3 features"),
        (LinearSVC(), [dask.delayed(len)(X)], {}, "A shard must be"),
    ],
)
def test_bad_input(estimator, data, options, message, client):
    with pytest.raises((TypeError, ValueError), match=message):
        distributed.fit(estimator, data, **options)


def test_nothing_is_left_on_the_workers(client):
    # joblib keeps the results of an earlier search in a cycle. Ours must go without a collection.
    gc.collect()
    with pytest.raises(ValueError, match="two classes"):
        distributed.fit(LinearSVC(), (X, 0 * Y))
    distributed.fit(LinearSVC(tol=0.5), BLOCKS)
    deadline = time.monotonic() + 20
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())
