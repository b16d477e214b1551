from fractions import Fraction

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gramian._arrays import weighted_sums


@given(st.sampled_from([1, 8, 41]), st.integers(0, 99))
def test_sums_keep_their_digits_when_the_terms_cancel(width, seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(6, width)) * (rng.random(width) < 0.8), rng.normal(size=(6, 2))
    rows, weights = np.vstack([rows, rows * (1 + 1e-13)]), np.vstack([weights, -weights])
    exactly = np.vectorize(Fraction, otypes=[object])
    expected = (exactly(weights).T @ exactly(rows)).astype(float)
    assert_allclose(weighted_sums(weights, rows), expected, rtol=1e-12)
    assert_allclose(weighted_sums(weights, sp.csr_array(rows)).toarray(), expected, rtol=1e-12)
