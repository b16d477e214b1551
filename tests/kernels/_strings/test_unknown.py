"""Symbols that match nothing."""

import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from gramian import SVC, KernelRidge, MKLClassifier
from gramian._base import saved
from gramian.kernels import (
    GKM,
    GappedKmer,
    KernelFeatures,
    LocalAlignment,
    Mismatch,
    Normalized,
    Spectrum,
    Subsequence,
    SuffixArray,
    WeightedDegree,
)
from tests.kernels._strings import naive

ON_WINDOWS = [
    Spectrum(4),
    Spectrum(4, reverse_complement=True),
    GappedKmer(6, 2),
    GappedKmer(6, 2, reverse_complement=True),
    Mismatch(5, 1),
    GKM(),
    WeightedDegree(3),
    SuffixArray(),
]


def clear(features):
    return lambda x: Counter({f: n for f, n in features(x).items() if "N" not in f})


def by_stretch(features):
    return lambda x: sum(map(features, x.split("N")), Counter())


def placed(x):
    pairs = (pair for d in (1, 2) for pair in enumerate(naive.kmers(x, d)))
    return Counter(pair for pair in pairs if "N" not in pair[1])


DEFINITIONS = [
    (Spectrum(2), by_stretch(lambda x: Counter(naive.kmers(x, 2)))),
    (GappedKmer(3, 1), by_stretch(lambda x: naive.gapped(x, 3, 1))),
    (GappedKmer(4, 2, reverse_complement=True), by_stretch(lambda x: naive.gapped(x, 4, 2, True))),
    (Mismatch(3, 1, alphabet="AC"), by_stretch(lambda x: naive.mismatch(x, 3, 1, "AC"))),
    (SuffixArray(1.0), clear(naive.substrings)),
    (Subsequence(2, 0.5), clear(lambda x: naive.subsequences(x, 2, 0.5))),
    (WeightedDegree(2), placed, lambda feature: (3 - len(feature[1])) / 3),
]


@given(naive.texts("ACTN"), naive.texts("ACTN"), st.sampled_from(DEFINITIONS))
def test_ignored_symbols_are_in_no_feature(X, Y, case):
    kernel, features, *weight = case
    pairs = partial(naive.gram, features, **dict(zip(["weight"], weight, strict=False)))
    naive.assert_matches(clone(kernel).set_params(ignore="N"), pairs, X, Y)


@given(naive.texts("ACN", 4), naive.texts("ACN", 4))
def test_in_an_alignment_an_ignored_symbol_mismatches_itself(X, Y):
    def pairs(X, Y):
        def score(a, b):
            return 2 if a == b != "N" else -1

        return np.array([[naive.alignments(x, y, score, 3, 1, 0.5) for y in Y] for x in X])

    naive.assert_matches(LocalAlignment((2, -1), 3, 1, 0.5, ignore="N"), pairs, X, Y)


@pytest.mark.parametrize("kernel", [*ON_WINDOWS, Subsequence(3, 0.5)], ids=repr)
def test_by_default_runs_of_n_change_nothing(rng, kernel):
    X = naive.random_texts(rng, 3, 80, 80)
    padded = [x + "N" * 50 for x in X]
    np.testing.assert_allclose(kernel(padded), kernel(X))
    np.testing.assert_allclose(kernel(padded, X), kernel(X))


@pytest.mark.parametrize("kernel", [k for k in ON_WINDOWS if not isinstance(k, GKM)], ids=repr)
def test_no_feature_is_listed_for_them(rng, kernel):
    X = [x[:8] + "NN" + x[8:] for x in naive.random_texts(rng, 3, 16, 16)]
    rows = (features := KernelFeatures(kernel)).fit_transform(X)
    np.testing.assert_allclose((rows @ rows.T).toarray(), kernel(X))
    assert "N" not in "".join(features.get_feature_names_out())


@pytest.mark.parametrize(
    "X",
    [
        ["ACGTTGCA"],
        ["acgtnnnnnnnnnnnnnnnnnnnnnnnn", ""],
        ["NNNNNNNN"],
        ["NNNNNNNNNNAA"],
        ["ACGUUGca"],
        [b"ATATTATA"],
        [list("GATTACA")],
        ["ACGTRYACGTNNGA"],
        ["AC--GT----TGCA"],
        ["ACGTTGCAACGT?\n", "ACGGTCAGTCAG"],
    ],
    ids=str,
)
def test_nucleotides_are_recognised(X):
    assert Spectrum().resolve(X).ignore == "NnXx"


@pytest.mark.parametrize(
    "X",
    [
        ["MKVLAAGNNT"],
        ["GAGAGSGAAGAGAGSGAGAGYN"],
        ["TCTGSTNCYKATACTNSTGC"],
        ["BANANA"],
        ["n"],
        ["ANNA", "NAN"],
        ["a cat can act"],
        [["GATTACA", "N"], [1, 2]],
        [""],
    ],
    ids=str,
)
def test_in_proteins_and_text_n_is_a_letter(X):
    assert Spectrum().resolve(X).ignore == ""
    assert Spectrum(reverse_complement=True).resolve(X).ignore == "NnXx"


def test_what_the_user_lists_is_known():
    X = ["ACGTNNACGT"]
    assert Mismatch(3, 1).resolve(X).alphabet == "ACGT"
    assert "N" not in Mismatch(3, 1, alphabet="ACGTN").resolve(X).ignore
    assert SuffixArray(weights={"NN": 2.0}, normalize=False)(X) == pytest.approx(2)
    assert LocalAlignment("blosum62", 11, 1, 0.1).resolve(X).ignore == "nx"
    assert Spectrum(1, ignore=["<unk>"], normalize=False)([["a", "<unk>"]]) == 1


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel=Mismatch(4, 1)),
        KernelRidge(kernel=Normalized(Spectrum(3) + 2 * WeightedDegree(2))),
        MKLClassifier([Spectrum(3), GappedKmer(4, 1)]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_of_format_1_predicts_as_it_did_until_it_is_fitted_again(rng, model, monkeypatch):
    X = [x + "N" * (i % 9) for i, x in enumerate(naive.random_texts(rng, 20, 20, 20))]
    y = np.arange(20) % 2

    def scores(fitted):
        return getattr(fitted, "decision_function", fitted.predict)(X)

    def state_without_ignore(kernel):
        state = saved.Saved.__getstate__(kernel)
        return {name: value for name, value in state.items() if name != "ignore"}

    with monkeypatch.context() as past:
        past.setattr("gramian.kernels._strings._unknown.UNKNOWN_BASES", "")
        past.setattr(saved, "FORMAT_VERSION", 1)
        past.setattr("gramian.kernels.Kernel.__getstate__", state_without_ignore)
        before, file = scores(old := clone(model).fit(X, y)), pickle.dumps(old)
    loaded, safe = pickle.loads(file), scores(clone(model).fit(X, y))
    assert not np.allclose(before, safe, atol=1e-3)
    np.testing.assert_allclose(scores(pickle.loads(pickle.dumps(loaded))), before)
    np.testing.assert_allclose(loaded.kernel_(X), old.kernel_(X))
    np.testing.assert_allclose(scores(clone(loaded).fit(X, y)), safe)
    np.testing.assert_allclose(scores(loaded.fit(X, y)), safe)
