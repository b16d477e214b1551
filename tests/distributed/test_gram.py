"""The lazy Gram matrix, against the kernel's own."""

import sys

import dask.array as da
import dask.bag as db
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise_kernels

from gramian import LinearSVC, distributed
from gramian._data import take
from gramian._estimator import NAMED
from gramian.kernels import RBF, BagOfWords, Chi2, Laplacian, Linear, OnColumns, Spectrum
from tests.catalogue import CASES, STRINGS, TEXTS, VECTORS


@pytest.mark.parametrize(("kernel", "X"), CASES, ids=[type(each).__name__ for each, _ in CASES])
def test_every_kernel(kernel, X):
    X, Y = take(X, slice(11)), take(X, slice(11, 16))
    for others in (None, Y):
        lazy = distributed.gram(kernel, X, others, chunks=4)
        assert lazy.chunks[0] == (4, 4, 3)
        assert_allclose(lazy.compute(scheduler="synchronous"), kernel(X, others), atol=1e-8)


@pytest.mark.parametrize("name", NAMED)
def test_every_name_with_the_defaults_of_an_svm(name):
    X = np.abs(VECTORS[:9])
    gamma = 1.0 if name == "chi2" else 1 / (X.shape[1] * X.var())
    if name == "laplacian":
        gamma = Laplacian("scale").resolve(X).gamma
    expected = pairwise_kernels(X, metric=name, filter_params=True, gamma=gamma, coef0=0.0)
    lazy = distributed.gram(name, X, chunks=4)
    assert_allclose(lazy.compute(scheduler="synchronous"), expected, atol=1e-8)


def test_dask_collections_are_resolved_on_all_their_blocks(client):
    vectors = VECTORS * np.arange(60)[:, None] + 1e6
    kernel = RBF() * OnColumns(RBF(), [0, 3])
    blocks = da.from_array(vectors, (25, 5))
    assert_allclose(distributed.gram(kernel, blocks).compute(), kernel(vectors), rtol=1e-8)
    chosen = blocks[blocks[:, 0] > 1e6 + 14]
    expected = RBF()(vectors[:3], vectors[vectors[:, 0] > 1e6 + 14])
    assert_allclose(distributed.gram("rbf", vectors[:3], chosen).compute(), expected, rtol=1e-8)

    sparse = da.from_array(VECTORS.round(), (25, 12)).map_blocks(sp.csr_matrix)
    assert_allclose(distributed.gram(RBF(), sparse).compute(), RBF()(VECTORS.round()))
    words, bag = BagOfWords(weights="idf"), db.from_sequence(TEXTS, npartitions=3)
    assert_allclose(distributed.gram(words, bag).compute(), words(TEXTS))


def test_a_part_that_needs_positive_features():
    kernel, skewed = RBF() * OnColumns(Chi2(), [0, 1]), VECTORS**4
    lazy = distributed.gram(kernel, da.from_array(skewed, (25, 12)))
    assert_allclose(lazy.compute(scheduler="synchronous"), kernel(skewed))


def test_a_frame_of_mixed_columns(client):
    frame = pd.DataFrame({"text": STRINGS, "size": VECTORS[:, 0]})
    kernel = OnColumns(Spectrum(), "text") + OnColumns(RBF(), ["size"])
    assert_allclose(distributed.gram(kernel, frame, chunks=25).compute(), kernel(frame))


def test_it_is_lazy_and_takes_a_function():
    shapes = []

    def lopsided(X, Y):
        shapes.append((len(X), len(Y)))
        return np.subtract.outer(X, Y)

    lazy = distributed.gram(lopsided, list(range(5)), chunks=3)
    assert not shapes
    assert lazy[:3, 3:].compute(scheduler="synchronous").tolist() == [[-3, -4], [-2, -3], [-1, -2]]
    assert shapes == [(3, 2)]
    assert distributed.gram(Spectrum(), [], STRINGS).shape == (0, 60)


def test_bad_input_and_a_missing_extra(monkeypatch):
    with pytest.raises(ValueError, match="single string"):
        distributed.gram(Spectrum(), "ACGT")
    with pytest.raises(ValueError, match="chunks"):
        distributed.gram(Linear(), VECTORS, chunks=0)
    with pytest.raises(ValueError, match="'kernel' parameter"):
        distributed.gram("rfb", VECTORS)
    monkeypatch.setitem(sys.modules, "dask", None)
    for call in (distributed.gram, distributed.fit):
        with pytest.raises(ImportError, match=r'pip install "gramian\[dask\]"'):
            call(LinearSVC(), VECTORS)
