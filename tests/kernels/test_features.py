import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from gramian._arrays import count_keys, offsets_of
from gramian.kernels import (
    RBF,
    BagOfWords,
    FuzzyWords,
    GappedKmer,
    KernelFeatures,
    Mismatch,
    Normalized,
    ParseTree,
    Spectrum,
    Subsequence,
    SuffixArray,
    WeightedDegree,
)
from tests.kernels._strings import naive

KERNELS = [
    BagOfWords(weights="idf"),
    FuzzyWords(2),
    Spectrum(2),
    Spectrum(2, reverse_complement=True),
    Mismatch(3, 1),
    Mismatch(3, 2, alphabet="ACG"),
    GappedKmer(4, 2),
    GappedKmer(4, 2, reverse_complement=True),
    SuffixArray(),
    SuffixArray(weights={"AC": 2, "G": 1}),
    WeightedDegree(3),
    Normalized(2.0 * Spectrum(1) + Spectrum(3, normalize=False)),
]


def named(kernel, sample):
    features = KernelFeatures(kernel.set_params(normalize=False))
    values = features.fit_transform([sample]).toarray()[0]
    return dict(zip(features.get_feature_names_out(), values.tolist(), strict=True))


@given(st.lists(st.lists(st.integers(-3, 3)), max_size=5))
def test_keys_are_sorted_and_counted(lists):
    keys = np.array([key for own in lists for key in own], np.int64)
    rows = count_keys(keys, offsets_of([len(own) for own in lists]))
    for own, start, stop in zip(lists, rows.starts, rows.stops, strict=True):
        found = zip(rows.keys[start:stop], rows.values[start:stop], strict=True)
        assert list(found) == sorted(Counter(own).items())


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_products_of_features_are_the_kernel(kernel, rng):
    train, test = naive.random_texts(rng, 9, 0, 14, "ACGT "), ["", "ACGNT ACA", "TT GTAAC"]
    features = KernelFeatures(kernel)
    columns = features.fit_transform(train)
    features = pickle.loads(pickle.dumps(features))
    products = (features.transform(train + test) @ columns.T).toarray()
    np.testing.assert_allclose(products, kernel(train + test, train), atol=1e-12)
    assert len(set(features.get_feature_names_out())) == columns.shape[1]


@pytest.mark.parametrize(
    ("kernel", "sample", "expected"),
    [
        (BagOfWords(), b"to be to", {"to": 2, "be": 1}),
        (Spectrum(2), ["to", "be", 1], {"to be": 1, "be 1": 1}),
        (Spectrum(2, reverse_complement=True), "GTAC", {"AC": 2, "TA": 1}),
        (GappedKmer(3, 1), "ACGTA", naive.gapped("ACGTA", 3, 1)),
        (GappedKmer(4, 2, reverse_complement=True), "TTGCAA", naive.gapped("TTGCAA", 4, 2, True)),
        (Mismatch(3, 1, alphabet="ACG"), "ACGTA", naive.mismatch("ACGTA", 3, 1, "ACG")),
        (SuffixArray(1.0), "abab", naive.substrings("abab")),
        (WeightedDegree(1), "aba", {"0:a": 1, "1:b": 1, "2:a": 1}),
        (FuzzyWords(decay=1), "do", dict.fromkeys(["do", "*o", "d*", "*do", "d*o", "do*"], 1)),
        (
            ParseTree(1.0, fragments="subtree"),
            "(S (A a) (B (A a) b))",
            {"(A a)": 2, "(B (A a) b)": 1, "(S (A a) (B (A a) b))": 1},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_names_say_what_is_counted(kernel, sample, expected):
    assert named(kernel, sample) == expected


def test_the_parts_of_a_sum_prefix_their_names():
    features = KernelFeatures(Spectrum(2) + BagOfWords()).fit(["ab"])
    assert features.get_feature_names_out().tolist() == ["spectrum__ab", "bagofwords__ab"]


def test_samples_of_weight_zero_get_no_columns():
    features = KernelFeatures(Spectrum(1))
    assert features.fit_transform(["a", "b"], sample_weight=[1, 0]).toarray().tolist() == [[1], [0]]
    assert features.get_feature_names_out().tolist() == ["a"]


def test_a_linear_model_shows_the_deciding_kmer(rng):
    y = np.arange(80) % 2
    X = [x + "GATT" * label for x, label in zip(naive.random_texts(rng, 80, 9, 9), y, strict=True)]
    pipeline = make_pipeline(KernelFeatures(Spectrum()), LinearSVC())
    best = GridSearchCV(pipeline, {"kernelfeatures__kernel__k": [1, 4]}).fit(X, y).best_estimator_
    assert best[:-1].get_feature_names_out()[best[-1].coef_.argmax()] == "GATT"


@pytest.mark.parametrize(
    ("kernel", "X", "message"),
    [
        (RBF(), [[1.0]], "no explicit sparse features"),
        (Subsequence(2, 0.5), ["ab"], "no explicit sparse features"),
        (ParseTree(), ["(A b)"], "too many features"),
        (Spectrum(), [], "0 samples"),
    ],
)
def test_a_refused_fit_leaves_it_unfitted(kernel, X, message):
    features = KernelFeatures(kernel)
    with pytest.raises(ValueError, match=message):
        features.fit(X)
    with pytest.raises(NotFittedError):
        features.transform(X)


def test_features_that_cannot_fit_are_refused():
    with pytest.raises(MemoryError, match="GB"):
        KernelFeatures(GappedKmer(40, 20)).fit(["A" * 100])
