"""The compiled dense and sparse loops, against sums written out in NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian._arrays import SparseRows, content_key
from gramian._gram import Form, Vectors, evaluate, forms
from gramian._runtime import SERIAL

TERMS = {
    forms.Dot: lambda x, y: x * y,
    forms.Smaller: np.minimum,
    forms.Squared: lambda x, y: (x - y) ** 2,
    forms.Absolute: lambda x, y: abs(x - y),
    forms.ChiSquared: lambda x, y: (x - y) ** 2 / np.where(x + y > 0, x + y, 1),
}
# Sizes on both sides of each vector, register block and tile.
SIZES = st.sampled_from([1, 5, 6, 7, 31, 33, 47, 49, 64, 65, 130])


def encode(form, X, sparse):
    return Vectors.from_rows("k", form, SparseRows.from_dense(X) if sparse else X, X.shape[1])


@pytest.mark.parametrize("term", TERMS)
@given(
    SIZES,
    SIZES | st.sampled_from([513, 2100]),
    st.integers(1, 40),
    st.booleans(),
    st.booleans(),
    st.integers(0, 99),
)
def test_blocks_and_products_equal_the_definition(term, n, m, d, sparse_x, sparse_y, seed):
    rng = np.random.default_rng(seed)
    # Some features are common and some rare, so that panels and postings are both used.
    density = rng.random(d) ** 4
    X, Y = (rng.normal(size=(size, d)) * (rng.random((size, d)) < density) for size in (n, m))
    if term in (forms.Smaller, forms.ChiSquared):
        X, Y = abs(X), abs(Y)
    Y[-1] = X[0]
    expected = TERMS[term](X[:, None], Y).sum(axis=-1)
    rows, columns = encode(Form(term()), X, sparse_x), encode(Form(term()), Y, sparse_y)
    assert_allclose(evaluate.matrix(rows, columns, SERIAL), expected, rtol=1e-11, atol=1e-13)
    V = rng.normal(size=(m, 3))
    assert_allclose(
        evaluate.Expansion(columns, V)(rows, SERIAL), expected @ V, rtol=1e-9, atol=1e-10
    )
    assert_allclose(rows.diag(), TERMS[term](X, X).sum(axis=-1), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_tanh_are_accurate_to_the_last_places(dtype, rng):
    info = np.finfo(dtype)
    x = np.exp(rng.uniform(-30, np.log(-np.log(info.tiny) - 1), (1, 4096))).astype(dtype)
    for link, function in [(forms.DECAY, lambda s: np.exp(-s)), (forms.TANH, np.tanh)]:
        values = x.copy()
        forms.apply_link(link, np.array([1.0, 0.0]), values, 1, x.size)
        assert_allclose(values, function(x.astype(np.longdouble)), rtol=3 * info.eps)
    edges = np.resize(np.array([0, 1e4, np.inf, np.nan], dtype), (1, 64))
    forms.apply_link(forms.DECAY, np.ones(1), edges, 1, 64)
    assert_array_equal(edges[0, :4], [1, 0, 0, np.nan])


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "form",
    [
        Form(forms.Squared(), forms.DECAY, np.array([0.1])),
        Form(forms.Squared(), forms.MATERN, np.array([0.3, 0, 0])),
        Form(forms.Dot(), forms.POWER, np.array([0.1, 1, 3])),
    ],
)
def test_float32_error_is_near_its_estimate(form, sparse, rng):
    X = rng.normal(size=(300, 30)) * (rng.random((300, 30)) < 0.3)
    exact = encode(form, X, sparse)
    single, error = exact.single()
    difference = evaluate.matrix(single, single, SERIAL) - evaluate.matrix(exact, exact, SERIAL)
    assert 0 < np.sqrt(np.mean(difference**2)) < error * exact.diag().max() < 1e-3


def test_any_64_bit_key_works():
    keys = np.array([-(2**63), -1, 0, 2**63 - 1, -1, 2**63 - 1])
    rows = SparseRows(np.array([0, 4]), np.array([4, 6]), keys, np.arange(1.0, 7))
    encoded = Vectors.from_rows("k", Form(forms.Dot()), rows, None)
    assert_array_equal(evaluate.matrix(encoded, encoded, SERIAL), [[30, 34], [34, 61]])
    assert_array_equal(
        evaluate.Expansion(encoded, np.eye(2))(encoded, SERIAL), [[30, 34], [34, 61]]
    )


def test_a_mirrored_matrix_equals_the_whole_one(rng):
    X = rng.normal(size=(2500, 400))
    encoded = encode(Form(forms.Dot()), X, False)
    assert_allclose(evaluate.matrix(encoded, encoded, SERIAL), X @ X.T, atol=1e-11)


def test_content_keys_follow_equality_and_are_fixed():
    assert len({content_key(value) for value in (1, 1.0, True, np.int8(1), np.float32(1))}) == 1
    different = [1, "1", b"1", 1.5, (1,), ("a", "b"), ("ab",), ("a\0",), 2**70, 2**70 + 1]
    assert len({content_key(value) for value in different}) == len(different)
    assert content_key("north") == 5651883893972759913
    with pytest.raises(TypeError, match="label"):
        content_key(object())


def test_narrow_vectors_give_the_same_model(tmp_path):
    """Compile for a processor without AVX-512, whatever this one has."""
    script = """
import numpy as np, scipy.sparse as sp, sklearn.svm, gramian
from gramian._arrays import simd
assert simd.VECTOR_BYTES == 64
X = sp.random(900, 50, 0.1, "csr", rng=0)
y = X @ np.arange(50.0) > 60
for data in (X, X.toarray() + 1):
    ours, theirs = (each.SVC().fit(data, y) for each in (gramian, sklearn.svm))
    assert abs(ours.decision_function(data) - theirs.decision_function(data)).max() < 1e-2
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
