"""GappedKmer and Mismatch, by each of their methods."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from gramian import SVC, SVR
from gramian._runtime import SERIAL
from gramian.kernels import GappedKmer, Mismatch, Spectrum
from tests.kernels._kmers.methods import using
from tests.kernels._strings import naive

PROTEIN = "ACDEFGHIKLMNPQRSTVWY"
METHODS = st.sampled_from(["scan", "masks", "buckets", "table"])
SHAPES = st.integers(1, 5).flatmap(lambda k: st.tuples(st.just(k), st.integers(0, k)))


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


@pytest.mark.parametrize("method", ["scan", "masks", "buckets", "table"])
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
    for method in ("masks", "buckets"):
        with using(method, 1 << 15):
            np.testing.assert_array_equal(kernel(X), scanned)


@pytest.mark.parametrize("method", ["scan", "masks", "buckets", "table"])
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


def test_long_sequences_take_the_linear_method(rng, monkeypatch):
    monkeypatch.delattr("gramian.kernels._kmers._scan._scan")
    monkeypatch.delattr("gramian.kernels._kmers._buckets._probe")
    assert GappedKmer(4, 1)(naive.random_texts(rng, 2, 100_000, 100_000)).min() > 0.99


def test_the_alphabet_is_frozen_from_the_training_samples():
    assert Mismatch(3, 1).resolve(["GATT", b"ACA"]).alphabet == "ACGT"
    assert Mismatch(2, 1).resolve([["to", "be"], [1]]).alphabet == ["be", "to", 1]
    assert Mismatch(2, 1)(["ab"], [""]) == 0


@pytest.mark.parametrize("kind", [GappedKmer, Mismatch])
def test_m_may_not_exceed_k(kind):
    with pytest.raises(ValueError, match="needs m <= k"):
        kind(3, 4)(["ACGT"])


@pytest.mark.parametrize(
    ("letters", "k", "m"), [("ACGT", 7, 3), ("ab", 9, 2), ("abc", 6, 6), (PROTEIN, 3, 1)]
)
def test_a_table_gives_the_sums_with_stray_letters_on_both_sides(rng, letters, k, m):
    X, Y = (naive.random_texts(rng, 60, 0, 150, letters) for _ in range(2))
    X[3], X[4], Y[5] = "?" + X[3] + "!" + Y[5], "?" * 20, Y[5] + "?" + X[3][:30]
    kernel = GappedKmer(k, m, reverse_complement=letters == "ACGT")
    V = rng.normal(size=(60, 2))
    with using("table"):
        np.testing.assert_allclose(kernel.matvec(X, Y, V), kernel(X, Y) @ V, atol=1e-12)


@pytest.mark.parametrize(
    ("method", "model"),
    [("scan", SVC(C=3)), ("table", SVC(C=3)), ("table", SVR(epsilon=0.3))],
    ids=["triangle", "blocks", "two variables a sample"],
)
def test_training_reaches_the_optimum_of_the_matrix(rng, method, model, monkeypatch):
    monkeypatch.setattr("gramian._gram.lazy._TRIANGLE_WORK", 0)
    X, y = naive.random_texts(rng, 560, 12, 24), rng.integers(2, size=560)
    kernel = GappedKmer(6, 1, reverse_complement=True)
    expected = clone(model).set_params(kernel="precomputed", tol=1e-6).fit(K := kernel(X), y)
    with using(method):
        assert kernel.resolve(X).encode_samples(X, SERIAL).collapses == (method == "table")
        one, two = (clone(model).set_params(kernel=kernel, n_jobs=n).fit(X, y) for n in (1, 2))
        output = "predict" if isinstance(model, SVR) else "decision_function"
        np.testing.assert_allclose(getattr(one, output)(X), getattr(expected, output)(K), atol=1e-2)
    assert one.dual_objective_ == pytest.approx(expected.dual_objective_, rel=1e-5)
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
