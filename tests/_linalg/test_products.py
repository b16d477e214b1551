import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian._linalg import RightFactor, add_lower_moments, product
from gramian._runtime import SERIAL, Resources

SIZES = st.sampled_from([0, 1, 5, 7, 32, 33, 64, 97, 256, 300])


@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans(), st.sampled_from([np.float32, np.float64]))
def test_product_between_views_equals_numpy(height, depth, width, upper, add, dtype):
    rng = np.random.default_rng(0)
    left = rng.normal(size=(height, depth + 3)).astype(dtype)[:, 2:-1]
    right = rng.normal(size=(depth, width))
    right = np.triu(right) if upper else right
    space = rng.normal(size=(height + 1, width + 2)).astype(dtype)
    expected = space.astype(float)
    expected[:-1, 1:-1] = left @ right + add * space[:-1, 1:-1]
    RightFactor(right, dtype, upper).multiply(left, space[:-1, 1:-1], add)
    assert_allclose(space, expected, rtol=0, atol=2000 * np.finfo(dtype).eps)


def test_result_depends_on_neither_batch_nor_threads_nor_layout(rng):
    left, right = rng.normal(size=(700, 300)), rng.normal(size=(300, 70))
    whole = product(left, right, SERIAL)
    assert_array_equal(product(left, right, Resources.of(3)), whole)
    assert_array_equal(product(left[5:6], right, SERIAL), whole[5:6])
    assert_array_equal(product(np.asfortranarray(left), right, SERIAL), whole)
    assert_array_equal(product(left[::-1], right, SERIAL), whole[::-1])


def test_wrong_shapes_are_refused_before_the_unchecked_loop():
    factor = RightFactor(np.ones((3, 4)))
    for left, out in [((2, 5), (2, 4)), ((2, 3), (3, 4)), ((2, 3), (2, 5))]:
        with pytest.raises(ValueError, match="don't agree"):
            factor.multiply(np.ones(left), np.ones(out))


@given(SIZES.filter(bool), SIZES.filter(bool), st.integers(1, 3))
def test_moments_equal_numpy(height, width, n_jobs):
    rows = np.random.default_rng(0).normal(size=(height, width))
    out = np.ones((width, width))
    add_lower_moments(rows, out, Resources.of(n_jobs))
    assert_allclose(np.tril(out), np.tril(rows.T @ rows + 1), atol=1e-11)


def test_offsets_beyond_32_bits():
    try:
        # Only the few pages that are touched take any memory.
        space = np.empty((3, 2**30 + 64), np.float32)
    except MemoryError:
        pytest.skip("needs 13 GB of address space")
    space[:, :2] = [[1, 2], [3, 4], [5, 6]]
    RightFactor(np.ones((2, 1)), np.float32).multiply(space[:, :2], space[:, 2:3])
    assert space[:, 2].tolist() == [3, 7, 11]
