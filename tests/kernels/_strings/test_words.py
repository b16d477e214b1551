import re
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from gramian import SVC
from gramian.kernels import BagOfWords, FuzzyWords
from tests.kernels._strings import naive

DOCUMENTS = ["the cat sat", "the dog sat down", "a cat and a dog", "dogs bark"]


@given(
    naive.texts("ab ,]\n"),
    naive.texts("ab ,]\n"),
    st.sampled_from([None, ",", "] "]),
    st.booleans(),
)
def test_bag_of_words_matches_its_definition(X, Y, delimiters, binary):
    def words(x):
        found = re.split("|".join(map(re.escape, delimiters)), x) if delimiters else x.split()
        return Counter(set(found) - {""} if binary else filter(None, found))

    weights = {"a": 2.5, "b": 0.0}
    kernel = BagOfWords(delimiters, binary=binary, weights=weights)
    naive.assert_matches(
        kernel, partial(naive.gram, words, weight=lambda w: weights.get(w, 1)), X, Y
    )


def test_the_empty_key_gives_the_weight_of_other_words():
    kernel = BagOfWords(weights={b"cat": 3, "": 0}, normalize=False)
    np.testing.assert_allclose(kernel(["the cat", b"the cat"]), 3)


def test_idf_is_scikit_learns():
    features = TfidfVectorizer(analyzer=str.split).fit_transform(DOCUMENTS)
    expected = (features @ features.T).toarray()
    np.testing.assert_allclose(BagOfWords(weights="idf")(DOCUMENTS), expected)


def test_an_unseen_word_has_the_largest_idf_and_counts_in_the_norm():
    kernel = BagOfWords(weights="idf", normalize=False).resolve(DOCUMENTS)
    assert kernel.diag(["zebra"])[0] == pytest.approx((1 + np.log(5)) ** 2)


def test_idf_takes_sample_weights_as_repeats():
    repeats, y = np.array([2, 1, 3, 0]), np.array([0, 1, 0, 1])
    weighted = SVC(kernel=BagOfWords(weights="idf")).fit(DOCUMENTS, y, sample_weight=repeats)
    repeated = BagOfWords(weights="idf").resolve(np.repeat(DOCUMENTS, repeats))
    assert weighted.kernel_.weights == pytest.approx(repeated.weights)


def test_tokens_are_not_split_and_bytes_split_only_at_ascii_spaces():
    kernel = BagOfWords(normalize=False)
    assert kernel([["new york", 7]], ["new york", ["new york"], [7, "7"]]).tolist() == [[0, 1, 1]]
    assert kernel.diag(["càd".encode(), "a|b id:7"]).tolist() == [1, 2]


@pytest.mark.parametrize("weight", [-1, np.nan, "high"])
def test_bad_weights_are_refused(weight):
    with pytest.raises(ValueError, match="BagOfWords' weights must be"):
        BagOfWords(weights={"a": weight})(["a"])


@given(naive.texts("ab* ", 8), naive.texts("ab* ", 8), st.integers(0, 3))
def test_fuzzy_words_match_their_definition(X, Y, max_edits):
    def features(x):
        return Counter(f for word in x.split() for f in naive.fragments(word, max_edits))

    pairs = partial(naive.gram, features, weight=lambda f: 0.3 ** f.count(None))
    naive.assert_matches(FuzzyWords(max_edits, decay=0.3), pairs, X, Y)


@pytest.mark.parametrize("max_edits", [1, 2])
def test_words_meet_exactly_within_the_edit_distance(rng, max_edits):
    @cache
    def distance(a, b):
        if not a or not b:
            return len(a + b)
        replace = distance(a[1:], b[1:]) + (a[0] != b[0])
        return min(replace, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)

    words = naive.random_texts(rng, 60, 1, 6, "abc")
    near = [[distance(a, b) <= max_edits for b in words] for a in words]
    np.testing.assert_array_equal(FuzzyWords(max_edits)(words) > 0, near)


def test_a_very_long_word_is_fine_until_its_fragments_cannot_fit():
    word = "ab" * 50_000
    assert FuzzyWords(normalize=False)([word], [word[:-1] + "c"]) == pytest.approx(0.5)
    with pytest.raises(MemoryError, match="FuzzyWords"):
        FuzzyWords(4)([word])


def test_fuzzy_words_need_strings():
    with pytest.raises(ValueError, match="Sample 1 has the token 3"):
        FuzzyWords()([["a"], ["b", 3]])
