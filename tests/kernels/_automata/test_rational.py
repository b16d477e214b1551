"""T∘T⁻¹ by each of its three routes: listed outputs, tables, and products with cycles."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

from gramian import SVC, KernelRidge
from gramian.kernels import Automaton, Rational, Spectrum, Subsequence, Transducer
from gramian.kernels._automata import _pairs, _tables
from tests.catalogue import STRINGS
from tests.kernels._automata import naive

COPY = Transducer([(0, 0, ..., ...)], [0])


def by_each_route(kernel, X):
    yield kernel(X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pairs, "_listed", lambda _: None)
        yield kernel(X)
        patch.setattr(_tables.Layout, "of", lambda _: None)
        yield kernel(X)


@settings(max_examples=40)
@given(naive.acyclic(), naive.acyclic(), naive.transducers())
def test_equals_listing_the_paths(first, second, transducer):
    features = []
    for texts in naive.paths(*first), naive.paths(*second), {"ACA": 1}:
        features.append(Counter())
        for text, weight in texts.items():
            for output, more in naive.outputs(*transducer, text).items():
                features[-1][output] += weight * more
    X = [Automaton(*first, start=0), Automaton(*second, start=0), "ACA"]
    for K in by_each_route(Rational(Transducer(*transducer), normalize=False), X):
        assert_allclose(K, naive.gram(features), 1e-11)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("k", [1, 3])
def test_ngrams_give_spectrum_and_gappy_gives_subsequence(k, normalize):
    texts = ["", "A", "GATTACA", list("TACCAT"), ["to", "be", 7, "to", "be"]]
    for K in by_each_route(Rational(Transducer.gappy(k, 0.6), normalize=normalize), texts):
        assert_allclose(K, Subsequence(k, 0.6, normalize=normalize)(texts), 1e-11)
    X = [*texts[2:], Automaton(*naive.cyclic(np.random.default_rng(1), 4))]
    for K in by_each_route(Rational(Transducer.ngrams(k), normalize=normalize), X):
        assert_allclose(K, Spectrum(k, normalize=normalize)(X), 1e-11)


def test_samples_with_few_and_with_countless_outputs_mix(monkeypatch):
    monkeypatch.setattr(_tables, "_CELLS_A_CALL", 20_000)
    X = [*STRINGS[:2], "ACGTTGCAAC", "AAAAAAAAAAAA", STRINGS[2] + STRINGS[3]]
    kernel, K = Rational(Transducer.gappy(9, 0.7)), Subsequence(9, 0.7)(X)
    assert_allclose(kernel(X), K, 1e-11)
    assert_allclose(kernel.diag(X), 1)
    for train in (slice(2, 4), slice(0, 4)):
        y = np.arange(5.0)[train]
        expected = KernelRidge(kernel="precomputed").fit(K[train, train], y).predict(K[:, train])
        assert_allclose(KernelRidge(kernel=kernel).fit(X[train], y).predict(X), expected, 1e-7)


def test_cyclic_samples():
    rng = np.random.default_rng(0)
    given = [naive.cyclic(rng, size) for size in (1, 3, 9)]
    given.append(([(0, 1, "A", 1.0), (1, 2, None, 1.0), (1, 2, "C", 2.0)], {2: 1.0}))
    expected = [[naive.shared_weight(x, y) for y in given] for x in given]
    assert_allclose(
        Rational(COPY, normalize=False)([Automaton(*one) for one in given]), expected, 1e-10
    )


def test_infinitely_many_outputs():
    """The outputs' weights have no finite sum, but their squares do."""
    loops = [("A", 0.55), ("C", 0.5)]

    def edited(text):
        arcs = [(i, i, *loop) for i in range(len(text) + 1) for loop in loops]
        arcs += [
            (i, i + 1, *arc)
            for i, letter in enumerate(text)
            for arc in [(letter, 1.0), (None, 0.3)]
        ]
        return arcs, {len(text): 1.0}

    X, edits = ["", "A", "CAC", "ACCA"], [(0, 0, ..., ...), (0, 0, ..., None, 0.3)]
    expected = [[naive.shared_weight(edited(x), edited(y)) for y in X] for x in X]
    inserting = Transducer(edits + [(0, 0, None, *loop) for loop in loops], [0])
    for K in by_each_route(Rational(inserting, normalize=False), X):
        assert_allclose(K, expected, 1e-10)


@pytest.mark.parametrize(
    "cycle",
    [
        [(1, 1, None, None, 1.0)],
        [(1, 1, None, "A", 0.8), (1, 1, None, "C", 0.6)],
        [(1, 2, None, "A", 2.0), (2, 1, None, None, 0.5)],
    ],
)
def test_divergence_is_refused_for_the_samples_that_meet_it(cycle):
    kernel = Rational(Transducer([(0, 0, "A", "A"), (0, 1, "C", "C"), *cycle], [0, 1]))
    assert_allclose(kernel(["A", "AA"]), np.eye(2))
    with pytest.raises(ValueError, match=r"sample 1\..*diverges"):
        kernel(["A", "AC"])


def test_values_beyond_float64():
    X = [Automaton.from_choices([{"A": p, "C": 1 - p}] * 1500) for p in (0.5, 0.52)]
    assert Rational(COPY)(X)[0, 1] == pytest.approx((0.5 / np.sqrt(0.5 * 0.5008)) ** 1500)
    with pytest.raises(ValueError, match="underflow"):
        Rational(COPY, normalize=False)(X)


def test_a_classifier_is_that_of_the_equal_kernel():
    X = ["ACAC", "GTGT", "CACG", Automaton.from_choices(["T", {"G": 0.7, "A": 0.3}, "T"])]
    first, second = (
        SVC(kernel=kernel, tol=1e-9).fit(X, [0, 1, 0, 1]).decision_function(X)
        for kernel in (Rational(Transducer.ngrams(2)), Spectrum(2))
    )
    assert_allclose(first, second, atol=1e-5)


def test_bad_transducers():
    with pytest.raises(ValueError, match="instance of 'Transducer'"):
        Rational(Automaton([], []))(["A"])
    with pytest.raises(ValueError, match="copies"):
        Transducer([(0, 0, "A", ...)], [0])
    with pytest.raises(ValueError, match="k must be"):
        Transducer.ngrams(0)
    with pytest.raises(ValueError, match="decay must be"):
        Transducer.gappy(2, 0)
