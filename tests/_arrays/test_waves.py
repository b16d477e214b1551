import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gramian._arrays import cos_sin, simd


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(1, 200), st.sampled_from([1e-9, 0.3, 10, 1e5]), st.booleans())
def test_equals_numpy(dtype, width, scale, odd):
    turns = np.random.default_rng(width).normal(0, scale, (3, simd.padded(width))).astype(dtype)
    out = np.full((4, 2 * width - odd), 7, dtype)
    cos_sin(turns, width, 2.0, out[:3])
    angles = 2 * np.pi * (turns - turns.round())[:, :width].astype(float)
    expected = 2 * np.hstack([np.cos(angles), np.sin(angles)])[:, : out.shape[1]]
    assert_allclose(out[:3], expected, rtol=0, atol=16 * np.finfo(dtype).eps)
    assert (out[3] == 7).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_angles_stay_on_the_circle(dtype):
    turns = np.geomspace(1e5, 1e38, 128).astype(dtype)[None] * np.array([[1], [-1]], dtype)
    turns[:, -1] = np.inf
    out = np.empty((2, 256), dtype)
    cos_sin(turns, 128, 1.0, out)
    assert_allclose(np.hypot(out[:, :128], out[:, 128:]), 1, atol=1e-5)
