"""Variant effects, against scoring every mutant."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramian as g
from gramian import SVC, variant_effects
from gramian.inspection import _changes
from gramian.kernels import (
    GKM,
    RBF,
    Automaton,
    BagOfWords,
    Blockwise,
    GappedKmer,
    Mismatch,
    Normalized,
    OnColumns,
    Spectrum,
    Subsequence,
    SuffixArray,
    WeightedDegree,
)
from tests.inspection.common import MOTIF, decisions, planted, random_dna

pytestmark = pytest.mark.filterwarnings("ignore:Nothing to compare")

TRAIN = [*random_dna(np.random.default_rng(0), 22, 16), "ACGTNACGTTAATTAA", "AAAAAAATTTTTT"]
TEST = [TRAIN[0], "", "AC", "ACGNTACGTANNACGTAC", "AATTAATTAAAAAAAA", "ACGRTUACGT", "ACNGT", "ACGT"]
Y = np.arange(24) % 2


def check(model, X, alphabet="ACGTN", wrap=list):
    found = variant_effects(model, wrap(X), alphabet=alphabet)
    for x, effects in zip(X, found, strict=True):
        pieces = alphabet if isinstance(x, str) else [type(x)([token]) for token in alphabet]
        mutants = [x[:at] + piece + x[at + 1 :] for at in range(len(x)) for piece in pieces]
        scores = decisions(model, wrap([x, *mutants]))
        expected = (scores[1:] - scores[0]).reshape(len(x), len(alphabet), *scores.shape[1:])
        assert effects.shape == expected.shape
        assert_allclose(effects, expected, atol=1e-10)


KMERS = [
    Spectrum(1),
    Spectrum(3, ignore=""),
    Spectrum(4, reverse_complement=True),
    Spectrum(3, reverse_complement=True, ignore=""),
    Spectrum(3, normalize=False),
    Mismatch(4, 1),
    Mismatch(3, 2, ignore=""),
    GKM(5, 2),
    GKM(6, 2, half_life=3),
    GKM(4, 1, max_mismatches=None, estimate="full", reverse_complement=False),
    GappedKmer(5, 2),
    GappedKmer(6, 2, reverse_complement=True),
    GappedKmer(5, 2, reverse_complement=True, ignore=""),
    GappedKmer(4, 1, reverse_complement=True),
    GappedKmer(3, 3, reverse_complement=True),
]
OTHERS = [
    GKM(4, 1, gamma=1.0),
    WeightedDegree(4),
    WeightedDegree(30, normalize=False, ignore=""),
    Normalized(2 * Spectrum(2, normalize=False) + GappedKmer(4, 1) + WeightedDegree(3)),
    Normalized(Spectrum(3) + SuffixArray(normalize=False)),
    Spectrum(2) * Subsequence(2, 0.5),
    Spectrum(2).__call__,
    Blockwise(Spectrum(2)),
]


@pytest.mark.parametrize("kernel", KMERS + OTHERS, ids=lambda kernel: repr(kernel)[:60])
def test_equal_to_scoring_each_mutant(kernel):
    model = SVC(kernel=kernel).fit(TRAIN, Y)
    check(model, TEST, "ACGT")
    check(model, TEST[3:6], "TNU")


@pytest.mark.parametrize("kernel", KMERS, ids=repr)
def test_the_way_for_long_sequences(kernel, monkeypatch):
    monkeypatch.setattr(_changes, "_LONG_EXACT", 10)
    monkeypatch.setattr(_changes, "_LONG_INEXACT", 10)
    check(SVC(kernel=kernel).fit(TRAIN, Y), TEST[2:6], "ACGT")


@settings(max_examples=15)
@given(
    st.lists(st.text("AATTCN", max_size=12), min_size=1, max_size=2),
    st.integers(1, 6),
    st.integers(0, 3),
    st.booleans(),
)
def test_repeats_palindromes_and_unknown_bases(X, k, m, both):
    kernel = GappedKmer(k, min(m, k), reverse_complement=both) + WeightedDegree(k)
    check(g.KernelRidge(kernel=kernel).fit(TRAIN[-4:], [1, -2, 3, 1]), X, "ATGN")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(kernel=Spectrum(2)), np.arange(24) % 3),
        (SVC(kernel=GappedKmer(3, 1)), np.arange(24) % 8),
        (g.SVR(kernel=Spectrum(2), epsilon=9), Y),
        (g.KernelGPRegressor(WeightedDegree(2)), np.column_stack([Y, np.arange(24)])),
        (g.MKLClassifier([Spectrum(2), Spectrum(3)], kernel_scaling="diagonal"), Y),
    ],
)
def test_other_models(model, y):
    check(model.fit(TRAIN, y), TEST[:4])


def test_tokens_and_bytes():
    words = [text.split() for text in ["a good film", "a bad film", "good good book", "bad book"]]
    for kernel in (Spectrum(2), BagOfWords()):
        check(
            SVC(kernel=kernel).fit(words, [1, 0, 1, 0]),
            [words[0], ("bad", "book")],
            ["good", "new", 7],
        )
    for kernel in (Spectrum(2), SuffixArray()):
        check(SVC(kernel=kernel).fit(TRAIN, Y), [b"ACGTAC"], b"AC")


def test_a_column_of_a_table():
    def table(X):
        return pd.DataFrame({"size": 0.5, "dna": X})

    train = table(TRAIN).assign(size=np.arange(24) / 24)
    views = OnColumns(RBF(), "size"), OnColumns(Spectrum(3), "dna")
    check(SVC(kernel=Normalized(views[0] + views[1])).fit(train, Y), TEST[:4], wrap=table)
    with pytest.raises(ValueError, match="mixes the sequences with other columns"):
        variant_effects(SVC(kernel=views[0] * views[1]).fit(train, Y), train)
    twice = views[1] + OnColumns(Spectrum(3), "more")
    with pytest.raises(ValueError, match="several columns"):
        variant_effects(SVC(kernel=twice).fit(train := train.assign(more=TRAIN), Y), train)


def test_breaking_a_planted_motif_costs_most(rng):
    X, y, places = planted(rng, 210, 50)
    model = SVC(kernel=GappedKmer(6, 2)).fit(X[:200], y[:200])
    for effects, at in zip(variant_effects(model, X[201::2]), places[201::2], strict=True):
        assert all(at <= worst < at + len(MOTIF) for worst in effects.mean(axis=1).argsort()[:4])


@pytest.mark.parametrize("bases", ["ACGT", "acgt", "ACGU"])
def test_the_default_alphabet_is_spelt_as_in_training(bases, rng):
    X = random_dna(rng, 24, 12, bases)
    model = SVC(kernel=Spectrum(2)).fit(X, Y)
    assert_allclose(variant_effects(model, X), variant_effects(model, X, alphabet=bases))
    assert variant_effects(model, []) == []


@pytest.mark.parametrize("form", [str, str.encode, list, tuple, lambda x: np.array(list(x))])
def test_the_default_alphabet_does_not_depend_on_x(form, rng):
    model = SVC(kernel=Spectrum(2)).fit(list(map(form, random_dna(rng, 24, 12, "acgu"))), Y)
    X = [form("ACGTACGTac")]
    assert_allclose(variant_effects(model, X), variant_effects(model, X, alphabet="acgu"))


@pytest.mark.parametrize("n_lower", [4, 12])
def test_a_masked_position_keeps_its_case(n_lower):
    model = SVC(kernel=Spectrum(2)).fit([x[:n_lower].lower() + x[n_lower:] for x in TRAIN], Y)
    X = ["acngtACNGT"]
    (lower,), (upper,) = (variant_effects(model, X, alphabet=own) for own in ("acgt", "ACGT"))
    assert_allclose(variant_effects(model, X)[0], np.vstack([lower[:5], upper[5:]]), atol=1e-14)


def test_automata_as_support_samples():
    read = Automaton.from_choices([{"A": 0.5, "C": 0.5}, "C", "G", "T"])
    check(SVC(kernel=Spectrum(2)).fit([read, "ACTT", "GGTA", "GTAC"], [0, 0, 1, 1]), TEST)


def test_errors(rng):
    proteins = random_dna(rng, 24, 12, "ACDEFGHIKLMNPQ")
    model = SVC(kernel=Spectrum(1)).fit(proteins, Y)
    for alphabet, message in [
        (None, "not nucleotides"),
        ("", "non-empty"),
        ({"A", "C"}, "whose order"),
        (["A", None], "must hold tokens"),
        (["Ala"], "single characters"),
    ]:
        with pytest.raises(ValueError, match=message):
            variant_effects(model, proteins, alphabet=alphabet)
    for kernel in ("rbf", "precomputed"):
        with pytest.raises(ValueError, match="sequences"):
            variant_effects(SVC(kernel=kernel).fit(np.eye(2), [0, 1]), np.eye(2))
