"""The classifier against kernel and linear SVMs, and its behaviour as an estimator."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from functools import partial
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.callback import ScoringMonitor
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from gramian import HashedMultitaskClassifier, MultitaskHasher
from gramian._solvers.linear import hashed
from gramian.hashing import Calibration, empty_filter, only_seen, permutations, remember
from gramian.kernels import BagOfWords, Linear, Multitask
from tests.hashing.mail import enron, generated_mail

Classifier = partial(HashedMultitaskClassifier, n_bits=14)


def mail(n, n_classes=2):
    """Short texts whose label depends on the topic and the user, with some noise."""
    rng = np.random.default_rng(0)
    topics, users = rng.integers(6, size=n), rng.integers(4, size=n)
    y = (topics + (users == 0) * (topics < 2) + (rng.random(n) < 0.05)) % n_classes
    words = rng.integers(12, size=(n, 6)) + 12 * (topics[:, None] + 1) * (rng.random((n, 6)) < 0.6)
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return list(zip(texts, users.tolist(), strict=True)), y


def stream(model, X, y, size):
    for at in range(0, len(y), size):
        model.partial_fit(X[at : at + size], y[at : at + size], classes=np.unique(y))
    return model


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("content", ["text", "vectors"])
def test_a_wide_table_gives_the_svm_with_the_multitask_kernel(content, C, rng):
    X, y = mail(200, 3)
    y, kernel = y == 0, Multitask(BagOfWords(binary=True), 1)
    if content == "vectors":
        X = [(rng.normal(3 + label, size=4), user) for (_, user), label in zip(X, y, strict=True)]
        kernel = Multitask(Linear(), 1)
    X[:5] = [(cell, None) for cell, _ in X[:5]]
    test = X[150:] + [(cell, task) for cell, _ in X[150:160] for task in ("new", None)]
    X, y = X[:150], y[:150]
    exact = svm.SVC(C=C, kernel="precomputed", tol=1e-8).fit(kernel(X), y)
    model = Classifier(n_bits=22, C=C, tol=1e-8).fit(X, y)
    expected = exact.decision_function(kernel(test, X))
    # At large C, the limit is the single precision of scikit-learn's kernel cache.
    assert_allclose(model.decision_function(test), expected, atol=0.02 if C > 1 else 1e-3)
    assert 0 <= model.duality_gap_ == model.convergence_["gap"][-1] <= 1e-8
    assert -model.dual_objective_ == pytest.approx(model.objective_)


def peer(loss):
    if loss == "logistic":
        return LogisticRegression(fit_intercept=False, tol=1e-10, max_iter=10_000)
    return svm.LinearSVC(loss=loss, fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_two_classes_in_a_crowded_table(loss):
    X, y = mail(100)
    model = Classifier(n_bits=5, loss=loss, fit_intercept=False, task_weight=0.5, tol=1e-10)
    rows = model.fit(X, y).hasher_.transform(X)
    assert_allclose(model.coef_, peer(loss).fit(rows, y).coef_[0], atol=1e-4)
    assert_allclose(model.decision_function(X), rows @ model.coef_, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "n_bits"), [("hinge", 3), ("hinge", 10), ("squared_hinge", 6), ("logistic", 6)]
)
def test_many_classes_are_one_problem_on_their_joint_features(loss, n_bits):
    X, y = mail(60, 5)
    model = Classifier(n_bits=n_bits, loss=loss, tol=1e-9, max_iter=10_000).fit(X, y)
    wide, size = MultitaskHasher(30).transform(X).tocoo(), 2**n_bits
    blocks = []
    for j in range(5):
        columns = ((wide.col >> 30 - n_bits) + permutations(5)[wide.col % 256, j]) % size
        features = sp.coo_array((wide.data, (wide.row, columns)), (60, size)).toarray()
        blocks.append(np.hstack([features, np.tile(np.eye(5)[j], (60, 1))]))
    exact = peer(loss).fit(np.vstack(blocks), np.concatenate([y == j for j in range(5)]))
    assert_allclose(np.append(model.coef_, model.intercept_), exact.coef_[0], atol=1e-3)
    expected = exact.decision_function(np.vstack(blocks)).reshape(5, 60).T
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


def test_many_classes_on_unscaled_numbers():
    X, y = load_wine(return_X_y=True)
    model = Classifier(text_column=None, task_column=None, loss="squared_hinge", tol=1e-8)
    exact = svm.LinearSVC(dual=False, tol=1e-12, max_iter=10_000).fit(X, y)
    assert_allclose(model.fit(X, y).decision_function(X), exact.decision_function(X), atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_unseen_task_gets_exactly_the_shared_model(n_classes):
    X, y = mail(200, n_classes)
    model = Classifier(n_bits=6).fit([*X, ("w1", "ignored")], [*y, 0], [1] * 200 + [0])

    def decide(task):
        return model.decision_function([(text, task) for text, _ in X])

    for task in ("new", "0", "ignored", np.nan, pd.NA):
        assert_array_equal(decide(task), decide(None))
    assert not np.allclose(decide(0.0), decide(None))
    model.partial_fit([("w1", "new")], [1])
    assert not np.allclose(decide("new"), decide(None))
    model.set_params(task_weight=0).fit(X, y)
    assert_array_equal(decide(0), decide(None))


def test_the_filter_errs_as_rarely_as_documented(rng):
    seen = empty_filter(14)
    for keys in (rng.integers(2**63, size=2**14 + 20_000), np.arange(2**14 + 20_000)):
        seen.fill(0)
        remember(seen, keys[: 2**14])
        known = only_seen(seen, keys) == keys
        assert known[: 2**14].all()
        assert known[2**14 :].mean() == pytest.approx((1 - np.exp(-1)) ** 8, rel=0.2)


def test_the_size_does_not_depend_on_the_users():
    sizes = set()
    for n_users in (2, 400_000):
        users = np.arange(max(n_users, 1000)) % n_users
        X = np.column_stack([np.ones(len(users)), users])
        model = Classifier(n_bits=22, max_iter=1).partial_fit(X, users % 2, classes=[0, 1])
        sizes.add(len(pickle.dumps(model)))
    assert len(sizes) == 1
    assert sizes.pop() == pytest.approx(13 * 2**22, abs=5000)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_count_as_repeats(n_classes, rng):
    X, y = mail(80, n_classes)
    counts = rng.integers(3, size=80)
    model = Classifier(class_weight="balanced", tol=1e-8)
    expected = model.fit([X[i] for i in np.repeat(range(80), counts)], np.repeat(y, counts))
    scores, probabilities = expected.decision_function(X), expected.predict_proba(X)
    assert_allclose(model.fit(X, y, counts).decision_function(X), scores, atol=1e-3)
    assert_allclose(model.predict_proba(X), probabilities, atol=0.02)


def test_a_class_without_weight_is_never_predicted():
    X, y = mail(300, 3)
    model = Classifier(class_weight={1: 0}).fit(X, y)
    assert set(model.predict([*X, ("", None)])) == {0, 2}
    assert model.predict_proba(X).shape == (300, 3)
    assert model.score(X, y, y != 1) > 0.9


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("size", [None, 25, 600])
def test_partial_fit_is_about_as_accurate_and_probabilities_are_honest(n_classes, size):
    X, y = mail(3500, n_classes)
    model = Classifier().fit(X[:1500], y[:1500])
    accuracy = model.score(X[1500:], y[1500:])
    model = stream(Classifier(), X[:1500], y[:1500], size) if size else model
    assert model.score(X[1500:], y[1500:]) > accuracy - 0.02 > 0.83
    probabilities = model.predict_proba(X[1500:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == model.predict(X[1500:])) > 0.99
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_partial_fit_goes_on_from_fit_without_forgetting(n_classes):
    X, y = mail(1500, n_classes)
    model = Classifier().fit(X[:1000], y[:1000])
    before = model.score(X[1000:], y[1000:])
    # A new user calls everything class 1.
    for text, _ in X[:40]:
        model.partial_fit([(text, "new")], [1])
    assert np.mean(model.predict([(text, "new") for text, _ in X[1000:]]) == 1) > 0.7
    assert model.score(X[1000:], y[1000:]) > before - 0.03
    assert not hasattr(model, "duality_gap_")


def test_partial_fit_keeps_nothing_for_each_batch():
    def learn(batches):
        for batch in batches:
            X = [(f"a{batch} b{batch}x{i}", f"u{batch}x{i}") for i in range(100)]
            model.partial_fit(X, np.arange(100) % 2, classes=[0, 1])
        return tracemalloc.get_traced_memory()[0]

    model = Classifier()
    learn([0])
    tracemalloc.start()
    early, late = learn(range(5)), learn(range(5, 25))
    tracemalloc.stop()
    assert late - early < 100_000


@pytest.mark.parametrize(("n_classes", "n_bits"), [(2, 14), (3, 14), (3, 5)])
def test_an_interrupted_call_changes_nothing(n_classes, n_bits, monkeypatch):
    X, y = mail(100, n_classes)
    model = Classifier(n_bits=n_bits).fit(X[:80], y[:80])
    before, stiffen = joblib.hash(model), hashed.stiffen

    def interrupt(*arguments):
        stiffen(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(hashed, "stiffen", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit([(text, "new") for text, _ in X[80:]], y[80:])
    with pytest.raises(ValueError, match="two classes"):
        model.fit(X, np.zeros(100))
    assert joblib.hash(model) == before


def test_a_batch_that_fails_after_its_descent_changes_nothing(monkeypatch):
    X, y = mail(100)
    fitted, blank = Classifier().fit(X[:80], y[:80]), Classifier()
    monkeypatch.setattr(Calibration, "streamed", mock.Mock(side_effect=KeyboardInterrupt))
    for model in (fitted, blank):
        before = joblib.hash(model)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit([(text, "new") for text, _ in X[80:]], y[80:], [0, 1])
        assert joblib.hash(model) == before


def test_mistakes_with_partial_fit():
    X, y = mail(20)
    with pytest.raises(ValueError, match="classes must be passed"):
        Classifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="needs all the labels"):
        Classifier(class_weight="balanced").partial_fit(X, y, [0, 1])
    model = Classifier().partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X, y, [0, 1, 2])
    scores = model.decision_function(X)
    with pytest.raises(ValueError, match="trained with max_edits=0"):
        model.set_params(max_edits=1).partial_fit(X, y)
    assert_array_equal(model.decision_function(X), scores)


def test_hard_problems():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        Classifier(max_iter=1, tol=1e-12).fit(*mail(100))
    with pytest.raises(ValueError, match="too few for 5 classes"):
        Classifier(n_bits=2).fit(*mail(50, 5))
    with pytest.raises(ValueError, match="Scale them"):
        Classifier().fit([({"a": 1e200}, 1), ("b", 1)], [0, 1])
    for text in ("", "same"):
        model = Classifier().fit([(text, 1)] * 3, ["a", "b", "b"])
        assert model.predict([(text, 1)]) == "b"
        assert np.isfinite(model.predict_proba([(text, 1)])).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_explanations_add_up_to_the_decision(n_classes):
    options = {"ngram_range": (1, 2), "char_ngram_range": (3, 3), "max_edits": 1, "binary": False}
    model = Classifier(n_bits=9, task_weight=0.5, **options).fit(*mail(100, n_classes))
    for task in (0, "new"):
        items = model.explain("W13 w14, w13", task, label=1)
        terms = [item.value * (item.shared + item.personal) for item in items]
        machine = 1 if n_classes > 2 else 0
        score = model.decision_function([("W13 w14, w13", task)]).ravel()[machine]
        assert sum(terms) + model.intercept_[machine] == pytest.approx(score)
        assert terms == sorted(terms, key=abs, reverse=True)
        assert any(item.personal for item in items) == (task == 0)
        assert {"w13", ",", "w13 w14", "[ w1]", "w*3"} <= {item.token for item in items}
    assert model.explain("") == []
    with pytest.raises(ValueError, match="not one of the classes"):
        model.explain("w1", label="spam")


def test_explanations_name_the_right_features():
    frame = pd.DataFrame({"to": "ann", "head": ["win", "hi"], "more": [{"a": 2}, {}], "n": [0, 1]})
    model = Classifier(text_column=None, task_column="to").fit(frame, [1, 0])
    items = {item.token: item for item in model.explain(["win hi new", {"a": 3}, 1], "ann")}
    signs = {token: np.sign(item.shared) for token, item in items.items()}
    assert signs == {"head: win": 1, "head: hi": -1, "head: new": 0, "more: a": 1, "n": -1}
    assert items["more: a"].value == 3
    assert items["n"].personal == pytest.approx(items["n"].shared)
    assert model.explain(["", {}, 1], label=0)[0].shared == -items["n"].shared
    with pytest.raises(ValueError, match="a cell for each"):
        model.explain("win")


def test_frames_in_a_search():
    X, y = mail(400)
    frame = pd.DataFrame(X, columns=["body", "user"])
    pipeline = make_pipeline(Classifier(text_column="body", task_column="user"))
    grid = {"hashedmultitaskclassifier__task_weight": [0, 1]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(frame, y)
    assert search.best_index_ == 1
    expected = Classifier().fit(X, y).decision_function(X)
    for same in (X, frame[["user", "body"]].assign(extra=1), pl.DataFrame(frame.to_dict("list"))):
        assert_array_equal(search.decision_function(same), expected)
    with pytest.raises(ValueError, match="same order"):
        Classifier().fit(frame, y).predict(frame[["user", "body"]])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_and_callbacks_change_nothing(n_classes):
    X, y = mail(300, n_classes)
    serial = Classifier(n_jobs=1).fit(X, y)
    assert_array_equal(Classifier(n_jobs=3).fit(X, y).predict_proba(X), serial.predict_proba(X))
    monitor = ScoringMonitor(scoring="accuracy")
    watched = Classifier().set_callbacks(monitor).fit(X, y)
    assert_array_equal(watched.coef_, serial.coef_)
    assert len(monitor.get_logs().data) >= serial.n_iter_
    assert not np.array_equal(Classifier(random_state=1).fit(X, y).coef_, serial.coef_)


def test_saved_models_predict_and_learn_in_another_process(tmp_path):
    saved = []
    for X, y in (mail(60), mail(60, 3)):
        X = [(text, f"ü{user}") for text, user in X]
        model = Classifier(random_state=None).fit(X, y)
        saved.append((model, X, y, model.predict_proba(X)))
    (tmp_path / "pickle").write_bytes(pickle.dumps(saved))
    joblib.dump(saved, tmp_path / "joblib")
    skops.io.dump(saved, tmp_path / "skops")
    names = skops.io.get_untrusted_types(file=tmp_path / "skops")
    assert names == [
        f"gramian.hashing.{n}" for n in ("HashedMultitaskClassifier", "MultitaskHasher")
    ]
    script = f"""
import pickle, joblib, skops.io
with open("pickle", "rb") as file:
    loaded = pickle.load(file)
for model, X, y, p in loaded + joblib.load("joblib", "r") + skops.io.load("skops", trusted={names}):
    assert (model.predict_proba(X) == p).all()
    assert model.partial_fit(X, y).score(X, y) > 0.8
"""
    environment = {**os.environ, "PYTHONHASHSEED": "random"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_check_estimator():
    model = Classifier(n_bits=10, text_column=None, task_column=None, max_iter=30)
    inexact = "Weights equal repeats only as closely as tol makes them."
    expected = {
        f"check_sample_weight_equivalence_on_{kind}_data": inexact for kind in ("dense", "sparse")
    }
    estimator_checks.check_estimator(model, expected_failed_checks=expected, on_skip=None)


def error(model, split):
    """In per cent."""
    return 100 * np.mean(model.predict(split[2]) != split[3])


def test_personal_weights_help_generated_users():
    split = generated_mail(5, 400, n_test=1000)
    personal, shared = (
        error(Classifier(n_bits=20, task_weight=weight).fit(*split[:2]), split) for weight in (1, 0)
    )
    assert personal < 0.8 * shared


def test_enron(data):
    split = enron(data)
    personal, shared = (
        error(HashedMultitaskClassifier(task_weight=w).fit(*split[:2]), split) for w in (1, 0)
    )
    assert personal < min(1.7, shared)
