"""Sums of products in twice the working precision (Ogita, Rump and Oishi's Dot2).

On unscaled data, a linear machine's weights are what is left when terms 10¹⁵ times their size have
cancelled, and a plain sum would keep none of their digits.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._arrays import simd
from gramian._arrays.sparse import SparseRows
from gramian._runtime import Array, helper, jit


@helper
def _add_product(total: Any, error: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Add a b to `total`, and what that rounds away to `error`. Takes numbers or vectors."""
    product = a * b
    new = total + product
    added = new - total
    lost = (total - (new - added)) + (product - added)
    return new, error + (lost + simd.fma(a, b, 0.0 - product))


def weighted_sums(weights: Array, rows: Any) -> Any:
    """`weights.T @ rows`, dense or sparse as `rows` is, and exact unless 16 digits cancel."""
    weights = np.require(weights, np.float64, ["C", "W", "A"])
    if sp.issparse(rows):
        return _sparse_sums(weights, rows.tocsr())
    totals, errors = np.zeros((2, weights.shape[1], rows.shape[1]))
    rows = np.require(rows, np.float64, ["C", "W", "A"])
    add_weighted_rows(weights, rows, np.arange(len(rows)), totals, errors)
    return totals + errors


def _sparse_sums(weights: Array, matrix: Any) -> Any:
    rows, n_outputs = SparseRows.from_csr(matrix), weights.shape[1]
    keys, numbers = np.unique(rows.keys, return_inverse=True)
    totals, errors = np.zeros((2, len(keys), n_outputs))
    add_sparse_rows(rows, numbers, weights, totals, errors)
    parts = (
        (totals + errors).T.ravel(),
        np.tile(keys, n_outputs),
        len(keys) * np.arange(n_outputs + 1),
    )
    return type(matrix)(parts, (n_outputs, matrix.shape[1]))


@jit
def add_sparse_rows(
    rows: SparseRows, numbers: Array, weights: Array, totals: Array, errors: Array
) -> None:
    """Add each stored entry, times its row's weights, to the row of sums that has its number."""
    entry = 0
    for i in range(rows.starts.size):
        for at in range(rows.starts[i], rows.stops[i]):
            key, value = numbers[entry], np.float64(rows.values[at])
            for output in range(weights.shape[1]):
                totals[key, output], errors[key, output] = _add_product(
                    totals[key, output], errors[key, output], weights[i, output], value
                )
            entry += 1


@jit
def add_weighted_rows(
    weights: Array, rows: Array, ids: Array, totals: Array, errors: Array
) -> None:
    """Add `weights.T @ rows[ids]` to the sum of `totals` and `errors`."""
    width = rows.shape[1]
    whole = width - width % simd.DOUBLE_LANES
    for i in range(ids.size):
        for output in range(weights.shape[1]):
            weight = weights[i, output]
            if weight == 0:
                continue
            for k in range(0, whole, simd.DOUBLE_LANES):
                at, values = output * width + k, simd.load_double(rows, ids[i] * width + k)
                sums, lost = _add_product(
                    simd.load(totals, at), simd.load(errors, at), values, weight
                )
                simd.store(totals, at, sums)
                simd.store(errors, at, lost)
            for k in range(whole, width):
                totals[output, k], errors[output, k] = _add_product(
                    totals[output, k], errors[output, k], np.float64(rows[ids[i], k]), weight
                )
