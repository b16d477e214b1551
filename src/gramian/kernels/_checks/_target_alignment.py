"""How alike two Gram matrices are."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, gen_batches

from gramian._data import both_in_order, dense
from gramian._runtime import Array

_BLOCK_ENTRIES = 1 << 18
# What centring leaves of a constant matrix, relative to its entries.
_ROUNDING = 1e-14


def _square(K: Any, name: str) -> Array:
    K = check_array(dense(K), dtype=[np.float64, np.float32], ensure_2d=False, input_name=name)
    if K.ndim != 2 or K.shape[0] != K.shape[1]:
        raise ValueError(
            f"{name} must be a square Gram matrix. Got shape {K.shape}. For targets y, pass "
            "np.outer(y, y), or for class labels y[:, None] == y."
        )
    return K


def alignment(K1: ArrayLike, K2: ArrayLike) -> float:
    """The centred alignment of two Gram matrices, ⟨H K1 H, H K2 H⟩ / (‖H K1 H‖ ‖H K2 H‖).

    H subtracts the mean, and the inner product is Frobenius's (Cortes, Mohri and Rostamizadeh,
    JMLR 2012). Against the targets' own matrix it tells how promising a kernel is, and between
    two kernels how redundant they are. It takes O(n²) time and copies no float matrix.

    Parameters
    ----------
    K1, K2 : array-like of shape (n_samples, n_samples)

    Returns
    -------
    alignment : float
        In [0, 1] for positive semi-definite matrices, and 0 if either is constant.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian.kernels import RBF, alignment
    >>> X, y = [[0.0], [0.1], [3.0], [3.1]], np.array(["a", "a", "b", "b"])
    >>> round(alignment(RBF(1.0)(X), y[:, None] == y), 3)
    1.0
    """
    K1, K2 = both_in_order(K1, K2)
    matrices = [_square(K1, "K1"), _square(K2, "K2")]
    size = len(matrices[0])
    if len(matrices[1]) != size:
        raise ValueError(
            f"K1 and K2 must be on the same samples. Got shapes {matrices[0].shape} and "
            f"{matrices[1].shape}."
        )
    # Dividing by the largest entry keeps the squares from overflowing or vanishing.
    scales = [float(max(K.max(), -K.min())) or 1.0 for K in matrices]
    means = [K.mean(axis=0, dtype=np.float64) for K in matrices]
    products = np.zeros((2, 2))
    for rows in gen_batches(size, max(_BLOCK_ENTRIES // size, 1)):
        blocks = np.stack(
            [
                (K[rows] - mean) / scale
                for K, mean, scale in zip(matrices, means, scales, strict=True)
            ]
        )
        blocks -= blocks.mean(axis=2, keepdims=True)
        products += np.einsum("aij,bij->ab", blocks, blocks)
    norms = np.sqrt(products.diagonal())
    if norms.min() <= _ROUNDING * size:
        return 0.0
    return float(np.clip(products[0, 1] / norms.prod(), -1, 1))
