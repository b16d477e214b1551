"""GappedKmer and Mismatch, by each of their two methods."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian._runtime import SERIAL
from gramian.kernels import GappedKmer, Mismatch, Spectrum
from gramian.kernels._kmers import _hamming
from tests.kernels._strings import naive

METHODS = st.sampled_from(["scan", "masks"])
SHAPES = st.integers(1, 5).flatmap(lambda k: st.tuples(st.just(k), st.integers(0, k)))


@contextmanager
def using(method, batch=40):
    with pytest.MonkeyPatch.context() as patch:
        for name in ["_COUNT_COST", "_LOOKUP_COST"] if method == "scan" else ["_STEP_COST"]:
            patch.setattr(_hamming, name, 1e7)
        patch.setattr(_hamming, "BATCH", batch)
        yield


@given(naive.texts("ACGTN"), naive.texts("ACGT"), SHAPES, st.booleans(), METHODS)
def test_gapped_kmers_match_their_definition(X, Y, shape, both_strands, method):
    pairs = partial(naive.gram, lambda x: naive.gapped(x, *shape, both_strands))
    with using(method):
        naive.assert_matches(
            GappedKmer(*shape, reverse_complement=both_strands, ignore=""), pairs, X, Y
        )


@given(naive.texts("abcx", 8), naive.texts("abcy", 8), SHAPES, st.integers(1, 3), METHODS)
def test_mismatch_matches_its_definition_with_foreign_symbols(X, Y, shape, n_letters, method):
    alphabet = "abc"[:n_letters]
    pairs = partial(naive.gram, lambda x: naive.mismatch(x, *shape, alphabet))
    with using(method):
        naive.assert_matches(Mismatch(*shape, alphabet=alphabet), pairs, X, Y)


@pytest.mark.parametrize("method", ["scan", "masks"])
@pytest.mark.parametrize("shape", [(4, 2), (6, 3), (5, 2)])
def test_palindromes_count_once(rng, shape, method):
    X = naive.random_texts(rng, 5, 5, 30, "AT")
    pairs = partial(naive.gram, lambda x: naive.gapped(x, *shape, True))
    with using(method):
        naive.assert_matches(GappedKmer(*shape, reverse_complement=True), pairs, X, X)


@pytest.mark.parametrize("kernel", [GappedKmer(8, 6), Mismatch(6, 3), Mismatch(5, 2)], ids=repr)
def test_the_methods_agree_past_the_width_of_a_vector_and_a_counter(rng, kernel):
    X = [*naive.random_texts(rng, 12, 0, 700), "A" * 600, ""]
    kernel.set_params(normalize=False)
    with using("scan"):
        scanned = kernel(X)
    with using("masks", 1 << 15):
        np.testing.assert_array_equal(kernel(X), scanned)


@pytest.mark.parametrize("method", ["scan", "masks"])
def test_more_symbols_than_a_byte_can_number(rng, method):
    X = [*naive.random_texts(rng, 3, 300, 400, list(map(chr, range(300, 900)))), "ab"]
    with using(method, 1000):
        naive.assert_matches(
            GappedKmer(3, 2), partial(naive.gram, lambda x: naive.gapped(x, 3, 2)), X, X
        )


def test_more_places_than_a_byte_can_count():
    X = ["ab" * 135, "ab" * 70 + "b" + "ba" * 64]
    pairs = partial(naive.gram, lambda x: naive.gapped(x, 260, 1))
    with using("scan"):
        np.testing.assert_array_equal(GappedKmer(260, 1, normalize=False)(X), pairs(X, X))


def test_no_mismatches_give_the_spectrum(rng):
    X = naive.random_texts(rng, 70, 0, 40)
    for kernel in [GappedKmer(3, 0), Mismatch(3, 0)]:
        np.testing.assert_allclose(kernel(X), Spectrum(3)(X))


def test_neither_masks_nor_neighbours_are_listed():
    x, letters = "ACDEFGHIKLMNPQRSTVWY" * 2, 20
    assert GappedKmer(40, 20, normalize=False)([x]) == 137_846_528_820
    assert (
        Mismatch(40, 2, normalize=False)([x]) == 1 + 40 * (letters - 1) + 780 * (letters - 1) ** 2
    )


def test_long_sequences_take_the_linear_method(rng):
    X = naive.random_texts(rng, 2, 100_000, 100_000)
    encoding = GappedKmer(4, 1, normalize=False).encode_samples(X, SERIAL)
    assert encoding.index_time() < encoding.scan_time()


def test_the_alphabet_is_frozen_from_the_training_samples():
    assert Mismatch(3, 1).resolve(["GATT", b"ACA"]).alphabet == "ACGT"
    assert Mismatch(2, 1).resolve([["to", "be"], [1]]).alphabet == ["be", "to", 1]
    assert Mismatch(2, 1)(["ab"], [""]) == 0


@pytest.mark.parametrize("kind", [GappedKmer, Mismatch])
def test_m_may_not_exceed_k(kind):
    with pytest.raises(ValueError, match="needs m <= k"):
        kind(3, 4)(["ACGT"])
