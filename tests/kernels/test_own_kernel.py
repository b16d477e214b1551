"""Users' subclasses of `Kernel` that parse their samples, or run in threads."""

import pickle
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from gramian import SVC
from gramian._runtime import SERIAL
from gramian.kernels import RBF, Convolution, Kernel, Linear, Normalized, Spectrum, check_kernel

TEXTS = ["to be", "or not", "to be or", "not to", "be", "let it be", "or else", "not it"]
LABELS = [0, 1, 0, 1, 0, 0, 1, 1]


class Words(Kernel):
    def gram(self, X, Y):
        return [[len(set(x.split()) & set(y.split())) for y in Y] for x in X]


class ParsedWords(Kernel):
    def parse_samples(self, X):
        return [set(text.split()) for text in X]

    def gram(self, X, Y):
        return [[len(x & y) for y in Y] for x in X]


class WithDiagonal(ParsedWords):
    def diag(self, X):
        return np.array([len(set(text.split())) for text in X], float)


class InMatrix(Kernel):
    def parse_samples(self, X):
        words = sorted({*" ".join(TEXTS).split()})
        return sp.coo_array([[float(word in text.split()) for word in words] for text in X])

    def gram(self, X, Y):
        return X @ Y.T


class Threaded(Kernel):
    thread_safe = True

    def gram(self, X, Y):
        return np.minimum.outer(X, Y)


@pytest.mark.parametrize("kernel", [ParsedWords(), WithDiagonal(), InMatrix()], ids=repr)
def test_parsing_changes_no_value(kernel):
    check_kernel(kernel, TEXTS)
    assert_array_equal(kernel(TEXTS), Words()(TEXTS))
    assert_allclose(Normalized(kernel)(TEXTS), Normalized(Words())(TEXTS))
    plain, parsed = (SVC(kernel=k).fit(TEXTS, LABELS) for k in (Words(), kernel))
    loaded = pickle.loads(pickle.dumps(parsed))
    assert_allclose(loaded.decision_function(TEXTS), plain.decision_function(TEXTS))


def test_a_fit_parses_once():
    calls = []

    class Watched(ParsedWords):
        def parse_samples(self, X):
            calls.append(len(X))
            return super().parse_samples(X)

    model = SVC(kernel=Watched()).fit(TEXTS * 20, LABELS * 20)
    assert calls == [160]
    model.predict(TEXTS)
    calls.clear()
    model.predict(TEXTS[:2])
    assert calls == [2]


@pytest.mark.parametrize(("result", "message"), [(None, "Got NoneType"), ([1], "Got 1 for 8")])
def test_bad_parses(result, message):
    class Fixed(ParsedWords):
        def parse_samples(self, X):
            return result

    with pytest.raises(ValueError, match=f"parse_samples .* {message}"):
        Fixed()(TEXTS)


def test_a_missing_sample_is_named_if_parsing_fails():
    with pytest.raises(ValueError, match=r"missing value .* in sample 1"):
        ParsedWords()(["a", None])


def test_parsing_is_not_ignored_without_gram():
    class Lower(Spectrum):
        def parse_samples(self, X):
            return [text.lower() for text in X]

    with pytest.raises(TypeError, match="must define gram"):
        Lower()(TEXTS)


@pytest.mark.parametrize("safe", [False, True])
def test_gram_runs_in_threads_only_if_it_is_safe(safe):
    threads = set()

    class Watched(Threaded):
        thread_safe = safe

        def gram(self, X, Y):
            threads.add(threading.get_ident())
            time.sleep(0.02)
            return super().gram(X, Y)

    X = np.linspace(1, 2, 200)
    model = SVC(kernel=Watched(), n_jobs=2).fit(X, np.arange(200) % 2)
    threads.clear()
    model.predict(np.tile(X, 5))
    assert len(threads) == 1 + safe


def test_combinations_are_trusted_only_if_all_their_parts_are():
    own, X = Threaded(), [[1.0], [2.0]]
    for kernel in [own, own + Linear(), own * Linear(), 2.0 * own, Convolution(own)]:
        encoded = kernel.encode_samples(X, SERIAL).take(slice(1))
        assert encoded.threaded
        assert not encoded.trusted
    assert not Normalized(own).encode_samples([1.0], SERIAL).trusted
    assert Normalized(RBF(1.0) + Linear()).encode_samples(X, SERIAL).trusted


def test_a_thread_safe_kernel_is_still_checked_for_symmetry():
    class Lopsided(Threaded):
        def gram(self, X, Y):
            return super().gram(X, Y) + np.array(X)[:, None]

    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=Lopsided()).fit([1.0, 2.0, 3.0, 4.0], [0, 1, 0, 1])


def test_resolving_keeps_what_a_subclass_holds():
    class Fixed(RBF):
        def __init__(self):
            super().__init__("scale")

    X = np.array([[0.0, 1.0], [2.0, 5.0]])
    assert_array_equal(Fixed().resolve(X)(X[:1], 2 * X), RBF("scale").resolve(X)(X[:1], 2 * X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_subclass_of_rbf_may_have_its_own_use_for_the_name_metric(metric):
    class Stored(RBF):
        def __init__(self, gamma="scale", metric=metric):
            self.gamma = gamma
            self.metric = metric

    class Written(RBF):
        metric = "cityblock"

        def gram(self, X, Y):
            return RBF(self.gamma)(X, Y)

    X = np.array([[0.0, 1.0], [2.0, 5.0], [9.0, 4.0]])
    assert_allclose(Stored()(X), RBF()(X))
    assert_allclose(Written()(X), RBF()(X))


class WithItsOwnProfile(RBF):
    def profile(self, r):
        return np.exp(-self.gamma * r**2)


def test_a_subclass_that_was_saved_before_profile_meant_anything_keeps_its_values():
    old = WithItsOwnProfile.__new__(WithItsOwnProfile)
    old.__setstate__({"gamma": 0.5, "_format_version": 1})
    X = np.array([[0.0], [2.0]])
    assert_allclose(pickle.loads(pickle.dumps(old))(X), RBF(0.5)(X))
