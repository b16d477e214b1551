"""Sums over tiles of neighbours, against SciPy's distances."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gramian._arrays import partition
from gramian._gram import Expansion, sort_in_space
from gramian._runtime import SERIAL, Resources
from gramian.kernels import RBF, Laplacian, Matern

N_COLUMNS = 2100


def matern(X, Y):
    t = np.sqrt(5) * cdist(X, Y) / 0.2
    return (1 + t + t * t / 3) * np.exp(-t)


KERNELS = {
    "wide": (RBF(0.05), lambda X, Y: np.exp(-0.05 * cdist(X, Y, "sqeuclidean"))),
    "narrow": (RBF(20), lambda X, Y: np.exp(-20 * cdist(X, Y, "sqeuclidean"))),
    "scaled": (1e3 * RBF(2), lambda X, Y: 1e3 * np.exp(-2 * cdist(X, Y, "sqeuclidean"))),
    "matern": (Matern(2.5, length_scale=0.2), matern),
    "laplacian": (Laplacian(6), lambda X, Y: np.exp(-6 * cdist(X, Y, "cityblock"))),
}


def rows_of(shape, size):
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(size, 5)), np.eye(6)[rng.integers(6, size=(size, 4))]
    return {
        "plain": X,
        "shifted": X + 1e8,
        "heavy": X**5,
        "mixed": np.hstack([X[:, :2], codes[:, 0]]),
        "codes": codes.reshape(size, -1),
    }[shape]


def sums(kernel, X, Y, V, tol=0.0):
    rows, columns = (kernel.encode_samples(kernel.check_samples(Z), SERIAL) for Z in (X, Y))
    return Expansion(columns, V, tol)(rows, Resources.of())


@pytest.mark.parametrize("shape", ["plain", "shifted", "heavy", "mixed", "codes"])
@pytest.mark.parametrize("name", KERNELS)
def test_each_value_is_exact_or_within_the_tolerance(name, shape):
    kernel, naive = KERNELS[name]
    X, Y = np.split(rows_of(shape, 301 + N_COLUMNS), [301])
    # A single weight is the worst case for the bound, and leaves nothing to hide a small value.
    V = np.zeros((N_COLUMNS, 4))
    V[[0, 77, -1], [0, 1, 2]], V[:, 3] = 1, np.random.default_rng(1).random(N_COLUMNS)
    expected = naive(X, Y) @ V
    assert_allclose(sums(kernel, X, Y, V), expected, rtol=1e-12, atol=1e-300)
    for tol in (1e-2, 1e-7):
        assert (abs(sums(kernel, X, Y, V, tol) - expected) <= tol * V.sum(axis=0)).all()


@pytest.mark.parametrize("shape", ["plain", "codes"])
def test_a_row_does_not_depend_on_the_others_or_on_its_container(shape):
    X, Y = np.split(rows_of(shape, 300 + N_COLUMNS), [300])
    V, kernel = np.random.default_rng(1).normal(size=(N_COLUMNS, 1)), RBF(0.7)
    X[1] = 1e200
    together = sums(kernel, X, Y, V, 1e-6)
    assert abs(together[1, 0]) < 1e-300
    assert_array_equal(sums(kernel, X[-1:], Y, V, 1e-6), together[-1:])
    assert_allclose(sums(kernel, sp.csr_array(X), sp.csr_array(Y), V, 1e-6), together, atol=1e-12)
    with pytest.raises(ValueError, match="features"):
        sums(kernel, X[:, 1:], Y, V)


@given(st.lists(st.integers(0, 9), max_size=60), st.integers(0, 60))
def test_partition(values, cut):
    keys, order, cut = np.array(values, float), np.arange(len(values)), min(cut, len(values))
    partition(keys, order, 0, len(keys), cut)
    assert_array_equal(np.sort(order), np.arange(len(values)))
    assert_array_equal(keys, np.array(values)[order])
    assert sorted(keys[:cut]) == sorted(values)[:cut]


@settings(max_examples=15)
@given(st.integers(1, 9000), st.sampled_from(["plain", "heavy", "mixed", "codes"]), st.booleans())
def test_sorting_in_space_loses_no_row(size, shape, rough):
    rows = np.arange(size)
    sort_in_space(rows_of(shape, size), rows, Resources.of(), rough)
    assert_array_equal(np.sort(rows), np.arange(size))


def test_tiles_are_small():
    X, rows = np.random.default_rng(0).random((64 * 256, 2)), np.arange(64 * 256)
    sort_in_space(X, rows, SERIAL, False)
    assert np.ptp(X[rows].reshape(256, 64, 2), axis=1).prod(axis=1).sum() < 1
