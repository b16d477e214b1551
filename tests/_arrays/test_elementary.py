"""NumPy's functions on vectors, against NumPy's own."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramian._arrays import overload_for_vectors, simd


def apply_all(x, y, out):
    n = x.size
    for at in range(0, n, simd.lanes(x)):
        v = simd.load(x, at)
        simd.store(out, at, np.exp(v))
        simd.store(out, n + at, np.expm1(v))
        simd.store(out, 2 * n + at, np.log(v))
        simd.store(out, 3 * n + at, np.log1p(v))
        simd.store(out, 4 * n + at, np.tanh(v))
        simd.store(out, 5 * n + at, np.maximum(-v, y))
        simd.store(out, 6 * n + at, np.minimum(y, abs(v)))
        simd.store(out, 7 * n + at, v**y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_agree_with_numpy_over_the_whole_range(dtype, rng):
    overload_for_vectors()
    compiled, info = numba.njit(apply_all), np.finfo(dtype)
    x = (np.exp(rng.uniform(-20, 4, 1024)) * rng.choice([-1, 1], 1024)).astype(dtype)
    x[:10] = [0, 1, -1, np.inf, np.nan, info.max, info.tiny / 8, 1e4, -1e4, 1 + info.eps]
    for y in (0.0, 2.0, -3.0, 0.5, -0.5, 1.7, -0.3):
        out = np.empty((8, x.size), dtype)
        compiled(x, y, out)
        with np.errstate(all="ignore"):
            expected = [f(x) for f in (np.exp, np.expm1, np.log, np.log1p, np.tanh)]
            expected += [np.maximum(-x, y), np.minimum(y, abs(x))]
            assert_allclose(out[:7], expected, rtol=6 * info.eps, atol=info.tiny)
            # The logarithm's rounding is magnified by its size.
            assert_allclose(out[7], x**y, rtol=400 * info.eps, atol=info.tiny)
