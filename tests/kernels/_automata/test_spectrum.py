"""Automata as samples, and their expected counts."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from gramian import SVC, KernelFeatures
from gramian.kernels import Automaton, BagOfWords, GappedKmer, OnColumns, Spectrum, Subsequence
from gramian.kernels._automata import _sums, _walk
from tests.kernels._automata import naive

read = Automaton.from_choices


def counts(sample, k, **parameters):
    features = KernelFeatures(Spectrum(k, normalize=False, **parameters))
    row = features.fit_transform([sample]).toarray()[0]
    return dict(zip(features.get_feature_names_out(), row, strict=True))


@settings(max_examples=60)
@given(
    naive.acyclic(), naive.acyclic(), st.integers(1, 4), st.booleans(), st.sampled_from(["", "C"])
)
def test_equals_the_sum_over_pairs_of_paths(first, second, k, both, ignore):
    listed = [naive.paths(*first), Counter(["ACTTA"]), naive.paths(*second)]
    texts = sorted(set().union(*listed))
    weights = np.array([[one[text] for text in texts] for one in listed])
    kernel = Spectrum(k, reverse_complement=both, ignore=ignore, normalize=False)
    expected = weights @ kernel(texts) @ weights.T
    X = [Automaton(*first, start=0), "ACTTA", Automaton(*second, start=0)]
    assert_allclose(kernel(X), expected, 1e-12)
    assert_allclose(kernel.set_params(normalize=True)(X), naive.normalised(expected), 1e-12)


@pytest.mark.parametrize(
    "sequence",
    [
        "GATNTACAGAT",
        "añb😀añb",
        ["to", "be", "or", "to", "be"],
        [0, 1, 65, 0, 1],
        [b"ab", (1, 2), "c"],
    ],
)
@pytest.mark.parametrize("both", [False, True])
def test_one_path_has_its_sequences_features(sequence, both):
    assert counts(read(sequence), 2, reverse_complement=both) == counts(
        sequence, 2, reverse_complement=both
    )
    K = Spectrum(2, reverse_complement=both, normalize=False)([sequence, read(sequence)])
    assert_array_equal(K, np.full((2, 2), K[0, 0]))


def test_bytes_are_characters():
    assert_array_equal(Spectrum(2, normalize=False)([read("ACA")], [b"ACA"]), [[2]])


def test_uncertain_reads_are_known_as_nucleotides():
    bases = read([*"ACGTNNNACGT", {"A": 0.999, "E": 0.001}])
    assert Spectrum().resolve([bases]).ignore == "NnXx"
    assert Spectrum().resolve([read("MKNLVEQ"), "ACG"]).ignore == ""


@pytest.mark.parametrize("size", [1, 2, 5, 12, 150])
def test_cycles_are_summed_exactly(size):
    given = naive.cyclic(np.random.default_rng(size), size)
    expected = {
        word: count for word, count in naive.expected_counts(*given, 3).items() if count > 1e-30
    }
    assert counts(Automaton(*given), 3) == pytest.approx(expected, rel=1e-10)


def test_the_series_agrees_with_elimination(monkeypatch):
    arcs, finals = naive.cyclic(np.random.default_rng(0), 80, silent=False)
    expected = counts(Automaton(arcs, finals), 2)
    monkeypatch.setattr(_sums, "unrolled", lambda *_: None)
    assert counts(Automaton(arcs, finals), 2) == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="don't converge: the ways"):
        Automaton([(*arc[:3], 0.5) for arc in arcs], finals)


@pytest.mark.parametrize(
    ("cycles", "where"),
    [
        ([("b", "b", None, 1.0)], "state 'b'"),
        ([("b", "b", "x", 0.5), ("b", "b", "y", 0.5)], "state 'b'"),
        ([("b", "c", "x", 3.0), ("c", "b", None, 0.4)], "states 'b', 'c'"),
    ],
)
def test_divergence_is_refused_where_it_matters(cycles, where):
    with pytest.raises(ValueError, match=f"{where} don't converge"):
        Automaton([("a", "b", "x"), *cycles], ["b"])
    for link in [("a", "b", "x"), ("b", "z", "x")]:
        assert Automaton([("a", "z", "x"), link, *cycles], ["z"]).total_cost == 0


@pytest.mark.parametrize("cost", [3000.0, -3000.0])
def test_weights_beyond_float64(cost):
    def lattice(shift):
        arcs = [
            (0, 1, "A", shift),
            (0, 1, "C", shift + 1),
            (1, 2, "A", shift),
            (2, 1, "C", 2 - shift),
        ]
        return Automaton(arcs, [2], costs=True)

    assert_allclose(
        Spectrum(2)([lattice(cost)], ["ACA", "AA"]), Spectrum(2)([lattice(0)], ["ACA", "AA"])
    )
    with pytest.raises(ValueError, match=r"sample 1\..*flow float64.*normalized\(\)"):
        Spectrum(2, normalize=False)(["AC", lattice(cost)])
    assert counts(lattice(cost).normalized(), 2) == pytest.approx(
        counts(lattice(0).normalized(), 2)
    )
    assert lattice(cost).normalized().total_cost == pytest.approx(0, abs=1e-9)


def test_long_chains_and_countless_paths():
    lattice = read([{"A": 1.0, "C": 1.0}] * 5000)
    assert lattice.total_cost == pytest.approx(-5000 * np.log(2))
    assert counts(lattice.normalized(), 2) == pytest.approx(
        dict.fromkeys(["AA", "AC", "CA", "CC"], 4999 / 4)
    )
    assert counts(read([{"A": 0.5, "C": 0.5}] * 60), 61) == {}


def test_too_many_grams_are_refused(monkeypatch):
    monkeypatch.setattr(_walk, "MOST_GRAMS", 1000)
    with pytest.raises(ValueError, match=r"sample 0\..*limit of 1,000 distinct 20-grams.*Rational"):
        Spectrum(20)([read([dict.fromkeys("ACGT", 0.25)] * 40)])


def test_automata_without_paths_are_empty_rows():
    X = [Automaton([], []), Automaton([], [0]), Automaton([(0, 1, "A", 0)], [1]), read([]), "AC"]
    assert_array_equal(Spectrum(1)(X).round(9), np.diag([0, 0, 0, 0, 1]))
    assert X[0].normalized().total_cost == np.inf


@pytest.mark.parametrize(
    ("arcs", "cause"),
    [
        ([(0, 1)], "Arc 0 is"),
        ([(0, 1, "A"), (0, 1, "A", -1)], "Arc 1 has the weight -1.*costs=True"),
        ([(0, 1, "A", np.nan)], "weight nan"),
        ([(0, 1, "A", "C")], "weight 'C'"),
        ([(0, 1, np.nan)], "A label is nan"),
        ([(0, 1, ...)], "for a transducer"),
    ],
)
def test_bad_arcs(arcs, cause):
    with pytest.raises(ValueError, match=cause):
        Automaton(arcs, [1])


@pytest.mark.parametrize("kernel", [GappedKmer(3, 1), Subsequence(2, 0.5), BagOfWords()], ids=repr)
def test_other_kernels_say_which_take_one(kernel):
    with pytest.raises(ValueError, match=r"Sample 1 is an Automaton.*Spectrum or Rational"):
        kernel(["ACGT", read("ACGT")])


def test_an_automaton_has_no_positions():
    with pytest.raises(ValueError, match="Sample 1 is an Automaton, which has no positions"):
        Spectrum(ignore="").symbols(["ACGT", read("ACGT")])


def test_in_a_frame_in_a_search_and_saved():
    reads = [read([{base: 0.8, "G": 0.2}] * n) for n in range(3, 7) for base in "AC"]
    frame, y = pd.DataFrame({"read": reads, "size": 1}), [0, 1] * 4
    model = SVC(kernel=OnColumns(Spectrum(), "read"))
    model = GridSearchCV(model, {"kernel__kernel__k": [1, 2]}, cv=2).fit(frame, y).best_estimator_
    saved = skops.io.dumps(model)
    names = skops.io.get_untrusted_types(data=saved)
    assert "gramian.kernels.Automaton" in names
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted=names)):
        assert_array_equal(loaded.predict(frame), y)
        assert_allclose(loaded.decision_function(frame), model.decision_function(frame))
