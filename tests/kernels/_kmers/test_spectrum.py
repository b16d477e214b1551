from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian.kernels import Spectrum, WeightedDegree
from tests.kernels._strings import naive


@given(naive.texts("aA\0é😀"), naive.texts("aA\0é\ud800"), st.integers(1, 5))
def test_spectrum_matches_its_definition(X, Y, k):
    naive.assert_matches(
        Spectrum(k), partial(naive.gram, lambda x: Counter(naive.kmers(x, k))), X, Y
    )


@given(naive.texts("ACGTN"), naive.texts("ACGTN"), st.integers(1, 4))
def test_both_strands_match_their_definition(X, Y, k):
    pairs = partial(naive.gram, lambda x: naive.gapped(x, k, 0, both_strands=True))
    naive.assert_matches(Spectrum(k, reverse_complement=True, ignore=""), pairs, X, Y)


def test_complements_cover_lower_case_rna_and_ambiguity_codes():
    kernel = Spectrum(4, reverse_complement=True)
    values = kernel(["aacg", "AACU", "RKBD"], ["cgtt", "AGUU", "HVMY"])
    np.testing.assert_array_equal(values, np.eye(3))


@pytest.mark.parametrize("k", [20, 33, 64, 65, 200])
def test_long_kmers_depend_on_every_symbol(rng, k):
    (x,) = naive.random_texts(rng, 1, k, k)
    others = [x[:at] + "N" + x[at + 1 :] for at in range(k)]
    assert Spectrum(k)([x], [x, *others]).tolist() == [[1] + [0] * k]


def test_weighted_degree_collapses_to_a_table_for_many_columns(rng):
    X, Y = naive.random_texts(rng, 9, 0, 9), naive.random_texts(rng, 1000, 0, 9)
    kernel, V = WeightedDegree(3), rng.normal(size=(1000, 2))
    np.testing.assert_allclose(kernel.matvec(X, Y, V), kernel(X, Y) @ V)


def test_thue_morse_strings_do_not_collide():
    x = "".join("ab"[at.bit_count() % 2] for at in range(4096))
    assert Spectrum(4096)([x], [x.translate(str.maketrans("ab", "ba"))]) == 0


@given(naive.texts(), naive.texts(), st.integers(1, 6))
def test_weighted_degree_matches_its_definition(X, Y, k):
    def features(x):
        return Counter(pair for d in range(1, k + 1) for pair in enumerate(naive.kmers(x, d)))

    def weight(feature):
        return 2 * (k - len(feature[1]) + 1) / (k * (k + 1))

    naive.assert_matches(WeightedDegree(k), partial(naive.gram, features, weight=weight), X, Y)
