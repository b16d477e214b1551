import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian.kernels import RBF, Linear, alignment


@given(st.sampled_from([2, 3, 17, 40, 520]), st.integers(0, 3), st.sampled_from([1e-200, 1, 1e200]))
def test_equals_the_definition_at_any_scale_or_shift(n, seed, scale):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    K1, K2 = RBF()(X), Linear()(X[:, :1])
    A, B = (K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean() for K in (K1, K2))
    expected = (A * B).sum() / np.linalg.norm(A) / np.linalg.norm(B)
    assert alignment(scale * K1, K2 + 1e4) == pytest.approx(expected, abs=1e-9)
    assert alignment(K1, scale * K1) == pytest.approx(1)


def test_a_constant_matrix_aligns_with_nothing():
    assert alignment(np.full((7, 7), 0.1), np.eye(7)) == alignment(np.eye(2), np.zeros((2, 2))) == 0


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (np.ones(3), "np.outer"),
        (np.eye(2), "same samples"),
        (np.eye(3) * np.nan, "K2 contains NaN"),
    ],
)
def test_bad_matrices(other, message):
    with pytest.raises(ValueError, match=message):
        alignment(np.eye(3), other)
