"""Explicit features, against the kernels' own values."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from gramian._gram import Matrix, count_features, explicit_features
from gramian._runtime import SERIAL, Resources
from gramian.kernels import (
    RBF,
    Linear,
    Normalized,
    OnColumns,
    Polynomial,
    PowerSeries,
    Sigmoid,
    Spectrum,
)

ROOM = Resources(1, 1e8, np.inf)


def encoded(kernel, X):
    kernel = kernel.resolve(X)
    return kernel.encode_samples(kernel.check_samples(X), ROOM), kernel(X)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        (Linear(), 4),
        (Polynomial(degree=3, gamma=0.3, coef0=2.0), 35),
        (Polynomial(degree=2, gamma=2.0, coef0=0.0), 10),
        (PowerSeries([1.0, 0.0, 3.0]), 11),
        (2.0 * Linear() + Polynomial(degree=2, coef0=1.0), 19),
        (OnColumns(Linear(), [0, 2]) * OnColumns(Linear(), [1, 2, 3]), 6),
        (Normalized(Linear()), 4),
    ],
)
def test_features_from_the_formula(kernel, width, layout, rng):
    samples, K = encoded(kernel, layout(rng.normal(size=(60, 4)) * (rng.random((60, 4)) < 0.22)))
    assert count_features(samples, width, ROOM) == width
    assert count_features(samples, width - 1, ROOM) is None
    F = explicit_features(samples, width, ROOM)
    assert F.shape == (60, width)
    assert_allclose(F @ F.T, K, atol=1e-13 * K.max())


def test_only_the_keys_in_use_count(rng):
    X = sp.csr_array((rng.normal(size=200), rng.choice([5, 70, 10**6], 200), np.arange(201)))
    strings = ["".join(rng.choice(list("ab"), 9)) for _ in range(200)]
    for kernel, data, width in [(Linear(), X, 3), (Spectrum(k=2), strings, 4)]:
        samples, K = encoded(kernel, data)
        F = explicit_features(samples, 10, ROOM)
        assert F.shape[1] == width
        assert_allclose(F @ F.T, K, atol=1e-13)


def test_a_low_rank_is_found_in_the_values(rng):
    X = rng.normal(size=(300, 20)) * np.logspace(-2, 2, 20)
    X[1:, 0], X[7] = 0, 0
    matrix = Matrix.of("precomputed", K := X @ X.T)
    F = explicit_features(matrix, 30, ROOM)
    assert F.shape[1] == 20
    assert_allclose(F @ F.T, K, atol=1e-13 * K.max())
    assert explicit_features(matrix, 19, ROOM) is None

    samples, K = encoded(RBF(gamma=0.05), rng.random((300, 1)))
    F = explicit_features(samples, 30, ROOM)
    assert_allclose(F @ F.T, K, atol=1e-12)


@pytest.mark.parametrize("kernel", [RBF(), Sigmoid(), Polynomial(degree=2, coef0=-1.0)])
def test_other_kernels_have_none(kernel, rng):
    assert explicit_features(encoded(kernel, rng.normal(size=(300, 5)))[0], 40, ROOM) is None


def test_features_keep_to_the_memory(rng):
    samples, _ = encoded(Polynomial(degree=3, coef0=1.0), rng.normal(size=(300, 8)))
    assert count_features(samples, 200, ROOM) == 165
    assert count_features(samples, 200, SERIAL) is None
    assert explicit_features(samples, 200, SERIAL) is None


def test_counting_features_copies_no_long_rows(rng):
    X = rng.normal(size=(500, 200)).astype(np.float32)
    samples, _ = encoded(Linear(), X)
    tracemalloc.start()
    width, peak = count_features(samples, 500, ROOM), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert width == 200
    assert peak < X.nbytes / 10
