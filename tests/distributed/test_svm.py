"""Support vector machines on shards, against fits in memory and the conditions of optimality."""

import os
import pickle
import signal
from contextlib import closing

import dask.array as da
import dask.bag as db
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM, distributed
from gramian._data import take
from gramian._estimator import Monitor
from gramian.distributed import Cluster, Shard, _products, _rounds, _svm, even_homes
from gramian.kernels import RBF, BagOfWords, Matern, OnColumns, RegularizedLaplacian, Spectrum

X, Y = make_classification(600, 4, n_redundant=0, flip_y=0.02, class_sep=1.5, random_state=0)
TARGET = np.sin(X[:, 0]) + 0.3 * X[:, 1]
THREE = np.array(["b", "c", "a"])[Y + (X[:, 0] > 1)]
WEIGHTS = np.random.default_rng(0).integers(0, 3, 600) * (np.arange(600) >= 40)
CUTS = (40, 200, 200, 450)


class InProcess:
    """Stands in for a cluster. `mishap(round, shards)` may say to make each call twice."""

    def __init__(self, shards, mishap):
        self.shards, self.mishap, self.calls = [Shard.of(s, [None] * 2) for s in shards], mishap, []

    def keep(self, wanted):
        self.shards = [shard for shard, keep in zip(self.shards, wanted, strict=True) if keep]

    def spread(self, sizes):
        assert len(sizes) == len(self.shards)

    def share(self, setup):
        self.setup = setup

    def call(self, function):
        return self.call_each(function, [()] * len(self.shards))

    def call_each(self, function, arguments, *news):
        self.calls.append(news)
        for _ in range(2 if self.mishap and self.mishap(len(self.calls), self.shards) else 1):
            pairs = zip(self.shards, arguments, strict=True)
            results = [function(shard, self.setup, *news, *own) for shard, own in pairs]
        return results


def in_process(estimator, *data, cuts=CUTS, mishap=None, monitor=None):
    parts = np.split(np.arange(len(data[1])), cuts)
    cluster = InProcess([tuple(take(each, ids) for each in data) for ids in parts], mishap)
    _svm.fit_svm(model := clone(estimator), cluster, monitor or Monitor())
    return model, [news[0] for news in cluster.calls if news]


@pytest.fixture
def small_sets(monkeypatch):
    """So that a small problem takes many rounds, and shrinks."""
    for name, size in {"_SMALLEST_SET": 48, "_USUAL_SET": 48, "_LARGEST_SET": 96}.items():
        monkeypatch.setattr(_rounds, name, size)


def assert_as_in_memory(model, *data, atol=0.01):
    alone = clone(model).set_callbacks().fit(*data)
    assert vars(model).keys() - {"communication_"} == vars(alone).keys()
    assert_allclose(model.dual_objective_, alone.dual_objective_, rtol=1e-5)
    for name in ("classes_", "shape_fit_", "n_features_in_", "feature_names_in_", "fit_status_"):
        assert_array_equal(getattr(model, name, None), getattr(alone, name, None))
    for name in ("n_iter_", "intercept_", "n_support_"):
        assert np.shape(getattr(model, name)) == np.shape(getattr(alone, name))
    assert type(model.dual_coef_) is type(alone.dual_coef_)
    if is_classifier(model):
        assert_allclose(model.class_weight_, alone.class_weight_)
        assert_array_equal(
            np.asarray(data[1])[model.support_], model.classes_.repeat(model.n_support_)
        )
        model.decision_function_shape = alone.decision_function_shape = "ovo"
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    values = [getattr(each, method)(data[0]) for each in (pickle.loads(pickle.dumps(model)), alone)]
    assert_allclose(*values, atol=atol * min(np.ptp(values[1]), np.abs(values[1]).max()) / 2)
    return alone


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (SVC(C=3), Y),
        (SVC(C=1e-4), Y),
        (SVC(class_weight="balanced", shrinking=False), THREE),
        (SVC(class_weight={"a": 0, "b": 2}), THREE),
        # Its objective is divided by the margin, and so is only as exact as tol.
        (NuSVC(nu=0.2, tol=1e-5), Y),
        (NuSVC(nu=0.3, class_weight={0: 20}, tol=1e-5), Y),
        (SVR(), TARGET),
        (SVR(C=1e-6, epsilon=1e-7), 1e-6 * TARGET + 1),
        (NuSVR(nu=0.2, C=0.1), TARGET),
        (OneClassSVM(nu=0.2), Y),
    ],
    ids=lambda value: " ".join(str(value).split()) if hasattr(value, "fit") else "",
)
def test_each_machine_with_shards_that_lack_classes_samples_or_weight(estimator, y, small_sets):
    data = X[order := np.argsort(y)], y[order], WEIGHTS
    model, _ = in_process(estimator, *data)
    alone = assert_as_in_memory(model, *data)
    assert len(np.setxor1d(model.support_, alone.support_)) <= 0.05 * len(alone.support_)
    assert model.kernel_.gamma == pytest.approx(alone.kernel_.gamma, rel=1e-12)
    assert_array_equal(model.support_vectors_, data[0][model.support_])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.lists(st.integers(0, 150), max_size=4), st.sampled_from([0.1, 30]))
def test_the_conditions_of_optimality_hold_on_all_rows(seed, cuts, C):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(150, 2)).round(1)
    signs = np.where(points[:, 0] + 0.3 * rng.normal(size=150) > 0, 1, -1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_rounds, "_SMALLEST_SET", 16)
        patch.setattr(_rounds, "_USUAL_SET", 16)
        model, _ = in_process(SVC(C=C, gamma=0.5), points, signs, cuts=sorted(cuts))
    alpha = np.zeros(150)
    alpha[model.support_] = model.dual_coef_[0] * signs[model.support_]
    fitted = rbf_kernel(points, gamma=0.5) @ (alpha * signs)
    margins = signs * (fitted + model.intercept_)
    assert (alpha.min(), alpha.max() <= C, alpha @ signs) == (0, True, pytest.approx(0, abs=1e-10))
    assert margins[alpha < C].min() > 1 - 1e-3
    assert margins[alpha > 0].max() < 1 + 1e-3
    assert model.dual_objective_ == pytest.approx(alpha @ (signs * fitted / 2 - 1))


@pytest.mark.parametrize(("estimator", "y"), [(SVC(C=3), Y), (NuSVR(nu=0.1, C=0.1), TARGET)])
def test_calls_that_run_twice_and_shards_that_forget(estimator, y, small_sets):
    calm, news = in_process(estimator, X, y)
    assert any(each.orders[0].shrink for each in news)
    assert max(len(each.rows.positions) for each in news) < 200
    twice, _ = in_process(estimator, X, y, mishap=lambda *_: True)
    assert_array_equal(twice.dual_coef_, calm.dual_coef_)

    def forget(number, shards):
        if number % 3 == 0:
            shards[number % len(shards)].derived.clear()

    assert_as_in_memory(in_process(estimator, X, y, mishap=forget)[0], X, y)


def sentences(rng, n=120):
    texts = [" ".join(rng.choice(list("abcdefgh"), rng.integers(2, 7))) for _ in range(n)]
    return texts, np.array([text.count("a") + rng.random() > 0.8 for text in texts])


@pytest.mark.parametrize("kind", ["numbers", "strings", "nu"])
def test_probabilities_are_those_of_the_same_folds(kind, rng):
    estimator, data = {
        "numbers": (SVC(class_weight="balanced"), (X[:240].round(), THREE[:240], WEIGHTS[:240])),
        "strings": (SVC(kernel=Spectrum(2)), sentences(rng)),
        "nu": (NuSVC(nu=0.3), (X[:120], Y[:120])),
    }[kind]
    estimator.set_params(probability=True, random_state=0)
    model, _ = in_process(estimator, *data, cuts=[40, 90])
    expected = estimator.fit(*data).predict_proba(data[0])
    assert_allclose(model.predict_proba(data[0]), expected, atol=0.005)


@pytest.mark.parametrize("kind", ["far", "function", "idf", "columns", "nodes", "sparse"])
def test_kernels(kind, rng):
    texts, labels = sentences(rng)
    frame = pd.DataFrame({"text": texts, "size": np.sort(X[:120, 0])})
    nodes = [0, 1, 2, 3, 4, 5, 6, 7, 33], np.array([0] * 8 + [1])
    kernel, data = {
        "far": ("linear", (X[:120] + 1e8, Y[:120])),
        "function": (rbf_kernel, (X[:120], Y[:120])),
        "idf": (BagOfWords(weights="idf"), (texts, labels)),
        "columns": (OnColumns(RBF(), ["size"]) + OnColumns(Spectrum(2), "text"), (frame, labels)),
        "nodes": (RegularizedLaplacian(nx.karate_club_graph(), 0.1), nodes),
        "sparse": ("rbf", (sp.csr_array(np.maximum(X[:120] - 1, 0)), Y[:120])),
    }[kind]
    assert_as_in_memory(in_process(SVC(kernel=kernel), *data, cuts=[4, 70])[0], *data)


@pytest.mark.parametrize("kind", ["narrow", "scaled", "far", "one-hot"])
def test_shards_in_tiles(kind, small_sets, monkeypatch):
    monkeypatch.setattr(_products, "_FEWEST_ROWS", 20)
    monkeypatch.setattr(_products, "_FEWEST_COLUMNS", 2)
    codes = sp.hstack([sp.eye_array(30).tocsr()[(7 * x).astype(int) % 30] for x in X.T])
    kernel, rows = {
        "narrow": (RBF(20), X),
        "scaled": (3 * Matern(1.5), X),
        "far": (RBF(0.5), X + 1e8 * (np.arange(600) % 3)[:, None]),
        "one-hot": (RBF(0.3), codes.tocsr()),
    }[kind]
    assert_as_in_memory(in_process(SVC(kernel=kernel), rows, THREE)[0], rows, THREE)


@pytest.mark.parametrize(("kind", "y"), [(SVC, Y), (SVR, TARGET), (NuSVR, TARGET)])
def test_a_linear_kernel_on_unscaled_features(kind, y):
    rows = X * [1, 30, 1000, 0.1] + 500
    assert_as_in_memory(in_process(kind(kernel="linear", C=100), rows, y)[0], rows, y)


def test_a_kernel_that_is_resolved_on_a_sample_says_so(rng, monkeypatch):
    monkeypatch.setattr("gramian.distributed._survey._MOST_RESOLVED_ON", 50)
    with pytest.warns(UserWarning, match="on 50 of the 120 samples"):
        in_process(SVC(kernel=BagOfWords(weights="idf")), *sentences(rng), cuts=[60])


def test_unknown_bases_are_ignored_without_fetching_every_sample(rng, monkeypatch):
    monkeypatch.setattr("gramian.distributed._survey._MOST_RESOLVED_ON", 20)
    dna, y = ["".join(rng.choice(list("ACGTN"), 20)) for _ in range(40)], np.arange(40) % 2
    model = in_process(SVC(kernel=2 * Spectrum(2)), dna, y, cuts=[20])[0]
    assert model.kernel_.kernel.ignore == "NnXx"


def test_an_objective_that_is_small_beside_the_targets_is_still_reached(small_sets):
    """Here the tolerance alone, which is on the slopes, leaves it further off."""
    given, data = SVR(epsilon=0), (X[:300, :3], X[:300, 0])
    best = clone(given).set_params(tol=1e-7).fit(*data).dual_objective_
    assert in_process(given, *data, cuts=[99])[0].dual_objective_ == pytest.approx(best, rel=1e-5)


def test_no_support_vectors_and_two_samples():
    model, _ = in_process(SVR(epsilon=10), X, TARGET)
    assert model.support_vectors_.shape == (0, 4)
    assert_allclose(model.predict(X[:2]), SVR(epsilon=10).fit(X, TARGET).predict(X[:2]))
    assert_as_in_memory(in_process(SVC(), X[:2], np.arange(2), cuts=[1])[0], X[:2], np.arange(2))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(max_iter=150, C=30), "max_iter"),
        (SVC(kernel="sigmoid", gamma=1, coef0=-1), "indefinite"),
        (SVC(kernel=rbf_kernel, gamma=3), "gamma"),
    ],
)
def test_warnings(estimator, message, small_sets):
    with pytest.warns(UserWarning, match=message):
        model, _ = in_process(estimator, X, Y)
    if message == "max_iter":
        assert (model.n_iter_.tolist(), model.fit_status_) == ([150], 1)


def test_a_fit_that_is_stopped_reports_the_objective_of_its_model(small_sets):
    class Stopper(Monitor):
        def step(self, name, solution):
            seen.append(solution()["dual_objective_"][0])
            return len(seen) == 6

    seen = []
    model, _ = in_process(SVC(C=3, gamma=0.3), X, Y, monitor=Stopper())
    beta = model.dual_coef_[0]
    objective = beta @ rbf_kernel(model.support_vectors_, gamma=0.3) @ beta / 2 - abs(beta).sum()
    assert model.fit_status_ == 1
    assert np.diff(seen).max() < 1e-6
    assert model.dual_objective_ == pytest.approx(objective)


@pytest.mark.parametrize("kind", ["unknown sizes", "sparse blocks", "frames", "bag", "no y"])
def test_on_a_cluster(kind, client, rng):
    lazy, kept, texts = da.from_array(X, (250, 2)), X[:, 1] > -1, sentences(rng)
    frame, mask = pd.DataFrame(X).add_prefix("x"), lazy[:, 1] > -1
    sparse = lazy.rechunk({1: 4}).map_blocks(sp.csr_array)
    estimator, data, whole = {
        "unknown sizes": (
            SVC(),
            (lazy[mask], da.from_array(THREE, 250)[mask]),
            (X[kept], THREE[kept]),
        ),
        "sparse blocks": (SVR(), (sparse, TARGET, WEIGHTS), (sp.csr_array(X), TARGET, WEIGHTS)),
        "frames": (SVC(), [(frame[:99], Y[:99]), (frame.iloc[99:, ::-1], Y[99:])], (frame, Y)),
        "bag": (
            SVC(kernel=Spectrum(2)),
            (db.from_sequence(texts[0], npartitions=2), texts[1]),
            texts,
        ),
        "no y": (OneClassSVM(nu=0.2), lazy, (X,)),
    }[kind]
    model = distributed.fit(estimator, data)
    assert_as_in_memory(model, *whole)
    traffic = model.communication_
    assert 2 <= traffic["messages"] / traffic["rounds"] / traffic["n_shards"] < 3
    assert not hasattr(estimator, "support_")


def test_traffic_is_that_of_the_working_sets(client, small_sets):
    def bytes_a_round(n):
        data = da.random.default_rng(0).normal(size=(n, 10), chunks=(n // 2, 10))
        with pytest.warns(ConvergenceWarning):
            traffic = distributed.fit(SVR(max_iter=60), (data, data[:, 0])).communication_
        return (traffic["bytes_sent"] + traffic["bytes_received"]) / traffic["rounds"]

    assert bytes_a_round(40_000) < 1.3 * bytes_a_round(1000)


def test_shards_that_share_a_worker_are_spread(client):
    client.wait_for_workers(2, timeout=60)
    shards = client.scatter([(X, Y)] * 4, workers=[min(client.nthreads())], hash=False)
    with closing(Cluster(client, shards, None)) as cluster:
        cluster.spread(np.full(4, 600))
        processes = cluster.call(lambda *_: os.getpid())
    assert np.unique(processes, return_counts=True)[1].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("homes", "sizes", "expected"),
    [("aaa", [5, 5, 5], "abb"), ("abb", [5, 5, 4], "abb"), ("bbbb", [9, 9, 9, 1], "bbab")],
)
def test_even_homes(homes, sizes, expected):
    assert "".join(even_homes(list(homes), np.array(sizes), {"a": 1, "b": 2})) == expected


def test_a_worker_dies_in_the_middle_of_a_round(client, tmp_path):
    client.wait_for_workers(2, timeout=60)
    victim = min(client.run(os.getpid).values())

    def kernel(A, B):
        if os.getpid() == victim:
            with open(tmp_path / "calls", "a") as calls:
                calls.write(".")
            if (tmp_path / "calls").stat().st_size > 2 and len(A) != len(B):
                os.kill(victim, signal.SIGKILL)
        return rbf_kernel(A, B)

    shards = [(X[at : at + 150], TARGET[at : at + 150]) for at in range(0, 600, 150)]
    model = distributed.fit(SVR(kernel=kernel), shards)
    assert victim not in client.run(os.getpid).values()
    assert model.dual_objective_ == pytest.approx(
        SVR(gamma=0.25).fit(X, TARGET).dual_objective_, rel=1e-5
    )


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (SVC(kernel="precomputed"), (X, Y), "the kernel itself"),
        (SVC(), (X, 0 * Y), "two classes"),
        (SVC(), (X, TARGET), "continuous"),
        (SVC(), [(X, Y), (X, THREE)], "mix strings and numbers"),
        (SVC(), [(X, Y), (X[:, :3], Y)], "numbers of features"),
        (SVR(), [(X, Y), (X * np.nan, Y, 0 * Y)], r"(?s)NaN.*shard 1"),
        (SVR(), (X, Y, 0 * Y), "positive sample_weight"),
        (NuSVC(nu=0.9), (X, X[:, 0] > 1), "infeasible"),
    ],
)
def test_bad_input(estimator, data, message, client):
    with pytest.raises(ValueError, match=message):
        distributed.fit(estimator, data)
