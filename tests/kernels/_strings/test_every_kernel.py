"""What every string kernel must do."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skops.io
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from gramian import SVC
from gramian.io import read_fasta
from gramian.kernels import (
    BagOfWords,
    FuzzyWords,
    GappedKmer,
    LocalAlignment,
    Mismatch,
    Spectrum,
    Subsequence,
    SuffixArray,
    WeightedDegree,
    check_kernel,
)
from tests.kernels._strings import naive

ON_WORDS = [BagOfWords(weights="idf"), FuzzyWords()]
ON_SYMBOLS = [
    Spectrum(3),
    Spectrum(2, reverse_complement=True),
    Mismatch(4, 1),
    GappedKmer(4, 2),
    GappedKmer(4, 2, reverse_complement=True),
    SuffixArray(),
    Subsequence(3, 0.5),
    LocalAlignment((2, -1), 3, 1, 0.3),
    WeightedDegree(3),
]
every_kernel = pytest.mark.parametrize("kernel", ON_WORDS + ON_SYMBOLS, ids=repr)
AWKWARD = ["", "A", "acgt ACGT", "naïve café", "ДНК 基因", "😀😀 😀A", "AC\0GT\0\0", "A" * 40]


@every_kernel
@pytest.mark.parametrize("normalize", [True, False])
def test_conforms(kernel, normalize, rng):
    X = AWKWARD + naive.random_texts(rng, 60, 0, 20, "ACGT ")
    kernel = clone(kernel).set_params(normalize=normalize)
    check_kernel(kernel, X)
    values = np.linalg.eigvalsh(kernel(X))
    assert values[0] > -1e-10 * values[-1]


@every_kernel
def test_learns_in_a_search_and_survives_pickling(kernel, rng):
    y = np.arange(60) % 3
    motifs = np.array(["GATTACA ", "CCCCGCC ", "TGTGTAT "])[y]
    X = [a + b for a, b in zip(motifs, naive.random_texts(rng, 60, 5, 9), strict=True)]
    pipeline = make_pipeline(FunctionTransformer(list), SVC(kernel=kernel))
    search = GridSearchCV(pipeline, {"svc__kernel__normalize": [True, False]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.9
    saved = pickle.dumps(search.best_estimator_[-1])
    assert b"gramian.kernels._" not in saved
    np.testing.assert_allclose(
        pickle.loads(saved).decision_function(X), search.decision_function(X)
    )


@every_kernel
def test_survives_skops(kernel):
    X = ["ACGT ACGA", "TTGA", "TTACGT ACGT", "GGGGC"]
    model = SVC(kernel=kernel).fit(X, [0, 1, 0, 1])
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    test = ["ACGT new", "TTGA"]
    np.testing.assert_allclose(loaded.decision_function(test), model.decision_function(test))


@every_kernel
def test_containers_and_bytes_give_the_same_values(kernel):
    X = ["ACGT ACGA", "", "TTACGT ACGT"]
    frame = pd.DataFrame({"text": X}, index=[5, 3, 1])
    forms = [tuple(X), np.array(X), np.array(X)[:, None], frame, frame["text"], pl.Series(X)]
    for form in [*forms, [x.encode() for x in X], [bytearray(x.encode()) for x in X]]:
        np.testing.assert_allclose(kernel(form), kernel(X))


@pytest.mark.parametrize("kernel", [k for k in ON_SYMBOLS if "reverse" not in repr(k)], ids=repr)
def test_any_tokens_do_as_well_as_characters(kernel, rng):
    X = naive.random_texts(rng, 5, 8, 8)
    tokens = {"A": "the", "C": -1, "G": ("a", 2), "T": "-1"}
    numbers = np.array([[ord(letter) for letter in x] for x in X])
    for form in [[[tokens[letter] for letter in x] for x in X], numbers, [X[0], *map(list, X[1:])]]:
        np.testing.assert_allclose(kernel(form), kernel(X))


@every_kernel
def test_case_accents_and_nuls_are_kept(kernel):
    values = kernel(["GAECCA", "GAeCCA", "GAÉCCA", "GAECCA\0"])
    assert (values[np.triu_indices(4, 1)] < 0.999).all()


@every_kernel
def test_unseen_symbols_count_in_a_samples_own_norm(kernel):
    train = ["ACGTAC GT", "TTGACA"]
    assert 0 < kernel.resolve(train)(["ACGTAC GTZ"], train)[0, 0] < 0.999


@every_kernel
def test_no_samples_and_only_empty_ones(kernel):
    assert kernel([], ["ACGT"]).shape == (0, 1)
    assert kernel(["ACGT"], []).shape == (1, 0)
    assert np.isfinite(kernel(["", ""])).all()
    assert np.isfinite(kernel.matvec(["ACGT"], [""], [1.0])).all()


@every_kernel
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("ACGT", "a single string"),
        (["ACGT", None], "Sample 1 is None"),
        (pd.Series(["AC", "GT", np.nan]), "Sample 2 is nan"),
        ([["A"], 3], "Sample 1 is of type int"),
        ([{"A"}], "Sample 0 is of type set"),
        ([["A"], ["C", None]], "Token 1 of sample 1"),
        ([[["A"]]], "Token 0 of sample 0"),
        (pd.DataFrame({"a": ["A"], "b": ["C"]}), "table of 2 columns"),
        (sp.eye_array(2), "sparse matrix"),
    ],
)
def test_bad_samples_are_named(kernel, X, message):
    with pytest.raises(ValueError, match=message):
        kernel(X)


@pytest.mark.parametrize(("kernel", "auc"), [(Spectrum(6), 0.9795), (GappedKmer(10, 4), 0.988)])
def test_finds_the_binding_sites_of_ep300(data, kernel, auc):
    train, test = (
        read_fasta(data / f"tf_binding/EP300.{part}.fasta.gz") for part in ("train", "test")
    )
    scores = SVC(kernel=kernel).fit(*train).decision_function(test[0])
    assert roc_auc_score(test[1], scores) >= auc
